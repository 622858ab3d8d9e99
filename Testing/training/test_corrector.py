"""The simulated corrections that the corrector is trained on."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from lungcancerseg_training.data.prepared import TUMOUR
from lungcancerseg_training.engine import Batch
from lungcancerseg_training.methods.corrector.episode import Episode
from lungcancerseg_training.methods.corrector.lesions import CERTAIN, TrainingLesion
from lungcancerseg_training.methods.corrector.prompting import _squared_depths
from lungcancerseg_training.methods.corrector.task import correction_loss
from lungcancerseg_training.methods.default_design import CORRECTOR, default_design
from lungcancerseg_training.methods.patches import PatchSource
from LungCancerSegLib.networks.architectures import build_network
from LungCancerSegLib.networks.guidance import PlaneMark
from LungCancerSegLib.networks.inputs import guidance_channels, network_input

MEMBER = default_design(width=0.1).members[CORRECTOR]
seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def lesion(crops, prepared, cpu):
    scan = prepared(crops)[0]
    source, tumour = PatchSource(scan, cpu, resident=False), scan.mask(TUMOUR)
    return TrainingLesion(source, source.tumour_mm, [tumour.with_array(tumour.array * np.uint8(CERTAIN))])


@given(seeds)
def test_the_depth_of_an_error_is_its_euclidean_distance(seed):
    masks = ndimage.uniform_filter(np.random.default_rng(seed).normal(size=(2, 9, 14, 11)), (1, 5, 7, 7)) > -0.03
    aspect = np.array([1.5, 1, 1])
    exact = [ndimage.distance_transform_edt(np.pad(mask, 1), aspect)[1:-1, 1:-1, 1:-1] for mask in masks]
    assert _squared_depths(masks, aspect) == pytest.approx(4 * np.square(exact))


@pytest.mark.slow
@settings(max_examples=25)
@given(seeds)
def test_each_prompt_points_at_an_error_so_a_perfect_corrector_gains_by_it(lesion, cpu, seed):
    rng = np.random.default_rng(seed)
    episode = Episode(lesion, MEMBER, cpu, rng)
    truth = episode.tumour > 0.5
    if episode.is_over:
        return
    wrong_before = np.count_nonzero(episode.contour != truth)
    episode.prompt(rng)
    mark = episode.marks[-1]
    assert np.isfinite(network_input(MEMBER, episode.hu, guidance_channels(episode.guidance))).all()
    if not isinstance(mark, PlaneMark):
        columns_from_error = np.sqrt(episode.guidance.squared_distance(mark)[episode.contour != truth].min())
        assert (columns_from_error - 2) * episode.spacing_mm[2] <= 3
    episode.follow(truth)
    assert np.count_nonzero(episode.contour != truth) <= wrong_before + 1


def test_an_untrained_corrector_changes_nothing():
    channels = torch.randn(1, len(MEMBER.channels), 8, 8, 8)
    assert torch.equal(build_network(MEMBER).eval()(channels) > 0, channels[:, :1] > 0)


def test_the_loss_leaves_out_what_is_not_known():
    tumour, known = torch.zeros(2, 1, 1, 4, 4, 4)
    tumour[..., :2], known[..., 1:, :, :] = 1, 1
    right, batch = 40 * tumour - 20, Batch(tumour, tumour, known)
    assert correction_loss(torch.where(known > 0, right, -right), batch) == pytest.approx(0, abs=1e-6)
    assert correction_loss(-right, batch) > 1
