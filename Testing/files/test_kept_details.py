"""A contour keeps its name, type and warnings through every file and every command."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from synthetic_dicom import GRID, ct_slices, phantom, rectangle, save, save_all, structure_set

from LungCancerSegLib import Caution, InputError, Segment, read_ct, read_segments, write_segments
from LungCancerSegLib.files.contours.conventions import igtv_name, role_of, target_of
from LungCancerSegLib.files.contours.read_segments import chosen_contour
from LungCancerSegLib.files.contours.tags import DETAILS_TAG, parse_tags, segment_tags, tagged_segment, tags_text

CENTRE = GRID.to_lps((5, 24, 32))
MASK = shapes.ball(GRID, CENTRE, 6).trimmed()
FEW = Caution("few_phases", "{subject} is made of 2 phases: 0% | 50%, 12.8 cm³.")
IGTV = Segment("Moving", MASK, provenance="reworked", target="IGTV", role="other", confidence=0.7).warned([FEW])
FILES = {"a.seg.nrrd": None, "a.nii.gz": None, "rs.dcm": "rtstruct", "seg.dcm": "seg"}


@pytest.fixture
def slices():
    return ct_slices(phantom())


@pytest.fixture
def scan(slices, tmp_path):
    return read_ct(save_all(slices, tmp_path / "ct"))


def details(segment):
    return segment.name, segment.target, segment.role, segment.confidence, segment.warnings


@given(st.text(min_size=1), st.lists(st.tuples(st.text(), st.text()), max_size=3, unique=True))
def test_any_name_and_warning_survives_the_tags(name, warnings):
    segment = Segment(name, MASK).warned(Caution(*each) for each in warnings)
    text = tags_text(segment_tags(segment))
    assert text.isascii()
    assert text.isprintable()
    assert details(tagged_segment(Segment("", MASK), parse_tags(text))) == details(segment)


@given(st.text(min_size=1))
def test_damaged_details_are_a_warning(text):
    segment = tagged_segment(Segment("GTV", MASK), {DETAILS_TAG: "[" + text})
    assert [warning.kind for warning in segment.warnings] == ["unreadable_warnings"]


@pytest.mark.parametrize("name", FILES)
def test_every_format_keeps_them(scan, tmp_path, name):
    write_segments(tmp_path / name, [IGTV], scan, format=FILES[name])
    assert details(read_segments(tmp_path / name, scan)[0]) == details(IGTV)


@pytest.mark.parametrize(
    ("segment", "roi_type", "code"),
    [(IGTV, "GTV", "1201746005"), (Segment("ITV", MASK), "CTV", "1201745009"), (Segment("GTVp", MASK), "GTV", None)],
)
def test_the_roi_type_is_a_defined_term_with_the_exact_code(scan, tmp_path, tool, segment, roi_type, code):
    write_segments(tmp_path / "rs.dcm", [segment], scan)
    (observation,) = pydicom.dcmread(tmp_path / "rs.dcm").RTROIObservationsSequence
    codes = [each.CodeValue for each in observation.get("RTROIIdentificationCodeSequence", [])]
    assert (observation.RTROIInterpretedType, codes) == (roi_type, [code] if code else [])
    verdict = tool("dciodvfy", tmp_path / "rs.dcm")
    assert "Error" not in verdict
    assert "Interpreted Type" not in verdict


def test_the_description_has_the_warnings_and_outlasts_the_private_tags(scan, tmp_path):
    write_segments(tmp_path / "rs.dcm", [IGTV], scan)
    dataset = pydicom.dcmread(tmp_path / "rs.dcm")
    said = "Moving is made of 2 phases: 0% | 50%, 12.8 cm3."
    assert dataset.StructureSetROISequence[0].ROIDescription.endswith(f"WARNINGS: {said}")
    dataset.remove_private_tags()
    (back,) = read_segments(save(dataset, tmp_path / "passed-on.dcm"), scan)
    assert (back.target, back.provenance, list(map(str, back.warnings))) == ("IGTV", "reworked", [said])


def test_the_gravest_warning_is_never_cut_from_a_full_description(scan, tmp_path):
    many = [Caution("poor_match", f"Phase {number} matches poorly. " * 5) for number in range(20)]
    write_segments(
        tmp_path / "rs.dcm", [IGTV.warned([*many, Caution("same_phase", "Copies.")])], scan, acknowledge=True
    )
    description = pydicom.dcmread(tmp_path / "rs.dcm").StructureSetROISequence[0].ROIDescription
    assert (len(description) <= 1024, "WARNINGS: Copies." in description) == (True, True)
    assert len(read_segments(tmp_path / "rs.dcm", scan)[0].warnings) == 22


@pytest.mark.parametrize(
    ("name", "target", "role"),
    [("My lesion", "IGTV", "other"), ("GTVn1", "IGTV", "node"), ("PTV_60", "PTV", "other"), ("ITV", "ITV", "other")],
)
def test_a_new_name_from_another_program_says_what_it_now_is(name, target, role):
    segment = tagged_segment(Segment(name, MASK), segment_tags(IGTV))
    assert (target_of(segment), role_of(segment), segment.warnings[0].subject) == (target, role, name)


def test_joined_contours_keep_every_warning_and_the_widest_target():
    joined = chosen_contour([Segment("GTV", MASK), IGTV], ["GTV", "Moving"], "Tumour")
    assert (joined.target, joined.provenance, [each.kind for each in joined.warnings]) == (
        "IGTV",
        "reworked",
        [FEW.kind],
    )


@pytest.mark.slow
@pytest.mark.parametrize("output", ["b.seg.nrrd", "b.nii"])
def test_refine_keeps_them(scan, command, tmp_path, output):
    write_segments(tmp_path / "a.seg.nrrd", [replace(IGTV, provenance="accepted")], scan)
    start = ("--start", tmp_path / "a.seg.nrrd", "--exclude", *np.add(CENTRE, (5, 0, 0)), "--confirm")
    status, said, _ = command("refine", tmp_path / "ct", *start, "-o", tmp_path / output)
    (back,) = read_segments(tmp_path / output, scan)
    assert (status, str(IGTV.warnings[0]) in said, back.provenance) == (0, True, "reworked")
    assert details(back)[:4] == details(IGTV)[:4]
    assert IGTV.warnings[0] in back.warnings


@pytest.mark.slow
def test_a_mask_on_other_voxels_cannot_be_passed_off_by_refining_it(scan, command, tmp_path):
    shifted = GRID.crop(np.s_[2:14, 0:48, 0:64])
    mask = shapes.ball(shifted, CENTRE, 6)
    shapes.save(mask.with_array(mask.array.astype(np.uint8)), tmp_path / "theirs.nii")
    command(
        "refine", tmp_path / "ct", "--start", tmp_path / "theirs.nii", "--include", *CENTRE, "-o", tmp_path / "b.nii"
    )
    status, _, errors = command("export", tmp_path / "b.nii", "--ct", tmp_path / "ct", "-o", tmp_path / "rs.dcm")
    assert (status, "other voxels" in errors) == (2, True)


def test_an_extended_set_names_us_as_its_maker_and_is_never_replaced(slices, scan, tmp_path):
    theirs = structure_set(slices, {"Cord": [rectangle(GRID, 3, (30, 34), (30, 34))]})
    theirs.RTROIObservationsSequence = []
    theirs.Manufacturer, theirs.ManufacturerModelName, theirs.StationName = "Vendor", "Planner", "TPS-1"
    write_segments(tmp_path / "new.dcm", [IGTV], scan, into=save(theirs, tmp_path / "rs.dcm"))
    copy = pydicom.dcmread(tmp_path / "new.dcm")
    (earlier,) = copy.ContributingEquipmentSequence
    assert (copy.Manufacturer, copy.ManufacturerModelName, "StationName" in copy) == ("LungCancerSeg",) * 2 + (False,)
    assert (earlier.Manufacturer, earlier.PurposeOfReferenceCodeSequence[0].CodeValue) == ("Vendor", "109102")
    with pytest.raises(InputError, match="not an earlier export"):
        write_segments(tmp_path / "new.dcm", [IGTV], scan, replace=True)


def test_a_long_igtv_name_keeps_its_side():
    assert igtv_name("GTVp1_CT1_Lung_R") == "IGTVp1_C1_Lung_R"
