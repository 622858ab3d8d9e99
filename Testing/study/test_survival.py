from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from lungcancerseg_study.output import StudyFolder
from lungcancerseg_study.survival.clinical import Patient
from lungcancerseg_study.survival.models import FoldData, random_draws, stratified_folds
from lungcancerseg_study.survival.populations import Participant, Population, read_populations
from lungcancerseg_study.survival.report import fold_scores, verdict
from lungcancerseg_study.survival.validation import FoldTask, Protocol, fit_fold, validate
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.outputs.page import Page

COLUMNS = ("--id-column", "id", "--time-column", "os", "--death-column", "dead", "--time-unit", "months")


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    monkeypatch.setattr("lungcancerseg_study.survival.models.FINAL_TREES", 10)


def mean_scores(features, alive, cache, cohorts=None):
    cohorts = ["one"] * len(alive) if cohorts is None else cohorts
    members = [Participant(f"P{n}", cohorts[n], bool(alive[n]), "held out", "") for n in range(len(alive))]
    validation = validate(
        Population("", members, {"set": {"manual": features}}), Protocol(5, 2), ThreadPoolExecutor(1), cache
    )
    return {arm: {name: each.mean() for name, each in own.items()} for arm, own in fold_scores(validation).items()}


@pytest.mark.slow
def test_real_outcomes_are_learned_and_shuffled_ones_score_at_chance(tmp_path):
    # With this many features of noise, selecting them before the split would give an AUC near 0.9.
    generator, alive = np.random.default_rng(0), np.arange(120) % 2 == 0
    features = generator.normal(size=(120, 2000))
    features[:, :5] += 1.5 * alive[:, None]
    assert mean_scores(features, alive, tmp_path)["set, manual"]["auc"] > 0.85
    shuffled = [mean_scores(features, generator.permutation(alive), tmp_path)["set, manual"] for _ in range(3)]
    for metric in ("accuracy", "auc"):
        assert np.mean([one[metric] for one in shuffled]) == pytest.approx(0.5, abs=0.08)


@pytest.mark.slow
def test_a_fold_learns_nothing_from_its_test_patients_and_chooses_on_manual_contours(tmp_path):
    generator, alive, test = np.random.default_rng(0), np.arange(40) % 2 == 0, np.arange(40) < 10
    manual, automatic = generator.normal(size=(2, 40, 30))
    task = FoldTask("set", 0, {"manual": manual, "automatic": automatic}, alive, np.zeros(40), test)
    changed = manual.copy()
    changed[1:10] = 1000 * generator.normal(size=(9, 30))
    other = replace(task, features={"manual": changed, "automatic": automatic[::-1]}, alive=alive ^ test)
    first, second = (fit_fold(Protocol(draws=3), tmp_path, one) for one in (task, other))
    assert first.trials == second.trials
    assert first.margins["manual"][0] == pytest.approx(second.margins["manual"][0])
    assert first.margins["automatic"] != second.margins["automatic"]


def test_selection_ranks_as_the_anova_f_test_and_fills_gaps():
    generator, alive = np.random.default_rng(0), np.arange(30) % 3 == 0
    features = generator.normal(size=(30, 12)) * np.arange(1, 13)
    split = FoldData(features, alive, np.full((1, 12), np.nan))
    assert f_classif(split.train, alive)[0] == pytest.approx(np.sort(f_classif(features, alive)[0])[::-1])
    assert split.test == pytest.approx(0)


def test_fifty_different_seeded_draws_of_each_classifier():
    draws = random_draws(Protocol().draws, seed=0)
    assert {kind: len(set(map(repr, own))) for kind, own in draws.items()} == {
        "random forest": 50,
        "SVM": 50,
        "MLP": 50,
    }
    assert draws == random_draws(50, seed=0) != random_draws(50, seed=1)


def test_every_fold_has_its_share_of_each_outcome_and_cohort():
    alive, cohorts = np.arange(100) % 10 == 0, np.where(np.arange(100) < 30, "a", "b")
    folds = stratified_folds(alive, cohorts, 10, seed=0)
    assert np.bincount(folds[alive]).tolist() == [1] * 10
    assert set(np.bincount(folds[cohorts == "a"])) <= {2, 3, 4}


@pytest.mark.slow
def test_the_cohort_only_baseline_exposes_features_that_only_tell_scanners_apart(tmp_path):
    first = np.arange(100) < 50
    alive = (np.arange(100) % 5 == 0) ^ first
    features = first[:, None] + np.random.default_rng(0).normal(0, 0.1, (100, 5))
    scores = mean_scores(features, alive, tmp_path, np.where(first, "a", "b"))
    assert scores["cohort only"]["accuracy"] == pytest.approx(0.8)
    assert scores["majority class"] == pytest.approx({"accuracy": 0.5, "balanced_accuracy": 0.5, "auc": 0.5})


