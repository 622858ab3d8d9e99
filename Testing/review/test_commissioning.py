import json

import pytest
from exporting import export
from standin.scripted_model import LARGE, MISSED, ball

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.effort import ActivityClock, Corrections
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec

ONE, TWO = "Candidate_1", "Candidate_2"


def active_at(review, *seconds):
    review.clock = ActivityClock(iter(seconds).__next__)
    for _ in seconds:
        review.clock.tick()


def test_idle_gaps_do_not_count_and_time_is_no_undo_step(review):
    active_at(review, 0, 10, 30, 500, 505)
    review.record_time()
    assert review.listing.image.active_s == 35
    assert not review.history.can_undo


def test_undo_and_redo_keep_the_time(review):
    active_at(review, 0, 10)
    review.accept(ONE)
    active_at(review, 0, 5)
    review.reject([TWO])
    review.history.undo()
    review.history.undo()
    assert (len(review.listing.in_state("pending")), review.listing.image.active_s) == (2, 15)
    active_at(review, 0, 1)
    review.record_time()
    review.history.redo()
    assert (review.listed(ONE).state, review.listing.image.active_s) == ("accepted", 16)


def test_only_corrections_that_stand_in_accepted_contours_count(review):
    review.set_threshold(ONE, 60)
    for radius_mm in (9, 8, 7):
        review.edit(ONE, ball(LARGE, radius_mm))
    review.history.undo()
    review.set_threshold(TWO, 60)
    review.accept(ONE)
    review.accept(review.add_drawn(mask=ball(MISSED, 4)))
    assert Corrections.of(review.listing) == Corrections(0, hand_edits=3, threshold_changes=1, merges=0, added=1)
    review.revert(ONE)
    review.accept(ONE)
    assert Corrections.of(review.listing).total == 2


def test_it_is_all_saved_and_exported(review, ct, tmp_path):
    active_at(review, 0, 42)
    review.edit(ONE, ball(LARGE, 9))
    review.reject([ONE, TWO])
    review.reject([ONE, TWO], "normal")
    review.accept(ONE)
    review.rate("minor_edits")
    reopened = Review(ct, RecordCodec().load(RecordCodec().dump(review.record)))
    folder, _ = export(reopened, tmp_path, acknowledged=None)
    summary = json.loads((folder / "review.json").read_text())
    assert (summary["active_time_s"], summary["rating"], summary["corrections"]["total"]) == (42, "minor_edits", 1)
    assert [each["reason"] for each in summary["candidates"]] == [None, "normal"]
    assert "rejected: vessel or other normal anatomy" in (folder / "report.html").read_text("utf-8")


def test_rejecting_everything_does_not_say_that_there_is_no_tumour(review):
    review.reject([ONE])
    review.confirm_no_tumour()
    assert review.listing.is_decided
    review.accept(TWO)
    with pytest.raises(InputError, match="GTVp is accepted"):
        review.confirm_no_tumour()
    review.reject([TWO])
    assert not review.listing.is_decided
