import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from lungcancerseg_study.evaluation.groups import SIZES, datasets_by_name, size_of
from lungcancerseg_study.evaluation.statistics import summarise, volume_agreement
from lungcancerseg_study.radiologist import chosen_rank
from lungcancerseg_study.radiomics.agreement import band_counts, dice_ranges, icc
from lungcancerseg_study.survival.models import scores
from lungcancerseg_study.survival.report import p_values
from LungCancerSegLib.cohort.scoring import CaseScore

# Six targets and four judges, from Shrout and Fleiss (1979), who give ICC(2,1) = 0.29.
JUDGES = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)


def scored(candidate_dice):
    return CaseScore(1.0, None, None, tuple(candidate_dice), 0)


def test_icc_matches_the_published_example():
    assert icc(JUDGES[..., None]) == pytest.approx([0.29], abs=0.001)


def test_icc_is_of_absolute_agreement_and_undefined_for_a_constant():
    values = np.arange(10.0)
    ratings = np.stack([np.c_[values, values], np.c_[values, values + 10], np.full((10, 2), 0.1)], axis=2)
    same, shifted, constant = icc(ratings)
    assert same == pytest.approx(1)
    assert shifted < 0.2
    assert np.isnan(constant)


def test_a_case_that_lacks_a_feature_is_left_out_for_that_feature_alone():
    ratings = np.repeat(np.vstack([JUDGES, [50, 50, 50, 50]])[..., None], 2, axis=2)
    ratings[-1, 2, 0] = np.nan
    assert icc(ratings) == pytest.approx([0.29, 0.98], abs=0.01)


@pytest.mark.parametrize("cases", [0, 1, 2])
def test_icc_is_undefined_for_too_few_cases(cases):
    assert np.isnan(icc(JUDGES[:cases, :, None])).all()


def test_edges_belong_to_the_band_or_range_above_them():
    assert band_counts(np.array([-0.2, 0.49, 0.5, 0.75, 0.9, 1, np.nan])).tolist() == [2, 1, 1, 2]
    ranges = dice_ranges(np.array([0.29, 0.3, 0.5, 0.7, 0.8, 0.9, 1]))
    assert [np.flatnonzero(cases).tolist() for cases in ranges.values()] == [[1], [2], [3], [4], [5, 6]]
    assert [SIZES.index(size_of(volume)) for volume in (14.9, 15, 60, 60.1)] == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("dice", "best", "chosen"), [([], None, None), ([0, 0], None, None), ([0, 0.29], 2, None), ([0.1, 0.3, 0], 2, 2)]
)
def test_the_radiologist_takes_the_best_candidate_and_drops_poor_cases(dice, best, chosen):
    assert (scored(dice).true_rank, chosen_rank(scored(dice))) == (best, chosen)


def test_bootstrap_intervals_match_scipys_and_undefined_values_are_counted():
    values = np.random.default_rng(3).exponential(size=200)
    summary = summarise([*values, None])
    assert (summary.cases, summary.undefined) == (201, 1)
    assert (summary.mean, summary.sd) == pytest.approx((values.mean(), values.std(ddof=1)))
    for statistic, name in ((np.mean, "mean"), (np.median, "median")):
        expected = stats.bootstrap([values], statistic, method="percentile", random_state=0).confidence_interval
        ours = getattr(summary, f"{name}_low"), getattr(summary, f"{name}_high")
        assert ours == pytest.approx(tuple(expected), abs=0.02)


def test_volume_agreement_is_of_automatic_against_manual():
    manual = np.array([10.0, 20, 30, 40])
    agreement = volume_agreement(2 * manual + 5, manual)
    assert (agreement.slope, agreement.intercept_cm3, agreement.pearson) == pytest.approx((2, 5, 1))
    assert (agreement.bias_cm3, agreement.upper_limit_cm3) == pytest.approx((30, 55.3), abs=0.01)
    assert agreement.mean_ratio == pytest.approx(2.2604, abs=1e-4)
    assert agreement.paired_t_p == pytest.approx(stats.ttest_rel(2 * manual + 5, manual).pvalue)


def test_volumes_that_are_all_missed_have_no_correlation():
    agreement = volume_agreement(np.zeros(3), np.array([1.0, 2, 3]))
    assert np.isnan([agreement.pearson, agreement.pearson_p]).all()


def test_the_correction_for_ten_overlapping_folds_widens_the_error_by_the_root_of_19_ninths():
    first, second = np.random.default_rng(0).normal([[0.8], [0.7]], 0.05, (2, 10))
    plain = stats.ttest_rel(first, second)
    corrected = 2 * stats.t.sf(plain.statistic / np.sqrt(19 / 9), 9)
    assert p_values(first, second) == pytest.approx((plain.pvalue, corrected))
    assert p_values(first, first) == (1, 1)


def test_scores_match_scikit_learns_with_ties():
    generator = np.random.default_rng(0)
    alive = generator.random(50) < 0.3
    margins = np.round(generator.normal(alive - 0.5))
    assert list(scores(alive, margins).values()) == pytest.approx(
        [
            metrics.accuracy_score(alive, margins > 0),
            metrics.balanced_accuracy_score(alive, margins > 0),
            metrics.roc_auc_score(alive, margins),
        ]
    )


def test_datasets_come_from_names_unless_every_name_differs():
    assert datasets_by_name(["LUNG1-009", "R01-001", "7"])[0] == {
        "lung1_009": "LUNG1",
        "r01_001": "R01",
        "7": "other",
    }
    assert set(datasets_by_name([f"{letter}1" for letter in "abcdefghijk"])[0].values()) == {"other"}
