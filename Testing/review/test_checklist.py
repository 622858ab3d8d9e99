import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import shapes
from exporting import export
from standin.scripted_model import LARGE, MISSED, ball

from LungCancerSegLib.analysis.measurements import short_axis_mm
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.review.export.checklist import check_review
from LungCancerSegLib.review.export.contour_checks import Concern, Unacknowledged
from LungCancerSegLib.review.review import Review

ONE, TWO = "Candidate_1", "Candidate_2"


@pytest.fixture
def clean(review):
    review.accept(ONE)
    review.reject([TWO])
    return review


def check(review, *warnings):
    return check_review(review.record, review.listing.image_key, Scan(review.ct, warnings)).concerns


def holds(mask, point):
    return mask.grid.contains(point) and mask.array[tuple(np.rint(mask.grid.to_index(point)).astype(int))]


def redraw(review, mask):
    review.edit(ONE, mask)
    review.accept(ONE)


def test_a_clean_case_has_no_concern_and_needs_no_acknowledgement(clean, ct, tmp_path):
    clean.set_role(TWO, "node")
    clean.accept(TWO)
    assert check(clean) == ()
    folder, _ = export(clean, tmp_path, acknowledged=())
    assert f"Short axis {short_axis_mm(clean.listed(TWO).mask):.0f} mm. Mediastinal window." in (
        folder / "report.html"
    ).read_text("utf-8")


def test_a_duplicate_primary_is_challenged_but_an_itv_around_it_is_not(clean):
    key = clean.add_drawn(mask=ball(LARGE, 14))
    clean.accept(key)
    overlap, several = check(clean)
    assert (overlap.kind, several.kind, set(overlap.keys)) == ("overlap", "several_primaries", {ONE, key})
    assert "100 % of GTVp." in overlap.text
    assert holds(clean.listed(ONE).mask, overlap.point_lps_mm)
    clean.set_name(key, "ITV")
    assert check(clean) == ()


def test_a_detached_part_of_any_size_is_found(clean, ct):
    speck = ball(MISSED, 1.6)
    redraw(clean, union([ball(LARGE, 9), speck], ct.grid))
    (concern,) = check(clean)
    assert (concern.kind, concern.keys) == ("specks", (ONE,))
    assert holds(speck, concern.point_lps_mm)
    redraw(clean, union([ball(LARGE, 9), ball((-24, 21, 18), 5)], ct.grid))
    assert [(concern.kind, concern.is_serious) for concern in check(clean)] == [("detached_part", True)]
    redraw(clean, union([ball(LARGE, 9), ball((24, 18, -9), 1)], ct.grid))
    assert [(concern.kind, concern.is_serious) for concern in check(clean)] == [("crumbs", False)]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_skipped_slice_is_found_however_the_scan_is_stored(ct, order):
    mask = ball(LARGE, 12)
    mask.array[3] = False
    review = Review(shapes.stored_as(ct, order, (True, False, False)))
    review.accept(review.add_drawn(mask=mask))
    (concern,) = check(review)
    assert (concern.kind, concern.point_lps_mm[2]) == ("skipped_slices", mask.grid.to_lps((3, 0, 0))[2])


@pytest.mark.slow
def test_a_part_outside_the_body_is_found(phantom):
    ct, tumour = phantom
    review = Review(ct)
    review.accept(review.add_drawn(mask=tumour))
    assert check(review) == ()
    corner = ct.grid.crop((slice(20, 24), slice(0, 5), slice(0, 5)))
    in_air = shapes.ball(corner, corner.to_lps((0, 0, 0)), 100)
    redraw(review, union([tumour, in_air], ct.grid))
    concern = next(concern for concern in check(review) if concern.kind == "outside_body")
    assert holds(in_air, concern.point_lps_mm)


def test_a_doubt_about_the_border_stands_until_the_contour_is_corrected(ct, run_on):
    review, run = Review(ct), run_on()
    doubted = replace(run.candidates[0], doubts=(Caution("possible_leak", "{subject} may leak."),))
    review.add_run(replace(run, candidates=(doubted,)))
    review.accept(ONE)
    assert [(concern.text, concern.keys) for concern in check(review)] == [("GTVp may leak.", (ONE,))]
    redraw(review, ball(LARGE, 9))
    assert check(review) == ()


def test_only_what_was_acknowledged_is_exported_and_it_is_recorded(review, ct, tmp_path):
    review.accept(ONE)
    scan = Scan(ct, (Caution("projection", "This looks like a MIP."),))
    seen = msgspec.json.decode(msgspec.json.encode(check(review, *scan.warnings)), type=tuple[Concern, ...])
    assert [concern.kind for concern in seen] == ["projection", "pending"]
    with pytest.raises(Unacknowledged, match="MIP") as error:
        export(review, tmp_path, scan, acknowledged=seen[:1])
    assert (error.value.concerns, list(tmp_path.iterdir())) == (seen, [])
    for acknowledged, word in ((seen, "Acknowledged"), (None, "Not acknowledged")):
        folder, _ = export(review, tmp_path, scan, acknowledged=acknowledged)
        checks = json.loads((folder / "review.json").read_text())["checks"]
        expected = [([], bool(acknowledged)), (["Candidate 2"], bool(acknowledged))]
        assert [(each["contours"], each["acknowledged"]) for each in checks] == expected
        assert (folder / "report.html").read_text("utf-8").count(f"<td>{word}</td>") == 2
