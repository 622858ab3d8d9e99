"""Ways in which a wrong contour could leave without a stop, or a warning could be lost on its way."""

from dataclasses import replace

import pydicom
import pytest
import shapes
import synthetic_dicom

from LungCancerSegLib import Caution, InputError, Segment, Segmenter, read_ct, read_segments, write_segments
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.phase_names import breath_warnings
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.motion.carried import ready_to_carry
from LungCancerSegLib.review.export.checklist import check_review
from LungCancerSegLib.review.export.contour_checks import Unacknowledged, check_contours
from LungCancerSegLib.review.review import Review

pytestmark = pytest.mark.slow

OTHER_LUNG = (80, 20, 31)


@pytest.fixture(scope="module")
def ct(phantom):
    return phantom[0].crop((slice(0, 100), slice(0, 176, 2), slice(0, 240, 2)))


@pytest.fixture(scope="module")
def on_disk(ct, tmp_path_factory):
    def write(volume=ct, **attributes):
        return synthetic_dicom.save_all(synthetic_dicom.ct_slices(volume, **attributes), tmp_path_factory.mktemp("ct"))

    return write


@pytest.fixture(scope="module")
def scan(on_disk):
    return read_ct(on_disk())


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(device="cpu")


@pytest.fixture
def gtv(ct):
    return Segment("GTVp", shapes.ball(ct.grid, TUMOUR_CENTRE_LPS_MM, 13), provenance="unreviewed")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.dcm"


def stops(*arguments, **options):
    try:
        write_segments(*arguments, **options)
    except Unacknowledged as stop:
        return [concern.kind for concern in stop.concerns]
    return []


def descriptions(file):
    return [roi.ROIDescription for roi in pydicom.dcmread(file).StructureSetROISequence]


def test_a_candidate_is_not_written_onto_another_scan(ct, scan, on_disk, segmenter, out):
    found = segmenter.segment(scan).most_likely.as_segment()
    with pytest.raises(InputError, match="another scan"):
        write_segments(out, [found], read_ct(on_disk(ct.with_array(ct.array + 1))))
    assert write_segments(out, [found], scan).names == ("GTVp",)


def test_a_contour_of_plain_lung_stops_the_export(ct, scan, out):
    assert stops(out, [Segment("GTVp", shapes.ball(ct.grid, OTHER_LUNG, 10))], scan) == ["only_lung"]


@pytest.mark.parametrize(("name", "is_checked"), [("Boost", True), ("T1", True), ("Lungs", False), ("Heart", False)])
def test_a_new_name_ends_the_check_only_if_it_is_an_organs(ct, scan, gtv, out, name, is_checked):
    dabbed = Segment("Label 1", union([gtv.mask, shapes.ball(ct.grid, OTHER_LUNG, 3)], ct.grid))
    assert ("detached_part" in stops(out, [dabbed], scan, names=[name])) == is_checked


def test_one_images_contour_that_is_named_as_an_igtv_stops_the_export(ct, scan, on_disk, gtv, out):
    assert stops(out, [gtv], scan, names=["IGTV"]) == ["missing_phases"]
    assert stops(out, [gtv], read_ct(on_disk(SeriesDescription="MIP")), names=["IGTV"]) == []


def test_the_panel_stops_for_such_a_name_too(scan, segmenter):
    review = Review(scan.ct)
    (key,) = review.add_run(segmenter.segment_at(scan, TUMOUR_CENTRE_LPS_MM))
    review.set_name(key, "IGTV")
    review.accept(key)
    assert [each.kind for each in check_review(review.record, "ct", scan).concerns] == ["missing_phases"]


def test_a_gtv_on_a_mip_says_so_in_its_description(on_disk, gtv, out):
    write_segments(out, [gtv], read_ct(on_disk(SeriesDescription="MIP")))
    assert "projection" in descriptions(out)[0]


def test_a_node_that_joins_a_primary_is_not_said_to_lack_one(ct, scan, gtv, out, tmp_path):
    write_segments(tmp_path / "theirs.dcm", [gtv], scan)
    node = replace(gtv, name="GTVn1")
    assert write_segments(out, [node], scan, into=tmp_path / "theirs.dcm").warnings == ()


def test_a_copy_of_the_scan_under_other_uids_stops_python_as_it_does_the_command(scan, on_disk, gtv, out, tmp_path):
    write_segments(file := tmp_path / "gtv.seg.nrrd", [gtv], scan)
    copy = on_disk(PatientID="ANON", SeriesInstanceUID="1.2.3.4.5")
    assert stops(out, read_segments(file, read_ct(copy)), read_ct(copy)) == ["copy_of_scan"]
    words = ["export", str(file), "--ct", str(copy), "-o", str(out)]
    assert (main(words), main([*words, "--acknowledge"])) == (2, 0)


@pytest.mark.parametrize("kind", ["cut_off", "outside_scan", "earlier_warning"])
def test_a_contour_that_is_known_to_be_cut_off_or_in_doubt_stops_the_export(scan, gtv, out, kind):
    assert stops(out, [gtv.warned([Caution(kind, "Text.")])], scan) == [kind]


def test_a_primary_is_coded_as_one_in_a_seg_that_is_made_from_an_rtstruct(scan, gtv, out, tmp_path):
    write_segments(tmp_path / "first.dcm", [gtv], scan, roles=["primary"])
    write_segments(out, read_segments(tmp_path / "first.dcm", scan), scan, format="seg")
    (code,) = pydicom.dcmread(out).SegmentSequence[0].SegmentedPropertyTypeCodeSequence
    assert code.CodeMeaning == "Neoplasm, Primary"


def test_something_other_than_a_list_of_segments_is_refused_plainly(scan, gtv, out):
    for given in (gtv, gtv.mask, [gtv.mask]):
        with pytest.raises(InputError, match="list of segments"):
            write_segments(out, given, scan)


def test_export_tells_which_candidate_got_which_name_and_that_another_is_more_likely(on_disk, gtv, out, capsys):
    folder, file = on_disk(), out.with_name("candidates.seg.nrrd")
    candidates = [replace(gtv, name=f"Candidate {n}", confidence=chance) for n, chance in ((1, 0.4), (2, 0.9))]
    write_segments(file, candidates, read_ct(folder))
    assert main(["export", str(file), "--ct", str(folder), "-o", str(out), "--segment", "Candidate 1"]) == 0
    printed = capsys.readouterr()
    assert "Wrote Candidate 1 as GTVp to" in printed.out
    assert "Candidate 2 is more likely" in printed.err


@pytest.mark.parametrize(("count", "kinds"), [(4, ["missing_phases"]), (5, ["missing_phases"]), (6, [])])
def test_a_few_numbered_phases_are_not_taken_for_a_whole_breath(count, kinds):
    assert [each.kind for each in breath_warnings([str(n + 1) for n in range(count)], ())] == kinds


def test_a_contour_that_is_carried_from_an_average_keeps_that_warning(on_disk, gtv):
    warnings = read_ct(on_disk(SeriesDescription="Average")).warnings
    assert [each.kind for each in ready_to_carry(gtv, warnings).warnings] == ["average"]


@pytest.mark.parametrize(("description", "warned"), [("4DCT 50%", True), ("Thorax dose 50%", False)])
def test_a_gtv_on_one_phase_without_an_igtv_is_pointed_out(on_disk, gtv, description, warned):
    scan = read_ct(on_disk(SeriesDescription=description))
    assert [each.kind for each in check_contours({"a": gtv}, scan).concerns] == ["one_phase"] * warned
    assert not check_contours({"a": gtv, "b": gtv.renamed("IGTVp")}, scan).concerns
