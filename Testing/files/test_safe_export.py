"""Export works on the headers that real CTs have, and costs no file and no part of a contour."""

import errno
import pickle
from pathlib import Path

import numpy as np
import pydicom
import pytest
from synthetic_dicom import GRID, ct_slices, phantom, save_all, turned, write_ct

from LungCancerSegLib.files.contours.dicom_export import LossOnMissingSlices, export_on_series, original_series
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
both_formats = pytest.mark.parametrize("format", ["rtstruct", "seg"])

SLICE_CM3 = 240 * GRID.voxel_volume_cm3


def slab(grid=GRID):
    part = grid.crop((slice(3, 8), slice(8, 20), slice(30, 50)))
    return Volume(np.ones(part.shape, bool), part)


def each(**attributes):
    return lambda image, _: image.update(attributes)


ODD_HEADERS = {
    "Japanese": each(SpecificCharacterSet=["", "ISO 2022 IR 87"], PatientName="Yamada^Tarou=山田^太郎"),
    "Korean": each(SpecificCharacterSet=["", "ISO 2022 IR 149"], PatientName="Hong^Gildong=洪^吉洞=홍^길동"),
    "Chinese": each(SpecificCharacterSet="GB18030", PatientName="王^小东", StudyDescription="胸部"),
    "Latin with escapes": each(SpecificCharacterSet="ISO 2022 IR 100"),
    "empty character set": each(SpecificCharacterSet="", PatientName="Doe^Jane"),
    "old dates": each(StudyDate="2020.01.02", StudyTime="12:00:00", PatientBirthDate="00000000", PatientSex="U"),
    "UIDs with zeros": lambda image, n: image.update({"SOPInstanceUID": f"1.02.0{n}", "StudyInstanceUID": "1.02"}),
    "cosines": lambda image, n: image.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, n % 2 * 1e-6]}),
    "pixel size": lambda image, n: image.update({"PixelSpacing": [1.25, (0.9765625, 0.976562)[n % 2]]}),
    "thickness": lambda image, n: image.update({"SliceThickness": (3, None, 0, 3.001)[n % 4]}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["GTV", "Tumör 肺"])
@pytest.mark.parametrize("header", ODD_HEADERS)
def test_a_ct_that_exports_as_rtstruct_exports_as_seg(tmp_path, header, name):
    slices = ct_slices(phantom())
    for number, image in enumerate(slices):
        ODD_HEADERS[header](image, number)
    scan, original = read_ct(save_all(slices, tmp_path / "ct")), pydicom.dcmread(tmp_path / "ct" / "CT0.dcm")
    for format in ("rtstruct", "seg"):
        export_on_series([Segment(name, slab(), provenance="drawn")], scan.series, tmp_path / format, format)
        (back,), written = read_segments(tmp_path / format, scan), pydicom.dcmread(tmp_path / format)
        assert (back.mask.array.sum(), back.provenance) == (5 * 240, "drawn")
        for keyword in ("PatientName", "StudyInstanceUID", "StudyDate", "StudyDescription"):
            assert str(written.get(keyword)) == str(original.get(keyword))
    assert back.name == name
    referenced = {e.value for e in written.iterall() if e.keyword == "ReferencedSOPInstanceUID"}
    assert referenced == {image.SOPInstanceUID for image in slices[3:8]}


def test_directions_rounded_to_four_places_export_as_seg(tmp_path):
    slices = ct_slices(phantom(turned(turned(GRID, 20), 10, "y")))
    for image in slices:
        image.ImageOrientationPatient = np.round(np.array(image.ImageOrientationPatient, float), 4).tolist()
    scan = read_ct(save_all(slices, tmp_path / "ct"))
    export_on_series([Segment("GTV", slab(scan.ct.grid))], scan.series, tmp_path / "seg", "seg")
    assert read_segments(tmp_path / "seg", scan)[0].mask.grid.matches(slab(scan.ct.grid).grid)


@pytest.fixture
def export(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_nifti_mask("mask.nii", slab(), GRID)
    write_ct(tmp_path / "ct")
    return lambda *options, source="mask.nii": command("export", source, "--ct", "ct", *options)


class TestMissingSlices:
    @pytest.fixture(autouse=True)
    def two_are_missing(self, export):
        for number in (4, 5):
            Path(f"ct/CT{number}.dcm").unlink()

    @both_formats
    def test_the_loss_is_stated_and_must_be_accepted(self, export, format):
        loss = f"{2 * SLICE_CM3:.2f} cm³ of its {5 * SLICE_CM3:.2f} cm³"
        status, _, errors = export("-o", "out.dcm", "--format", format)
        assert (status, loss in errors, "--accept-loss" in errors, Path("out.dcm").exists()) == (2, True, True, False)
        status, _, errors = export("-o", "out.dcm", "--format", format, "--accept-loss")
        assert (status, loss in errors) == (0, True)
        warnings = []
        read_segments("out.dcm", read_ct("ct"), warnings.append)
        assert [(w.kind, f"{2 * SLICE_CM3:.2f} cm³" in str(w)) for w in warnings] == [("filled_in", True)]

    def test_a_program_learns_the_loss_without_reading_the_message(self):
        beside = Segment("Node", slab().crop((slice(3, 5), slice(0, 5), slice(0, 5))))
        with pytest.raises(LossOnMissingSlices) as caught:
            export_on_series([Segment("GTV", slab()), beside], original_series("ct", None), "out.dcm", "rtstruct")
        error = pickle.loads(pickle.dumps(caught.value))
        assert ([warning.subject for warning in error.warnings], error.lost_cm3) == (
            ["GTV"],
            pytest.approx(2 * SLICE_CM3),
        )
        assert "--" not in str(error)
        assert export_on_series([beside], original_series("ct", None), "out.dcm", "rtstruct").names == ("Node",)


class TestReplacing:
    def test_an_earlier_export_is_replaced_only_on_request(self, export):
        export("-o", "out.dcm")
        first = Path("out.dcm").read_bytes()
        status, _, errors = export("-o", "out.dcm")
        assert (status, "--replace" in errors, Path("out.dcm").read_bytes()) == (2, True, first)
        assert export("-o", "out.dcm", "--replace")[0] == 0
        assert Path("out.dcm").read_bytes() != first

    @pytest.mark.parametrize(
        ("source", "output"),
        [("rs/a.dcm", "rs/a.dcm"), ("rs", "rs/../rs/a.dcm"), ("link.dcm", "rs/a.dcm"), ("mask.nii", "ct/CT3.dcm")],
    )
    def test_the_input_and_other_programs_files_are_never_replaced(self, export, source, output):
        export("-o", "rs/a.dcm")
        Path("link.dcm").symlink_to("rs/a.dcm")
        before = Path(output).read_bytes()
        status, _, errors = export("-o", output, "--replace", source=source)
        assert (status, "was kept" in errors, Path(output).read_bytes()) == (2, True, before)


@both_formats
def test_a_full_disk_gives_one_line_and_leaves_nothing(export, monkeypatch, format):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    status, _, errors = export("-o", "new/out.dcm", "--format", format)
    assert (status, errors.count("\n"), "No space" in errors, list(Path("new").iterdir())) == (2, 1, True, [])
