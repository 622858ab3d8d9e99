"""A reviewed batch in `evaluate` and `train`. The model is scripted."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from standin import scripted_model
from standin.scripted_model import LARGE, MISSED, SMALL, ball, small_chest
from synthetic_dicom import write_ct

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.review.effort import ActivityClock
from LungCancerSegLib.review.reviewed_batch import reviewed_reference
from LungCancerSegLib.review.worklist import read_case
from LungCancerSegLib.review.worklist_case import start_review

ONE, TWO = "Candidate_1", "Candidate_2"


def corrected(review):
    review.clock = ActivityClock(iter([0, 40]).__next__)
    review.clock.tick()
    review.clock.tick()
    review.edit(ONE, ball(LARGE, 9))
    review.accept(ONE)
    review.reject([TWO], "normal")
    review.rate("minor_edits")


def given_up(review):
    review.reject([ONE, TWO])
    review.rate("unusable")


REVIEWS = {
    "P-17": corrected,
    "p2": lambda review: review.confirm_no_tumour(),
    "p3": lambda review: review.accept(ONE),
    "p4": given_up,
}


@pytest.fixture
def reviewed(batch, ct, monkeypatch):
    monkeypatch.setattr("lungcancerseg_study.plots.png", lambda figure: b"")
    write_ct(Path("in", "dicom"), ct)
    batch(p2=ct, p3=ct, p4=ct, p5=ct)
    for name, work in REVIEWS.items():
        started = start_review(read_case("out", name), "Ann")
        work(started.review)
        started.saved.save(started.review)


def rows(file):
    table = read_table(Path("scores", file))
    return {row["case"]: row for row in (dict(zip(table.header, cells, strict=True)) for cells in table.rows)}


def evaluate(*arguments):
    return main(["evaluate", *arguments, "-o", "scores", "--jobs", "1"])


def test_only_a_rejected_candidate_that_is_no_lesion_is_a_false_alarm(review):
    review.reject([ONE, TWO])
    review.accept(review.add_drawn(mask=ball(LARGE, 9)))
    node = review.add_drawn(mask=ball(MISSED, 4))
    review.set_role(node, "node")
    review.accept(node)
    reference = reviewed_reference(review.listing)
    assert (reference.tumour_names, reference.ignored_names) == (("GTVp",), ("GTVn1",))
    assert reference.false_alarms == (review.listed(TWO).mask,)
    review.reject([TWO], "not_target")
    reference = reviewed_reference(review.listing)
    assert (reference.false_alarms, reference.ignored_names) == ((), ("GTVn1", "Candidate 2"))


@pytest.mark.slow
def test_evaluate_reports_the_reviews(reviewed, review, capsys):
    assert evaluate("out") == 0
    assert "3 cases are reviewed, a median of 40 s each." in capsys.readouterr().out
    reviews, cases = rows("reviews.csv"), rows("cases.csv")
    assert (set(reviews), set(cases)) == ({"P-17", "p2", "p4"}, {"P-17", "p2"})
    columns = ("rating", "reasons", "corrections")
    assert [reviews["P-17"][key] for key in columns] == ["minor_edits", "normal", "1"]
    expected = dice(union([entry.mask for entry in review.listing.listed], review.ct.grid), ball(LARGE, 9))
    assert [float(reviews["P-17"]["raw_dice"]), float(cases["P-17"]["dice"])] == pytest.approx([expected] * 2)
    assert (reviews["p4"]["rating"], cases["p2"]["false_candidates"]) == ("unusable", "2")
    report = Path("scores/report.html").read_text("utf-8")
    assert all(text in report for text in ("Vessel or other normal anatomy", "It has not been reviewed.", "<img"))
    assert not Path("scores/upgrade.csv").exists()


@pytest.mark.slow
def test_an_upgrade_is_checked_against_the_earlier_reviews_of_the_same_scans(reviewed, batch, monkeypatch, capsys):
    monkeypatch.setattr(scripted_model, "_CERTAIN_HU", 250)
    batch("default", "new")
    assert evaluate("new", "--reference", "out") == 0
    assert (
        "fell by more than 0.05 in 1 and rose by as much in 0. False candidates went from 3" in capsys.readouterr().out
    )
    change = rows("upgrade.csv")["P-17"]
    assert (change["dice_before"], change["dice_now"]) == (
        rows("reviews.csv")["P-17"]["raw_dice"],
        rows("cases.csv")["P-17"]["dice"],
    )
    batch("default", "new", p2=small_chest([(SMALL, 7, 0.9)]))
    assert evaluate("new", "--reference", "out") == 1
    assert "p2: Its review and its prediction are of different scans" in capsys.readouterr().out
    assert evaluate("new") == 2


@pytest.mark.slow
def test_training_takes_decided_cases_and_often_samples_what_was_rejected(reviewed, review, tmp_path):
    import torch

    from lungcancerseg_training.compute import Compute
    from lungcancerseg_training.data.cohort import find_sources
    from lungcancerseg_training.data.prepared import TUMOUR, prepare
    from lungcancerseg_training.methods.default_batches import DefaultBatches, PatchSampling
    from lungcancerseg_training.methods.patches import patch_sources
    from lungcancerseg_training.methods.sampling_sites import SamplingSites
    from LungCancerSegLib.networks.manifest import Architecture, NetworkSpec, Tiling, Window

    cases = {case.name: case for case in find_sources(Path("out"))}
    for name, cause in (("p3", "not fully decided"), ("p4", "not fully decided"), ("p5", "not been reviewed")):
        with pytest.raises(InputError, match=cause):
            prepare(cases[name], tmp_path / "cache")
    scans = [prepare(cases[name], tmp_path / "cache") for name in ("P-17", "p2")]
    assert same_voxels(scans[0].mask(TUMOUR), ball(LARGE, 9))
    assert [len(scan.facts.rejected_voxels) for scan in scans] == [1, 2]

    cpu, rng = Compute(torch.device("cpu"), torch.float32, backend=None), np.random.default_rng(0)
    sites = SamplingSites(patch_sources(scans[:1], cpu), cpu, rng)
    in_hu, any_size = Window(-1024, 1024, subtract=0, divide=1), Tiling((1, 1, 1), (9, 9, 9), (0, 0, 0))
    member = NetworkSpec(Architecture("", {}), 3, (1, 1, 1), "linear", (in_hu,), any_size)
    patches = DefaultBatches(sites, member, PatchSampling((3, 3, 3), 0.8, 0, jitter=0), 600, cpu).draw(rng)
    hu, tumour, known = (each.flatten(1).mean(1) for each in (patches.inputs, patches.tumour, patches.known))
    # Only the tumour and the rejected candidate are this dense. The second is taught as background.
    on_the_rejected = (hu > 180) & (tumour == 0) & (known == 1)
    assert 0.015 < on_the_rejected.float().mean() < 0.05

    shutil.rmtree("in/dicom")
    with pytest.raises(InputError, match="no longer where"):
        prepare(next(case for case in find_sources(Path("out")) if case.name == "P-17"), tmp_path / "cache")
