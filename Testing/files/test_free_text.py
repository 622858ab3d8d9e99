"""A patient's name or birth date in a header's free text goes no further than the reader."""

import numpy as np
import pydicom
import pytest
from synthetic_dicom import GRID, item, write_ct

from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.files.contours.dicom_export import export_on_series
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.dicom.patient_names import free_text
from LungCancerSegLib.files.dicom.structure_sets import contour_files_of
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

MEIER = {"PatientName": "Meier^Hans", "PatientBirthDate": "19500304"}


@pytest.mark.parametrize(
    ("name", "written", "shown"),
    [
        ("Meier^Hans", "Meier Hans Thorax", "XXX Thorax"),
        ("Meier^Hans", "MEIERHANS_50%", "XXX_50%"),
        ("Meier^Hans", "GTVMeier2", "GTVXXX2"),
        ("Müller^Jörg", "mueller, JORG: Boost", "XXX: Boost"),
        ("Schwarzenberger^Eva", "Plan Schwarzenb", "Plan XXX"),
        ("O'Brien^Pat", "OBrien Patch", "XXX Patch"),
        ("Ng^Li", "Ng Li Lung Liver", "XXX Lung Liver"),
        ("Li^Wei", "LIWEI chest", "XXX chest"),
        ("山田^太郎", "胸部山田太郎", "胸部XXX"),
        ("Meier^Hans", "CT 3 04.03.1950, 19500304, 4 Mar 50", "CT 3 XXX"),
        ("Meier^Hans", "Thorax 3.4 50% B30f", "Thorax 3.4 50% B30f"),
        ("Meier^Max", "Meier Max Thorax", "XXX Thorax"),
        ("Meier^Max", "Max IP", "Max IP"),
        ("Hale^Thor", "Thorax exhale", "Thorax exhale"),
        ("Lung^Phantom", "Lung_L", "Lung_L"),
        ("LUNG1-001", "LUNG1-001 GTV-1", "LUNG1-001 GTV-1"),
    ],
)
def test_the_name_and_the_birth_date_are_taken_out_and_the_rest_stays(name, written, shown):
    header = item(**MEIER | {"PatientName": name, "SeriesDescription": written})
    assert free_text(header, "SeriesDescription") == shown


@pytest.mark.parametrize("shared", [{}, {"SeriesInstanceUID": "1.2.3"}])
def test_a_list_of_series_does_not_name_the_patient(shared, tmp_path):
    for offset, kind in enumerate(("Thorax", "Boost")):
        description = f"Meier Hans {kind} {50 * offset}%"
        write_ct(tmp_path / "two" / kind, SeriesDescription=description, **MEIER, **shared)
    (tmp_path / "list.csv").write_text("case,ct\nc1,two\n")
    (case,) = find_cases(tmp_path / "list.csv")
    assert "XXX Boost" in case.error
    assert "Meier" not in case.error


def test_a_series_is_chosen_by_its_description_as_written_or_as_shown(tmp_path):
    for kind in ("Thorax", "Boost"):
        write_ct(tmp_path / kind, SeriesDescription=f"Meier Hans {kind}", **MEIER)
    for description in ("Meier Hans Boost", "XXX Boost"):
        assert read_ct(tmp_path, description).series.description == "XXX Boost"


@pytest.mark.parametrize("kind", ["rtstruct", "seg"])
def test_labels_and_structures_do_not_name_the_patient(kind, tmp_path):
    scan, path = read_ct(write_ct(tmp_path / "ct", **MEIER)), tmp_path / "contours.dcm"
    mask = Volume(np.ones((3, 9, 11), bool), GRID.crop((slice(4, 7), slice(26, 35), slice(35, 46))))
    export_on_series([Segment("GTV Meier", mask)], scan.series, path, kind)
    dataset = pydicom.dcmread(path)
    dataset.StructureSetLabel = "Meier 04.03.50"
    dataset.save_as(path)
    (choice,) = contour_files_of(scan.series)
    assert choice.label.startswith(f"{kind.upper()} XXX, ")
    assert [segment.name for segment in read_segments(path, scan)] == ["GTV XXX"]
    assert choice.label.endswith(": GTV XXX")
