"""One answer to whether two inputs are of the same patient, frame and scan."""

from dataclasses import replace

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from synthetic_dicom import GRID, ct_slices, item, phantom, rectangle, save, save_all, structure_set, write_ct

from LungCancerSegLib import InputError, Segmenter, read_ct, read_segments, write_segments
from LungCancerSegLib.files.contours.labelmaps import write_seg_nrrd
from LungCancerSegLib.files.contours.tags import PLACE_TAG
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import (
    Identifiers,
    moved_mm,
    name_digest,
    place_of,
    require_one_frame,
    same_view,
)
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

GTV = shapes.ball(GRID, GRID.to_lps((5, 24, 32)), 6).trimmed()
BOX = {"GTV": [rectangle(GRID, number, (20, 28), (28, 36)) for number in (4, 5, 6)]}
CHANGES = {
    "shifted by whole slices": np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 6.0], [0, 0, 0, 1]]),
    "shifted by 1 mm": np.array([[1, 0, 0, 1.0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "rescaled": np.diag([1, 1, 0.8, 1]),
}


def moved(volume, matrix):
    return Volume(volume.array, Grid(volume.grid.shape, matrix @ volume.grid.affine))


@pytest.fixture
def scan(tmp_path):
    return read_ct(write_ct(tmp_path / "ct"))


@given(shapes.grids(), st.sampled_from(shapes.STORAGE_ORDERS), shapes.triples(st.floats(-50, 50)))
def test_a_place_ignores_axis_order_and_shows_any_shift(grid, storage, shift_mm):
    volume, matrix = Volume(np.zeros(grid.shape, bool), grid), np.eye(4)
    assert moved_mm(place_of(grid), place_of(shapes.stored_as(volume, *storage).grid)) == 0
    matrix[:3, 3] = shift_mm
    distance_mm = np.linalg.norm(shift_mm)
    found_mm = moved_mm(place_of(grid), place_of(moved(volume, matrix).grid))
    assert found_mm == pytest.approx(distance_mm, abs=0.01 if distance_mm > 0.3 else 0.3)


def test_phases_share_a_view_but_not_a_length():
    longer, beside = GRID.crop(np.s_[-3:14, 0:48, 0:64]), GRID.crop(np.s_[0:12, 3:51, 0:64])
    assert [same_view(place_of(GRID), place_of(grid)) for grid in (longer, beside)] == [True, False]


@pytest.mark.parametrize(
    ("one", "other", "answer"),
    [
        (("7", "Meier^A"), (" 7 ", "Maier^Anna"), True),
        (("7", "Meier^A"), ("8", "Meier^A"), False),
        (("", "MEIER^ANNA^^"), ("7", "Meier Anna"), True),
        (("", "Meier^Anna"), ("", "Maier^Anna"), False),
        (("7", ""), ("", "Meier^Anna"), None),
    ],
)
def test_the_id_decides_and_else_the_name(one, other, answer):
    one, other = (Identifiers.of(patient_id, name_digest(name)) for patient_id, name in (one, other))
    assert (one.same_patient(other), other.same_patient(one)) == (answer, answer)


def test_an_input_that_says_nothing_does_not_hide_two_that_disagree():
    with pytest.raises(InputError, match="on c than on a"):
        require_one_frame({"a": Identifiers.of("1"), "b": Identifiers(), "c": Identifiers.of("2")}, "")
    with pytest.raises(InputError, match="another frame of reference"):
        require_one_frame(
            {"a": Identifiers(), "b": Identifiers.of("", "", "1.2"), "c": Identifiers.of("", "", "1.3")}, ""
        )


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["gtv.seg.nrrd", "gtv.nii.gz"])
def test_a_contour_of_a_moved_copy_is_refused(scan, tmp_path, name, change):
    copy = Scan(moved(scan.ct, CHANGES[change]))
    write_segments(tmp_path / name, [Segment("GTV", moved(GTV, CHANGES[change]))], copy)
    (segment,) = read_segments(tmp_path / name)
    for use in (
        lambda: read_segments(tmp_path / name, scan),
        lambda: write_segments(tmp_path / "rs.dcm", [segment], scan),
        lambda: Segmenter().refine(scan, segment),
    ):
        with pytest.raises(InputError, match="a copy of it that has been moved"):
            use()


@pytest.mark.parametrize("format", ["rtstruct", "seg"])
def test_a_dicom_contour_is_refused_on_a_moved_copy(scan, tmp_path, format):
    write_segments(tmp_path / "gtv.dcm", [Segment("GTV", GTV)], scan, format=format)
    assert read_segments(tmp_path / "gtv.dcm", Scan(scan.ct))[0].mask.array.sum() == GTV.array.sum()
    with pytest.raises(InputError, match="moved"):
        read_segments(tmp_path / "gtv.dcm", Scan(moved(scan.ct, CHANGES["shifted by whole slices"])))


def test_a_file_that_records_no_place_is_placed_by_its_grid(scan, tmp_path):
    path, shift = tmp_path / "gtv.seg.nrrd", CHANGES["shifted by whole slices"]
    copy = Scan(moved(scan.ct, shift))
    write_seg_nrrd(path, [Segment("GTV", moved(GTV, shift), scan_sha256=scan.identity.sha256)], copy.ct.grid)
    assert PLACE_TAG.encode() not in path.read_bytes()
    assert read_segments(path, copy)[0].name == "GTV"
    with pytest.raises(InputError, match=r"moved or rescaled, by up to 6\.0 mm"):
        read_segments(path, scan)


def test_a_contour_that_was_moved_together_with_its_ct_still_belongs_to_it(scan, tmp_path):
    shift = CHANGES["shifted by 1 mm"]
    copy, segment = Scan(moved(scan.ct, shift)), Segment("GTV", moved(GTV, shift)).on(scan.identity)
    write_seg_nrrd(tmp_path / "gtv.seg.nrrd", [segment], copy.ct.grid)
    assert read_segments(tmp_path / "gtv.seg.nrrd", copy)[0].scan == copy.identity.record


def test_compare_refuses_contours_of_a_scan_and_of_its_moved_copy(scan, command, tmp_path):
    shift = CHANGES["shifted by whole slices"]
    write_segments(tmp_path / "a.seg.nrrd", [Segment("GTV", GTV)], scan)
    write_segments(tmp_path / "b.seg.nrrd", [Segment("GTV", moved(GTV, shift))], Scan(moved(scan.ct, shift)))
    foreign = shapes.save(
        shapes.ball(GRID, GRID.to_lps((5, 24, 32)), 6).with_array(np.ones(GRID.shape, "u1")), tmp_path / "c.nii"
    )
    status, _, errors = command("compare", foreign, tmp_path / "a.seg.nrrd", tmp_path / "b.seg.nrrd")
    assert (status, "different scans" in errors) == (2, True)


def test_observers_of_two_patients_are_refused_though_the_ct_has_no_header(command, tmp_path):
    slices, ct = ct_slices(phantom()), shapes.save(phantom(), tmp_path / "ct.nii")
    files = [save(structure_set(slices, BOX), tmp_path / f"{name}.dcm") for name in "ab"]
    other = structure_set(slices, BOX)
    other.PatientID = "P-18"
    assert command("compare", *files, "--ct", ct)[0] == 0
    status, _, errors = command("compare", *files, save(other, tmp_path / "c.dcm"), "--ct", ct)
    assert (status, "another patient ID on reference 2" in errors) == (2, True)


def test_another_patients_contours_are_refused_though_an_anonymiser_gave_both_one_frame(tmp_path):
    slices = ct_slices(phantom())
    theirs = ct_slices(phantom(seed=1), PatientID="P-18", FrameOfReferenceUID=slices[0].FrameOfReferenceUID)
    with pytest.raises(InputError, match="another patient"):
        read_segments(save(structure_set(theirs, BOX), tmp_path / "rs.dcm"), read_ct(save_all(slices, tmp_path / "ct")))


def test_contours_in_two_frames_are_not_all_put_on_a_ct_without_headers(tmp_path):
    dataset = structure_set(ct_slices(phantom()), BOX | {"BTV": BOX["GTV"]})
    dataset.StructureSetROISequence[1].ReferencedFrameOfReferenceUID = "1.2.3"
    dataset.ReferencedFrameOfReferenceSequence.append(item(FrameOfReferenceUID="1.2.3"))
    with pytest.raises(InputError, match="several frames of reference"):
        read_segments(save(dataset, tmp_path / "rs.dcm"), Scan(phantom()))


def test_results_keep_nothing_of_the_patient(scan):
    stored = scan.identity.without_patient()
    assert replace(stored.identifiers, frame_uids=frozenset()) == Identifiers()
    assert scan.identifiers.name_digest
