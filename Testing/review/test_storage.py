import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin.scripted_model import MISSED, SMALL, ball

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.review.record import Fingerprint
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec

FORMAT_1 = json.loads((Path(__file__).parents[1] / "stored/format-1/review-texts.json").read_text())
FORMAT_2 = json.loads((Path(__file__).parents[1] / "stored/format-2/review-texts.json").read_text())


def test_a_record_comes_back_as_it_was(review, run_on):
    review.add_run(run_on(click=MISSED))
    review.accept("Candidate_1")
    review.edit("Candidate_2", ball(SMALL, 4))
    texts = RecordCodec().dump(review.record)
    assert RecordCodec().dump(RecordCodec().load(texts)) == texts


def test_a_decision_rewrites_no_voxels_and_old_contours_are_not_hoarded(review):
    storage = RecordCodec()
    before = storage.dump(review.record)
    review.accept("Candidate_1")
    after = storage.dump(review.record)
    assert all(after[key] is text for key, text in before.items() if key != "record")
    for percent in (55, 60, 65):
        review.set_threshold("Candidate_1", percent)
        after = storage.dump(review.record)
    assert len(after) == len(before) + 1


def test_a_review_of_the_first_release_still_opens(ct):
    review = Review(ct, RecordCodec().load(FORMAT_1))
    assert review.record.image_matching(Fingerprint.of(ct))
    assert [(e.label, e.state, e.hand_edited, e.threshold_percent) for e in review.listing.listed] == [
        ("GTVp", "accepted", False, 60),
        ("Candidate 3", "pending", False, None),
        ("Candidate 2", "rejected", True, None),
    ]
    assert same_voxels(review.listing.entry("Candidate_2").mask, ball(SMALL, 4))
    review.set_threshold("Candidate_1", 70)
    assert review.listing.entry("Candidate_1").mask.array.sum() == (ct.array[..., 36:] > 280).sum()


def test_a_review_of_release_0_3_loses_nothing_when_it_is_saved_again(ct):
    def is_within(old, new):
        if isinstance(old, dict):
            return all(is_within(value, new[key]) for key, value in old.items())
        return all(is_within(*pair) for pair in zip(old, new, strict=True)) if isinstance(old, list) else old == new

    storage = RecordCodec()
    review = Review(ct, storage.load(FORMAT_2))
    assert [(e.label, e.provenance, e.reason, review.listing.origin(e)) for e in review.listing.listed] == [
        ("GTVp", "edited", None, "search"),
        ("Candidate 3", "unknown", None, "reference"),
        ("Candidate 2", "unreviewed", "benign", "search"),
    ]
    again = storage.dump(review.record)
    assert again.keys() == FORMAT_2.keys()
    assert is_within(*(json.loads(texts["record"])["review"] for texts in (FORMAT_2, again)))


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(InputError, match="newer LungCancerSeg"):
        RecordCodec().load({"record": '{"format_version": 4, "review": "anything"}'})


def test_a_stored_name_that_would_lead_out_of_the_export_folder_is_refused():
    with pytest.raises(InputError, match="damaged"):
        RecordCodec().load(FORMAT_1 | {"record": FORMAT_1["record"].replace("GTVp", "/../../x")})


@given(st.sampled_from(sorted(FORMAT_1)), st.floats(0, 0.99), st.sampled_from(["cut", "gone", "changed"]))
def test_damage_gives_a_plain_message_and_never_a_crash(key, place, damage):
    texts, at = dict(FORMAT_1), int(place * len(FORMAT_1[key]))
    texts[key] = texts[key][:at] + ("7" + texts[key][at + 1 :] if damage == "changed" else "")
    if damage == "gone":
        del texts[key]
    with contextlib.suppress(InputError):
        RecordCodec().load(texts)
        assert damage == "changed"
        assert key == "record" or texts == FORMAT_1
