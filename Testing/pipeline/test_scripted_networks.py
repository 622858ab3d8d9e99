"""The recipe's own logic, with networks whose answers are known."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapes import ball, cut_out, triples

from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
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


@given(triples(st.floats(-40, 40)), st.floats(-0.4, 0.4))
def test_on_a_turned_or_tilted_scan_a_contour_is_followed_and_never_extruded(degrees, shear):
    grid = Grid.axial((40, 60, 60), (2, 1.5, 1.5))
    grid.affine[1, 0] = 2 * shear
    grid.affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ grid.affine[:3, :3]
    grid.affine[:3, 3] -= grid.corners_lps_mm.mean(axis=0)
    tumour, model = ball(grid, (0, 0, 0), 22), load_model()
    click = msgspec.structs.replace(model.manifest.click, box_mm=32)
    model = replace(model, manifest=msgspec.structs.replace(model.manifest, click=click))
    ct = Volume(np.where(tumour.array, 900, -850).astype(np.int16), grid)
    (candidate,) = Segmenter(model, Scripted(0.9, 0.9)).segment_at(ct, (0, 0, 0)).candidates
    assert dice(candidate.mask, tumour) > 0.97
