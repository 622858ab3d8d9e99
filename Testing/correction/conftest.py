"""Correctors whose answers are known, or as unhelpful as can be."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy import ndimage

from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

CONTOUR, WIDE_WINDOW = 0, 1
HALFWAY_FROM_LUNG_TO_TISSUE = -0.13


def _noise(batch):
    seed = int(np.abs(batch[0, :, ::7, ::7, ::7]).sum())
    return 9 * ndimage.zoom(np.random.default_rng(seed).normal(size=(1, 1, 8, 12, 12)), (1, 1, 4, 4, 4), order=0)


ANSWERS = {
    "everything": lambda batch: np.full_like(batch[:, :1], np.inf),
    "nothing": lambda batch: np.full_like(batch[:, :1], -np.inf),
    "the opposite": lambda batch: -9 * batch[:, CONTOUR, None],
    "no change": lambda batch: 4 * batch[:, CONTOUR, None],
    "noise": _noise,
    "soft tissue": lambda batch: 8 * (batch[:, WIDE_WINDOW, None] - HALFWAY_FROM_LUNG_TO_TISSUE),
}


class Answering:
    description, is_gpu = "CPU (scripted)", False

    def __init__(self, answer):
        self.answer = answer

    def load(self, model, name):
        return lambda batch: self.answer(batch).astype(np.float32)


@pytest.fixture(scope="session")
def answering():
    """Call with a key of ANSWERS for a segmenter whose corrector always answers so."""
    model = load_model()
    once = msgspec.structs.replace(model.manifest.members["corrector"], mirror_axes=())
    members = model.manifest.members | {"corrector": once}
    model = replace(model, manifest=msgspec.structs.replace(model.manifest, members=members))
    return lambda answer: Segmenter(model, Answering(ANSWERS[answer]))
