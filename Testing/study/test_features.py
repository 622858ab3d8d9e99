import shutil

import numpy as np
import pytest
from shapes import ball, save

from lungcancerseg_study.radiomics import extraction
from lungcancerseg_study.radiomics.agreement import agreements, band_rows
from lungcancerseg_study.radiomics.families import feature_families
from LungCancerSegLib.imaging.grid import Grid


@pytest.fixture
def features(study, cohort):
    def run(*options):
        return study("features", cohort / "images", "--reference", cohort / "labels", "-o", cohort / "out", *options)

    return run


@pytest.mark.slow
def test_both_contours_get_features_and_dropped_cases_only_the_manual_ones(cohort, features, weights_folder, rows):
    result = features("--predictions", cohort / "masks", "--weights", weights_folder, "--cut", 32, 32, 16)
    assert result.status == 0
    manual, automatic = (rows(cohort / "out" / f"{name}.csv") for name in ("manual", "automatic"))
    assert (len(manual), len(automatic), len(manual[0])) == (5, 4, 1 + 102 + 32)
    assert float(manual[3]["morph_volume"]) == pytest.approx(4 / 3 * np.pi * 8**3, rel=0.06)
    assert float(automatic[3]["stat_mean"]) < float(manual[3]["stat_mean"]) - 30
    assert rows(cohort / "out" / "cases.csv", case="P5")[0]["reason"] == "No candidate reaches Dice 0.3."
    iccs = {row["feature"]: row["unknown, Dice any"] for row in rows(cohort / "out" / "icc.csv")}
    assert float(iccs["morph_volume"]) == pytest.approx(1)
    assert float(iccs["stat_min"]) < 0.5
    bands = rows(cohort / "out" / "icc_bands.csv", dice_range="any")
    assert {row["set"]: row["features"] for row in bands} == {"hand-crafted": "102", "deep": "32", "hybrid": "134"}
    assert "not known whether the model trained" in (cohort / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_rerun_extracts_only_changed_contours_and_leaves_no_stale_table(cohort, features, monkeypatch):
    calls = []

    def counted(ct, mask, settings):
        calls.append(settings.bin_width_hu)
        return {"morph_volume": float(mask.array.sum())}

    monkeypatch.setattr(extraction, "handcrafted_features", counted)
    features("--no-deep", "--predictions", cohort / "masks")
    shutil.copy(cohort / "masks" / "P3.nrrd", cohort / "masks" / "P2.nrrd")
    features("--no-deep", "--predictions", cohort / "masks")
    assert len(calls) == 9 + 1
    features("--no-deep", "--bin-width", 50)
    assert calls[10:] == [50] * 5
    assert not (cohort / "out" / "automatic.csv").exists()


@pytest.mark.slow
def test_every_case_is_accounted_for(cohort, features, rows):
    grid = Grid.axial((5, 9, 9), (3, 1, 1), (500, 0, 0))
    save(ball(grid, (504, 4, 6), 4), cohort / "labels" / "P2.nii")
    save(ball(grid, (0, 0, 0), 1), cohort / "labels" / "P3.nii")
    (cohort / "images" / "P4.nii").unlink()
    (cohort / "labels" / "P5.nii").unlink()
    assert features("--no-deep").status == 1
    assert [(row["status"], row["reason"][:27]) for row in rows(cohort / "out" / "cases.csv")] == [
        ("ok", ""),
        ("failed", "'Label 1' cannot be read: i"),
        ("skipped", "The reference is empty."),
        ("skipped", "No CT."),
        ("skipped", "No reference."),
    ]


@pytest.mark.slow
def test_warnings_from_reading_a_prediction_are_kept_on_a_rerun_too(cohort, features, a_tumour, rows, monkeypatch):
    monkeypatch.setattr(extraction, "handcrafted_features", lambda ct, mask, settings: {"morph_volume": 1.0})
    grid = a_tumour()[0].grid
    wider = grid.crop((slice(0, 14), slice(0, 44), slice(0, 60)))
    save(ball(wider, (24, 0, 0), 5), cohort / "masks" / "P5.nrrd")
    for _ in range(2):
        features("--no-deep", "--predictions", cohort / "masks")
        assert "reaches outside the CT" in rows(cohort / "out" / "cases.csv", case="P5")[0]["warnings"]


@pytest.mark.parametrize("options", [("--cut", 9999, 9999, 9999), ("--bin-width", "nan"), ("--hu-range", 400, -500)])
def test_impossible_settings_are_refused_before_any_work(cohort, features, options):
    result = features("--no-deep", *options)
    assert (result.status, options[0] in result.text, (cohort / "out").exists()) == (2, True, False)


def test_each_family_has_its_own_agreement_in_each_range_of_dice():
    same, reversed_when_poor = np.c_[np.arange(8.0), np.arange(8.0)], np.c_[np.arange(8.0), [3, 2, 1, 0, 4, 5, 6, 7]]
    ratings = np.stack([same, reversed_when_poor, reversed_when_poor], axis=-1)
    results = agreements(ratings, np.repeat([0.6, 0.95], 4), ["held out"] * 8)
    table = band_rows(results, "family", feature_families(["morph_volume", "cm_contrast", "cm_energy"]))
    assert {(r["dice_range"], r["family"]): (r["features"], r["median_icc"]) for r in table if r["cases"] == 4} == {
        ("[0.5, 0.7)", "shape"): (1, pytest.approx(1)),
        ("[0.5, 0.7)", "GLCM"): (2, pytest.approx(-2)),
        ("[0.9, 1]", "shape"): (1, pytest.approx(1)),
        ("[0.9, 1]", "GLCM"): (2, pytest.approx(1)),
    }


def test_the_headline_agreement_leaves_out_training_patients():
    values = np.arange(8.0)
    ratings = np.c_[values, [3, 2, 1, 0, 4, 5, 6, 7]][..., None]
    results = agreements(ratings, np.full(8, 0.85), ["held out"] * 4 + ["trained on"] * 4)
    overall = [(one.split, one.cases, one.values[0]) for one in results if one.dice_range == "any"]
    assert overall == [("held out", 4, pytest.approx(-2)), ("trained on", 4, pytest.approx(1))]
