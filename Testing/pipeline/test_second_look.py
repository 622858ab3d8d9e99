from dataclasses import replace

import msgspec
import numpy as np
import pytest
from shapes import cut_out

from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter


class Scripted:
    """Its networks give soft tissue these probabilities, and everything else none."""

    description = "CPU (scripted)"

    def __init__(self, finder, outliners):
        self.finder, self.outliners = finder, outliners

    def load(self, model, name):
        probability = self.finder if name == "finder" else self.outliners
        return lambda batch: np.where(batch[:, 1:2] > -0.5, np.log(probability / (1 - probability)), -20).astype("f")


@pytest.mark.parametrize(
    ("finder", "outliners", "second_look", "count"),
    [
        (0.9, 0.55, True, 1),
        (0.05, 0.95, True, 1),
        (0.05, 0.95, False, 0),
        (0.05, 0.55, True, 0),
        (0.001, 0.95, True, 0),
    ],
)
def test_a_faint_finding_counts_only_if_the_outliners_are_sure(finder, outliners, second_look, count, phantom):
    model = load_model()
    recipe = model.manifest.recipe if second_look else msgspec.structs.replace(model.manifest.recipe, second_look=None)
    model = replace(model, manifest=msgspec.structs.replace(model.manifest, recipe=recipe))
    result = Segmenter(model, Scripted(finder, outliners)).segment(cut_out(phantom[0], size_mm=(50, 50, 50)))
    assert len(result.candidates) == count
    assert any("faint finding" in warning for warning in result.warnings) == (count and finder < 0.5)
