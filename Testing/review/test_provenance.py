"""Who drew a contour, through every way of making and changing one."""

import json

import numpy as np
import pytest
from exporting import export
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Split, Stroke
from LungCancerSegLib.review.record import Fingerprint, MaskWithProbability, Record, ReviewedImage
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec

ONE, TWO = "Candidate_1", "Candidate_2"
CORRECTOR = "cd" * 32


def answer(centre, radius_mm):
    """A ball at 90 % inside a shell, 3 mm thick, at 30 %."""
    inner, outer = (resample(ball(centre, mm), GRID, "nearest").array for mm in (radius_mm, radius_mm + 3))
    return MaskWithProbability(ball(centre, radius_mm), Volume(outer * np.uint8(30) + inner * np.uint8(60), GRID))


def accepted_as(review, key):
    review.accept(key)
    return review.listing.entry(key).as_segment().provenance


def test_hand_work_is_never_called_model_output(review):
    key = review.add_drawn()
    review.edit(key, ball(MISSED, 5))
    assert review.listing.entry(key).as_segment().provenance == "unknown"
    assert accepted_as(review, key) == "drawn"
    other = review.add_drawn(mask=ball((30, -25, 15), 4))
    assert accepted_as(review, review.merge([key, other])) == "drawn"


@pytest.mark.parametrize("radius_mm", [3, 14])
def test_hand_work_merged_with_the_models_is_edited_model_output(review, radius_mm):
    key = review.merge([ONE, review.add_drawn(mask=ball(MISSED, radius_mm))])
    assert accepted_as(review, key) == "edited"


def test_a_contour_that_grew_from_a_click_is_not_hand_drawn_even_if_no_network_ran(review):
    key = review.add_drawn()
    review.correct(key, Click(MISSED), answer(MISSED, 7), "")
    assert accepted_as(review, key) == "assisted"


def test_a_contour_from_a_reference_says_so_and_reverts_to_it(review):
    key = review.adopt("GTV-1", ball(MISSED, 5))
    assert (review.listing.origin(review.listing.entry(key)), accepted_as(review, key)) == ("reference", "adopted")
    review.correct(key, Click(MISSED), answer(MISSED, 7), CORRECTOR)
    assert accepted_as(review, key) == "assisted"
    review.revert(key)
    assert same_voxels(review.listing.entry(key).mask, ball(MISSED, 5))
    assert accepted_as(review, key) == "adopted"


def test_each_prompt_withdraws_the_acceptance_and_is_one_step(review):
    review.accept(ONE)
    before = review.record
    review.correct(ONE, Click(LARGE), answer(LARGE, 8), CORRECTOR)
    review.correct(ONE, Click(SMALL, include=False), answer(LARGE, 7), CORRECTOR)
    assert (review.listing.entry(ONE).state, review.listing.entry(ONE).prompt_count) == ("pending", 2)
    review.history.undo()
    assert review.listing.entry(ONE).prompts == (Click(LARGE),)
    review.history.undo()
    assert review.record is before


def test_the_slider_follows_the_newest_correction_until_a_hand_edit(review):
    review.edit(ONE, ball(LARGE, 5))
    review.correct(ONE, Click(LARGE), answer(LARGE, 8), CORRECTOR)
    review.set_threshold(ONE, 20)
    assert same_voxels(review.listing.entry(ONE).mask, ball(LARGE, 11))
    review.set_threshold(ONE, 50)
    assert same_voxels(review.listing.entry(ONE).mask, ball(LARGE, 8))
    review.edit(ONE, ball(LARGE, 6))
    with pytest.raises(InputError, match="edited by hand"):
        review.set_threshold(ONE, 20)


def test_a_merge_keeps_corrections_and_frees_the_whole_of_a_parts_prompts(review):
    small = review.listing.entry(TWO).mask
    review.correct(ONE, Click(LARGE), answer(LARGE, 8), CORRECTOR)
    review.merge([ONE, TWO])
    review.set_threshold(ONE, 60)
    review.set_threshold(ONE, 50)
    entry = review.listing.entry(ONE)
    assert (entry.prompts, entry.prompt_count) == ((), 1)
    assert entry.mask.array.sum() == ball(LARGE, 8).array.sum() + small.array.sum()


def test_a_split_lists_the_other_part_in_the_same_step(review):
    before = review.record
    review.correct(ONE, Split((LARGE, SMALL), (0, 0, 1)), answer(LARGE, 8), CORRECTOR, split_off=ball(MISSED, 4))
    assert same_voxels(review.listing.entry("Candidate_3").mask, ball(MISSED, 4))
    review.history.undo()
    assert review.record is before


def test_prompts_are_stored_and_counted_in_the_record(review, ct, tmp_path):
    prompts = (
        Click(LARGE),
        Stroke((LARGE, SMALL), include=False),
        DrawnSlice((LARGE, SMALL, MISSED)),
        Bounds(SMALL, ((90, 0, 0), (0, 90, 0), (0, 0, -90))),
        Split((LARGE, SMALL), (0, 0, 1)),
    )
    for prompt in prompts:
        review.correct(ONE, prompt, answer(LARGE, 8), CORRECTOR)
    reopened = Review(ct, RecordCodec().load(RecordCodec().dump(review.record)))
    assert reopened.listing.entry(ONE).prompts == prompts
    reopened.set_threshold(ONE, 20)
    assert same_voxels(reopened.listing.entry(ONE).mask, ball(LARGE, 11))
    folder, _ = export(reopened, tmp_path, acknowledged=None)
    written = json.loads((folder / "review.json").read_text())["candidates"][0]
    assert (written["prompt_count"], written["corrector_sha256"]) == (5, [CORRECTOR])
    assert "5 prompt(s)" in (folder / "report.html").read_text("utf-8")


def test_a_scans_warnings_are_in_the_record_even_if_no_model_ran(ct, tmp_path):
    review = Review(ct)
    review.accept(review.add_drawn(mask=ball(LARGE, 5)))
    warning = Caution("projection", "This looks like a MIP.")
    folder, unseen = export(review, tmp_path, Scan(ct, (warning,)), acknowledged=None)
    assert unseen == (warning,)
    assert [each["kind"] for each in json.loads((folder / "review.json").read_text())["warnings"]] == ["projection"]
    assert "This looks like a MIP." in (folder / "report.html").read_text("utf-8")


def test_work_on_one_image_leaves_the_others_contours_alone(review, run_on):
    review.accept(ONE)
    phase = small_chest([(MISSED, 6, 0.9)])
    record = Record(review.record.images | {"phase": ReviewedImage(Fingerprint.of(phase))}, review.record.lesions)
    other = Review(phase, record)
    assert other.add_run(run_on(phase)) == ["Candidate_3"]
    other.add_run(run_on(phase))
    assert [entry.key for entry in other.listing.listed] == ["Candidate_3"]
    first = Review(review.ct, RecordCodec().load(RecordCodec().dump(other.record)))
    assert [(entry.label, entry.state) for entry in first.listing.listed] == [
        ("GTVp", "accepted"),
        ("Candidate 2", "pending"),
    ]


def test_a_review_does_not_open_on_another_scan(review):
    with pytest.raises(InputError, match="another scan"):
        Review(small_chest([(MISSED, 6, 0.9)]), review.record)
