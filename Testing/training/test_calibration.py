"""Choosing the thresholds and fitting the grades."""

import numpy as np
import pytest

from lungcancerseg_training import calibration
from lungcancerseg_training.budget import Limits
from lungcancerseg_training.calibration import THRESHOLDS, Outcome, cross_validated, fitted, trials
from lungcancerseg_training.card import calibration_section
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.pipeline.grading import expected_dice, grade


def trial(sureness, swelling=1.0, reference_cm3=5.0):
    """Dice follows the sureness, and is best at a threshold of 0.42. Lower ones give larger contours."""

    def outcome(threshold):
        dice = 2 * sureness - 0.9 - 0.5 * (threshold - 0.42) ** 2
        return Outcome(reference_cm3, dice, swelling * (1.4 - threshold), dice, sureness, 0)

    return {threshold: outcome(threshold) for threshold in THRESHOLDS}


TRIALS = [trial(sureness) for sureness in np.linspace(0.7, 0.92, 20)]


def test_the_threshold_covers_as_much_as_it_can_without_costing_dice_or_swelling_either_size():
    assert fitted(TRIALS).threshold == 0.36
    assert fitted([*TRIALS, trial(0.8, swelling=1.08, reference_cm3=50)]).threshold == 0.39


def test_the_grades_follow_the_dice():
    grading = fitted(TRIALS).grading
    expected = [expected_dice(grading, sureness) for sureness in (0.72, 0.85, 0.91)]
    assert expected == pytest.approx([0.54, 0.8, 0.92], abs=0.04)
    assert [grade(grading, dice) for dice in expected] == ["poor", "fair", "good"]


def test_there_are_no_grades_without_poor_contours_to_learn_from():
    assert fitted(TRIALS[10:]).grading is None


def test_a_scan_has_no_say_in_its_own_threshold():
    *others, (_, own) = cross_validated([*TRIALS, trial(0.8, swelling=1.08, reference_cm3=50)])
    assert (own.threshold, {each.threshold for _, each in others}) == (0.36, {0.39})
    assert "| Search | poor |" in calibration_section(TRIALS, TRIALS)[-1]


def test_a_chests_tumour_is_tried_at_each_threshold_once(chests, prepared, default_segmenter, monkeypatch, tmp_path):
    model, scans = default_segmenter.model, prepared(chests)[:1]
    monkeypatch.setattr(calibration, "THRESHOLDS", (0.24, 0.6))
    backend = LoadedModel(model, "cpu").backend
    tried = trials(model, backend, scans, tmp_path, Limits())
    for (outcomes,) in tried:
        assert outcomes[0.24].volume_ratio > outcomes[0.6].volume_ratio
        assert outcomes[0.6].dice > 0.7
    assert trials(model, backend, scans, tmp_path, Limits(budget_s=0)) == tried
