"""Finishing a case without the panel: names, roles and the check."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
import shapes
from synthetic_dicom import write_ct

from LungCancerSegLib import InputError, Scan, Segment, read_ct, read_segments, write_segments
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.review.export.contour_checks import Unacknowledged, check_contours

OTHER_LUNG, MEDIASTINUM = (80, 20, 30), (-12, 10, 40)


@pytest.fixture(scope="module")
def folder(phantom, tmp_path_factory):
    ct = phantom[0]
    second_lesion = resample(shapes.ball(ct.grid, OTHER_LUNG, 12), ct.grid, "nearest").array
    return write_ct(tmp_path_factory.mktemp("ct"), ct.with_array(np.where(second_lesion, np.int16(-650), ct.array)))


@pytest.fixture(scope="module")
def scan(folder):
    return read_ct(folder)


@pytest.fixture(scope="module")
def ball(scan):
    return lambda centre, radius: shapes.ball(
        shapes.cut_out(scan.ct, centre, [4 * radius + 6] * 3).grid, centre, radius
    )


@pytest.fixture
def candidates(ball):
    """The larger is the less likely."""
    return [
        Segment("Candidate 1", ball(OTHER_LUNG, 16), provenance="unreviewed", confidence=0.4),
        Segment("Candidate 2", ball(TUMOUR_CENTRE_LPS_MM, 12), provenance="unreviewed", confidence=0.9),
    ]


def kinds(scan, *segments):
    concerns = check_contours({segment.name: segment for segment in segments}, scan).concerns
    return {concern.kind: concern.is_serious for concern in concerns}


def test_candidates_leave_with_the_panels_names_and_stay_unreviewed(scan, candidates, tmp_path):
    written = write_segments(tmp_path / "rs.dcm", candidates, scan)
    assert (written.names, [each.kind for each in written.warnings]) == (("GTVp2", "GTVp"), ["several_primaries"])
    back = read_segments(tmp_path / "rs.dcm", scan)
    assert [(each.provenance, each.roi_type) for each in back] == [("unreviewed", "GTV")] * 2
    assert pydicom.dcmread(tmp_path / "rs.dcm").StructureSetLabel == "AI_UNREVIEWED"
    assert write_segments(tmp_path / "one.dcm", back[1:], scan).warnings == ()


@pytest.mark.parametrize(
    ("options", "names", "roles"),
    [
        (["--role", "node", "primary"], ["GTVn1", "GTVp"], ["node", "primary"]),
        (["--name", "GTVn_4R", "GTV_50.4Gy"], ["GTVn_4R", "GTV_50.4Gy"], ["node", "primary"]),
        (["--segment", "Candidate 2", "--name", "RUL", "--role", "Other"], ["RUL"], ["other"]),
    ],
)
def test_the_command_gives_names_and_roles(scan, folder, candidates, tmp_path, options, names, roles):
    write_segments(tmp_path / "c.seg.nrrd", candidates, scan)
    assert (
        main(["export", str(tmp_path / "c.seg.nrrd"), "--ct", str(folder), "-o", str(tmp_path / "rs.dcm"), *options])
        == 0
    )
    back = read_segments(tmp_path / "rs.dcm", scan)
    assert ([each.name for each in back], [each.role for each in back]) == (names, roles)


def test_a_site_names_them_and_a_taken_name_is_passed_over(scan, candidates, ball, tmp_path):
    (tmp_path / "site.toml").write_text('[names]\nprimary = "GTV_T"')
    theirs = Segment("gtv_t", ball(MEDIASTINUM, 6))
    written = write_segments(tmp_path / "rs.dcm", [candidates[1], theirs], scan, site=tmp_path / "site.toml")
    assert written.names == ("GTV_T2", "gtv_t")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": ["GTVp"]}, "one name for each contour, in this order: 'Candidate 1', 'Candidate 2'"),
        ({"names": "AB"}, "one name for each"),
        ({"names": ["GTVp", "gtvP"]}, "is called"),
        ({"names": ["GTVp", "my node"]}, "TG-263"),
        ({"roles": ["primary", "metastasis"]}, "not a role"),
        ({"format": "nifti"}, "not a format"),
    ],
)
def test_a_slip_is_refused_and_nothing_is_written(scan, candidates, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        write_segments(tmp_path / "rs.dcm", candidates, scan, **options)
    assert not list(tmp_path.iterdir())


def test_each_kind_of_file_has_its_limits(scan, candidates, tmp_path):
    write_segments(tmp_path / "a.seg.nrrd", candidates, scan)
    assert [each.name for each in read_segments(tmp_path / "a.seg.nrrd")] == ["Candidate 1", "Candidate 2"]
    errors = {"a.seg.nrrd": "exists", "a.nii": "holds one contour", "a.mha": "ending", "a.dcm": "DICOM folder"}
    for name, cause in errors.items():
        with pytest.raises(InputError, match=cause):
            write_segments(tmp_path / name, candidates, Scan(scan.ct))


def test_the_check_knows_what_is_probably_wrong(scan, ball):
    tumour = ball(TUMOUR_CENTRE_LPS_MM, 12)
    bridge = union([ball((x, 12, 22), 7) for x in range(-78, 60, 6)], scan.ct.grid)
    assert kinds(scan, Segment("GTVp", tumour)) == {}
    assert kinds(scan, Segment("GTVp", union([tumour, ball(OTHER_LUNG, 2)], scan.ct.grid))) == {
        "specks": True,
        "both_lungs": True,
    }
    assert kinds(scan, Segment("Label 1", bridge)) == {"both_lungs": True}
    assert kinds(scan, Segment("GTVp", tumour, confidence=0.03)) == {"unlikely": True}
    assert kinds(scan, Segment("GTVn1", ball(MEDIASTINUM, 6))) == {"no_primary": False}
    assert kinds(scan, Segment("GTVp", ball((-70, 10, -120), 8))).get("at_scan_edge") is False


@pytest.mark.parametrize("name", ["Lungs", "PTV_60", "Heart"])
def test_organs_and_margins_may_have_any_shape(scan, ball, name):
    assert kinds(scan, Segment(name, union([ball(TUMOUR_CENTRE_LPS_MM, 12), ball(OTHER_LUNG, 9)], scan.ct.grid))) == {}


def test_metal_is_recorded_and_stops_nothing(scan, ball):
    ct = scan.ct.with_array(scan.ct.array.copy())
    ct.array[56:60, 90:96, 50:60] = 3000
    checked = check_contours({"a": Segment("GTVp", ball(TUMOUR_CENTRE_LPS_MM, 12))}, Scan(ct))
    assert (checked.concerns, [each.kind for each in checked.segments["a"].warnings]) == ((), ["metal_nearby"])


def test_an_acknowledged_fault_is_in_the_file_until_it_is_mended(scan, ball, tmp_path):
    tumour = ball(TUMOUR_CENTRE_LPS_MM, 12)
    stray = Segment("GTVp", union([tumour, ball((-78, -30, 22), 5)], scan.ct.grid))
    with pytest.raises(Unacknowledged, match="detached part"):
        write_segments(tmp_path / "rs.dcm", [stray], scan)
    write_segments(tmp_path / "rs.dcm", [stray], scan, acknowledge=True)
    assert "GTVp has 1 detached part" in pydicom.dcmread(tmp_path / "rs.dcm").StructureSetROISequence[0].ROIDescription
    (back,) = read_segments(tmp_path / "rs.dcm", scan)
    assert write_segments(tmp_path / "mended.dcm", [replace(back, mask=tumour)], scan).warnings == ()
