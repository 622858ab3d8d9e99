from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import expit

from lungcancerseg_training.budget import Limits
from lungcancerseg_training.methods import verifier
from lungcancerseg_training.methods.pasting import Transplant, transplanted, with_rim_ignored
from lungcancerseg_training.methods.patches import HU, IS_IGNORED, IS_TUMOUR, patch_sources
from lungcancerseg_training.methods.verifier import (
    EVIDENCE,
    Examples,
    MinedCandidate,
    MinedScan,
    fitted_verifier,
    reliability_section,
)
from LungCancerSegLib.pipeline.ranking import chance

NOTHING = dict.fromkeys(EVIDENCE, 0.0)


def searches(count, lesions_a_scan, false_a_scan):
    """A lesion's size is normal about 1, and a false alarm's about -1, so their likelihood ratio is exp(2 size)."""
    rng = np.random.default_rng(0)

    def some(truth, mean, number):
        return [MinedCandidate(truth, NOTHING | {"size": rng.normal(mean)}) for _ in range(number)]

    return [
        MinedScan(f"p{index}", True, some("tumour", 1, lesions_a_scan) + some("false", -1, false_a_scan))
        for index in range(count)
    ]


@pytest.mark.parametrize("size", [-1, 0, 1.5])
def test_the_chance_is_that_in_a_whole_scan_however_many_lesions_were_mined(size):
    fitted = fitted_verifier(Examples(searches(600, lesions_a_scan=5, false_a_scan=3)))
    assert chance(fitted, NOTHING | {"size": size}) == pytest.approx(expit(2 * size + np.log(0.9 / 3)), abs=0.03)


@pytest.mark.parametrize("scans", [[], searches(3, 1, 1), searches(30, 1, 0)])
def test_too_few_examples_give_no_verifier(scans):
    assert fitted_verifier(Examples(scans)) is None


def test_the_card_counts_what_each_confidence_would_list():
    assert "| 0.00 | 40 of 40 | 0 of 0 | 2.00 |" in reliability_section(Examples(searches(40, 1, 2)))[-1]


@pytest.mark.slow
@pytest.mark.parametrize(("fewest", "with_tumours"), [(1, {"chest1"}), (2, {"chest0", "chest1"})])
def test_training_chests_give_their_tumours_only_if_too_few_are_held_out(
    fewest, with_tumours, chests, prepared, default_segmenter, cpu, tmp_path, monkeypatch
):
    monkeypatch.setattr(verifier, "_FEWEST_HELD_OUT_TUMOURS", fewest)
    monkeypatch.setattr(verifier, "_MOST_POSES", 1)
    monkeypatch.setattr(
        verifier, "_candidates", lambda *_: [MinedCandidate(each, NOTHING) for each in ("tumour", "false")]
    )
    training, held_out, _ = patch_sources(prepared(chests), cpu)
    job = SimpleNamespace(compute=cpu, seed=0, folder=tmp_path)
    examples = Examples(verifier.mined(default_segmenter.model, [training], [held_out], job, Limits()))
    assert set(examples.patients[examples.is_lesion]) == with_tumours
    assert set(examples.patients[~examples.is_lesion]) == {"chest0", "chest1"}


def test_a_moved_nodule_keeps_its_contrast_and_brings_nothing_else():
    cube, host = torch.zeros(2, 4, 1, 12, 12)
    cube[HU], host[HU] = -900, -820
    cube[-1] = host[-1] = 1
    cube[HU, 0, 3:9, 3:9], cube[IS_TUMOUR, 0, 3:9, 3:9], cube[HU, 0, 0] = -700, 1, 300
    host[HU, 0, 8] = 40
    joined = transplanted(with_rim_ignored(cube), Transplant(own_lung_hu=-900, host_lung_hu=-820), host)
    assert joined[HU, 0, 5, 5] == pytest.approx(-700 + 80 * 7 / 9)
    assert torch.equal(joined[HU][cube[IS_TUMOUR] == 0], host[HU][cube[IS_TUMOUR] == 0])
    assert (joined[HU, 0, 8] == 40).all()
    assert (joined[IS_TUMOUR] * (1 - joined[IS_IGNORED])).nonzero()[:, 1:].unique().tolist() == [4, 5, 6, 7]