@pytest.fixture
def survival(tmp_path, study):
    """Two sites of 20 and one of 2. Deep features tell survival; P0 is censored, P1 dropped and P2 unrecorded."""
    generator, alive = np.random.default_rng(0), np.arange(42) % 2

    def table(numbers):
        return [
            {"case": f"P{n}", "stat_mean": generator.normal(), "deep_0": alive[n] + generator.normal(0, 0.05)}
            for n in numbers
        ]

    cases = [{"case": f"P{n}", "split": "trained on" if n > 35 else "held out"} for n in range(42)]
    tables = {"cases.csv": cases, "manual.csv": table(range(42)), "automatic.csv": table([*range(41, 1, -1), 0])}
    StudyFolder(tmp_path / "features", "features").write(tables, Page(""), {})
    lines = [f"p{n},{70 if alive[n] else 10},{int(n > 0)},{'ABC'[n // 20]}" for n in range(42) if n != 2]
    (tmp_path / "clinical.csv").write_text("\n".join(["ID,OS,Dead,Site", *lines]))

    def run(*options):
        inputs = (tmp_path / "features", "--clinical", tmp_path / "clinical.csv", "-o", tmp_path / "out")
        return study("survival", *inputs, *COLUMNS, "--folds", 2, "--draws", 1, *options)

    return run


@pytest.mark.slow
def test_six_arms_run_in_each_cohort_and_pooled(tmp_path, survival, rows):
    assert survival("--cohort-column", "site").status == 0
    out = tmp_path / "out"
    arms = {(row["population"], row["arm"]): row for row in rows(out / "arms.csv")}
    assert {population: row["patients"] for (population, _), row in arms.items()} == {
        "A": "17",
        "B": "20",
        "All cohorts pooled": "39",
    }
    assert len(arms) == 3 * (6 + 1) + 1
    assert float(arms["All cohorts pooled", "deep, automatic"]["auc"]) == 1
    assert float(arms["All cohorts pooled", "hand-crafted, manual"]["auc"]) < 0.8
    assert {row["case"]: row["left_out"] for row in rows(out / "patients.csv") if row["left_out"]} == {
        "P0": "Censored before five years.",
        "P1": "No automatic features.",
        "P2": "No clinical record.",
    }
    assert len(rows(out / "p_values.csv", population="A", metric="accuracy")) == 7 * 6 / 2
    assert len(rows(out / "search.csv", population="A")) == 3 * 2 * 3
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "C is not analysed on its own" in page
    assert "not out-of-fold: the model that drew them trained on 4 of" in page


@pytest.mark.slow
def test_the_preset_is_the_papers_forest_and_a_rerun_fits_nothing(tmp_path, survival, monkeypatch):
    fitted = []

    def margins(split, draw, seed):
        fitted.append((draw.kind, draw.parameters))
        return split.test[:, 0]

    monkeypatch.setattr(FoldData, "margins", margins)
    assert survival("--preset", "paper").status == survival("--preset", "paper").status == 0
    assert fitted == [("random forest", {"n_estimators": 1000, "ccp_alpha": 0.01})] * 6 * 2


@pytest.mark.parametrize(
    ("manual", "automatic", "words"),
    [
        (0.7, 0.7, "these data cannot tell"),
        (0.7, 0.4, "these data cannot tell"),
        (0.9, 0.9, "no difference in accuracy was found"),
        (0.9, 0.7, "contours differ in accuracy"),
    ],
)
def test_contours_are_compared_only_where_an_arm_beats_its_baseline(manual, automatic, words):
    noise = np.random.default_rng(0).normal(0, 0.02, (5, 10))
    means = {"deep, manual": manual, "deep, automatic": automatic, "hybrid, manual": 0.7, "hybrid, automatic": 0.7}
    scores = {
        arm: dict.fromkeys(("accuracy", "auc"), mean + own - own.mean())
        for (arm, mean), own in zip((means | {"majority class": 0.7}).items(), noise, strict=True)
    }
    sentences = verdict(scores, list(means), ["deep", "hybrid"], "majority class").split(". ")
    assert words in next(sentence for sentence in sentences if "deep" in sentence)
    assert "cannot tell" in next(sentence for sentence in sentences if "hybrid" in sentence)


def test_the_wrong_time_unit_is_suspected_when_nobody_survives(tmp_path, survival):
    result = survival("--time-unit", "days")
    assert (result.status, "--time-unit" in result.text, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.slow
def test_features_of_release_0_2_open_whole_without_their_claim_of_held_out(tmp_path, study, rows):
    stored = Path(__file__).parents[1] / "stored/format-1/features"
    names = [row["case"] for row in rows(stored / "cases.csv")]
    lines = [f"{name},{70 if number % 2 else 10},1" for number, name in enumerate(names)]
    (tmp_path / "clinical.csv").write_text("\n".join(["id,os,dead", *lines]))
    members, [population] = read_populations(stored, {patient_key(n): Patient(n, "a", True) for n in names})
    assert sorted(member.split for member in members) == ["trained on", *["unknown"] * 11]
    for contour, values in population.features["hand-crafted"].items():
        [expected] = rows(stored / f"{contour}.csv", case=members[0].name)
        assert values.shape == (12, 102)
        np.testing.assert_array_equal(values[0], [float(cell or "nan") for cell in list(expected.values())[1:]])
    options = ("--clinical", tmp_path / "clinical.csv", *COLUMNS, "--folds", 2, "--draws", 1, "-o", tmp_path / "out")
    assert "12 patients analysed" in study("survival", stored, *options).text
