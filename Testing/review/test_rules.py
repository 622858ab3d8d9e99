from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.analysis.contours import contour_at, kept_percent, same_voxels
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.review import Review

ONE, TWO = "Candidate_1", "Candidate_2"


def labels(review):
    return [(entry.label, entry.state) for entry in review.listing.listed]


def whole(mask):
    return resample(mask, GRID, "nearest").array


def test_a_decision_is_signed_with_the_reviewer_and_a_zoned_time(review):
    review.reject([TWO])
    entry = review.listing.entry(TWO)
    assert entry.reviewer == "Reviewer"
    assert datetime.fromisoformat(entry.time).tzinfo is not None
    assert review.listing.entry(ONE).time == ""


def test_names_follow_tg_263_and_the_role(review, run_on):
    (three,) = review.add_run(run_on(click=MISSED))
    for key in (ONE, TWO, three):
        review.accept(key)
    assert [review.listing.entry(key).name for key in (ONE, TWO, three)] == ["GTVp", "GTVp2", "GTVp3"]
    review.set_name(three, " GTVn^4R ")
    for key in (TWO, three):
        review.set_role(key, "node")
    assert [review.listing.entry(key).name for key in (ONE, TWO, three)] == ["GTVp", "GTVn1", "GTVn^4R"]


@pytest.mark.parametrize("name", ["", "gtvP", "GTV p", "1GTV", "G" * 17, "a/b", "GTVé", "GTV\nx"])
def test_a_name_that_is_invalid_or_taken_is_refused(review, name):
    review.accept(ONE)
    with pytest.raises(InputError, match="name"):
        review.set_name(TWO, name)


def test_a_draft_gets_its_name_back_after_another_contour_is_accepted(review):
    review.accept(ONE)
    review.set_threshold(ONE, 60)
    review.accept(TWO)
    review.accept(ONE)
    assert labels(review) == [("GTVp", "accepted"), ("GTVp2", "accepted")]


def test_provenance_tells_an_untouched_contour_from_a_changed_one(review):
    assert review.listing.entry(ONE).as_segment().provenance == "unreviewed"
    review.set_threshold(TWO, 60)
    review.accept(ONE)
    review.accept(TWO)
    assert [entry.as_segment().provenance for entry in review.listing.listed] == ["accepted", "edited"]


def test_an_unchanged_contour_is_no_edit_in_any_axis_order(review):
    review.accept(ONE)
    before = review.record
    mask = review.listing.entry(ONE).mask
    turned = GRID.from_ijk_to_lps((72, 64, 24), GRID.affine)
    review.edit(ONE, resample(mask, turned, "nearest"))
    assert review.record is before


def test_the_slider_never_replaces_a_hand_edit_even_after_a_merge(review):
    review.edit(TWO, ball(SMALL, 4))
    review.merge([ONE, TWO])
    with pytest.raises(InputError, match="edited by hand"):
        review.set_threshold(ONE, 60)


def test_the_slider_moves_every_part_of_a_merged_contour(review, ct):
    review.accept(TWO)
    review.merge([TWO, ONE])
    review.set_threshold(ONE, 60)
    assert labels(review) == [("Candidate 1", "pending")]
    assert np.array_equal(whole(review.listing.entry(ONE).mask), ct.array > 240)


def test_the_slider_stops_before_nothing_is_left(review):
    with pytest.raises(InputError, match="Nothing would be left"):
        review.set_threshold(TWO, 90)
    assert not review.history.can_undo


def test_tightening_leaves_no_specks_behind():
    percent = Volume(whole(ball(LARGE, 12)) * np.uint8(60) + whole(ball(LARGE, 6)) * np.uint8(30), GRID)
    percent.array[9, 36, 58] = 90
    assert same_voxels(contour_at(percent, ball(LARGE, 12), 70, speck_cm3=0.05), ball(LARGE, 6))


def test_one_drag_of_the_slider_is_one_step(review):
    before = review.record
    for percent in range(51, 60):
        review.set_threshold(ONE, percent)
    review.history.undo()
    assert review.record is before


def test_a_new_search_replaces_only_what_nobody_touched(review, run_on):
    review.accept(ONE)
    review.add_run(run_on(small_chest([(LARGE, 8, 0.9), (MISSED, 4, 0.9)])))
    assert [(e.label, review.listing.origin(e)) for e in review.listing.listed] == [
        ("GTVp", "earlier search"),
        ("Candidate 2", "search"),
        ("Candidate 3", "search"),
    ]
    assert not any(whole(entry.mask)[whole(ball(SMALL, 2))].any() for entry in review.listing.listed)
    assert len(review.listing.runs[0].candidates) == 2


def test_a_warning_names_the_candidate_as_it_is_listed(review, run_on):
    review.add_run(
        replace(run_on(click=MISSED), warnings=(Caution("outside_body", "{subject} lies outside.", "Candidate 1"),))
    )
    assert list(map(str, review.listing.runs[-1].warnings)) == ["Candidate 3 lies outside."]


def test_auto_advance_goes_round_to_the_next_pending(review):
    review.reject([TWO])
    assert review.next_pending(TWO, [ONE, TWO]) == ONE
    review.accept(ONE)
    assert review.next_pending(ONE, [ONE, TWO]) is None


def test_the_views_are_centred_inside_a_ring():
    ring = Volume(whole(ball(LARGE, 12)) & ~whole(ball(LARGE, 8)), GRID)
    assert ring.array[tuple(np.rint(GRID.to_index(inner_point_lps_mm(ring))).astype(int))]


@given(st.integers(2, 74))
def test_kept_probabilities_give_the_same_contour_as_the_exact_ones(percent):
    probability = Volume((small_chest([(SMALL, 6, 0.75)]).array / 400.3).clip(0).astype(np.float32), GRID)
    seed = probability.with_array(probability.array > 0.5).trimmed()
    contour = contour_at(kept_percent(probability, seed), seed, percent)
    assert same_voxels(contour, probability.with_array(probability.array > percent / 100))


KEYS = st.sampled_from([ONE, TWO])
STEPS = st.one_of(
    st.tuples(st.just("accept"), KEYS),
    st.tuples(st.just("revert"), KEYS),
    st.tuples(st.sampled_from(["reject", "delete", "merge"]), st.lists(KEYS, min_size=1, unique=True)),
    st.tuples(st.just("set_role"), KEYS, st.sampled_from(["primary", "node", "other"])),
    st.tuples(st.just("set_name"), KEYS, st.sampled_from(["GTVp", "GTVn1", "own"])),
    st.tuples(st.just("set_threshold"), KEYS, st.integers(2, 98)),
    st.tuples(st.just("edit"), KEYS, st.sampled_from([ball(LARGE, 5), ball(SMALL, 5)])),
)


@given(st.lists(STEPS, max_size=12))
def test_any_steps_keep_acceptances_honest_and_can_be_undone_and_redone(ct, run_on, steps):
    review = Review(ct)
    review.add_run(run_on())
    first, accepted_masks = review.record, {}
    for name, *arguments in steps:
        try:
            getattr(review, name)(*arguments)
        except InputError:
            continue
        if name == "accept":
            accepted_masks[arguments[0]] = review.listing.entry(arguments[0]).mask
        accepted = review.listing.in_state("accepted")
        assert all(entry.mask is accepted_masks[entry.key] for entry in accepted)
        assert len({entry.name.lower() for entry in accepted}) == len(accepted)
    last = review.record
    while review.history.can_undo:
        review.history.undo()
    assert review.record is first
    while review.history.can_redo:
        review.history.redo()
    assert review.record is last
