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
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import SecondLook
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter


def with_settings(section, **changes):
    model = load_model()
    changed = msgspec.structs.replace(getattr(model.manifest, section), **changes)
    return replace(model, manifest=msgspec.structs.replace(model.manifest, **{section: changed}))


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
    look = SecondLook(threshold=0.003, places=2, min_confidence=0.6) if second_look else None
    model = with_settings("recipe", second_look=look, verifier=None)
    result = Segmenter(model, Scripted(finder, outliners)).segment(cut_out(phantom[0], size_mm=(50, 50, 50)))
    assert len(result.candidates) == count
    assert any("faint finding" in str(warning) for warning in result.warnings) == (count and finder < 0.5)


def test_a_clear_speck_does_not_stop_the_second_look_at_a_faint_tumour():
    class ByDensity(Scripted):
        def load(self, model, name):
            run = super().load(model, name)
            return lambda batch: np.where(batch[:, 1:2] > 0.9, np.float32(9), run(batch))

    grid = Grid.axial((40, 60, 60), (2, 2, 2))
    speck, tumour = ball(grid, (20, 20, 40), 4), ball(grid, (80, 80, 40), 12)
    ct = Volume(np.select([speck.array, tumour.array], [400, 100], -850).astype(np.int16), grid)
    largest, _ = Segmenter(with_settings("recipe", verifier=None), ByDensity(0.05, 0.95)).segment(ct).candidates
    assert largest.measurements.centre_lps_mm == pytest.approx((80, 80, 40), abs=0.5)


@pytest.mark.slow
@given(triples(st.floats(-40, 40)), st.floats(-0.4, 0.4))
def test_on_a_turned_or_tilted_scan_a_contour_is_followed_and_never_extruded(degrees, shear):
    grid = Grid.axial((40, 60, 60), (2, 1.5, 1.5))
    grid.affine[1, 0] = 2 * shear
    grid.affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ grid.affine[:3, :3]
    grid.affine[:3, 3] -= grid.corners_lps_mm.mean(axis=0)
    tumour, model = ball(grid, (0, 0, 0), 22), with_settings("click", box_mm=32)
    ct = Volume(np.where(tumour.array, 190, -850).astype(np.int16), grid)
    (candidate,) = Segmenter(model, Scripted(0.9, 0.9)).segment_at(ct, (0, 0, 0)).candidates
    assert dice(candidate.mask, tumour) > 0.97


@pytest.mark.parametrize("outliners", [{"refiner": 3, "slicewise": 1}, {"refiner": 3, "finder": 1}])
def test_members_are_averaged_by_weight_whether_or_not_they_share_a_grid(outliners, phantom):
    model = with_settings("click", outliners=outliners)
    result = Segmenter(model, Scripted(0.5, 0.9)).segment_at(cut_out(phantom[0]), TUMOUR_CENTRE_LPS_MM)
    assert result.candidates[0].percent.array.max() == (80 if "finder" in outliners else 90)


def test_a_finding_beyond_the_side_of_a_turned_scan_is_not_outlined():
    class SeesACorner(Scripted):
        def load(self, model, name):
            def corner(batch):
                logits = np.full_like(batch[:, :1], -20)
                logits[..., 4:7, 4:7] = 20
                return logits

            return corner if name == "finder" else super().load(model, name)

    grid = Grid.axial((10, 100, 100), (2, 2, 2))
    grid.affine[:3, :3] = Rotation.from_euler("z", 44, degrees=True).as_matrix() @ grid.affine[:3, :3]
    hu = np.full(grid.shape, -850, np.int16)
    hu[:, 40:60, 40:60] = 40
    assert Segmenter(load_model(), SeesACorner(0.9, 0.9)).segment(Volume(hu, grid)).findings == ()


class Counting(Scripted):
    """Its finder sees only what is denser than 150 HU. `batches` has the shapes that each network was given."""

    def __init__(self):
        super().__init__(0.9, 0.9)
        self.batches = {"finder": [], "refiner": [], "slicewise": []}

    def load(self, model, name):
        def run(batch):
            self.batches[name].append(batch.shape)
            least = 0.55 if name == "finder" else -0.9
            return np.where(batch[:, 1:2] > least, 3, -20).astype("f")

        return run


def segment_balls(*balls):
    """Each ball is (centre, radius in mm, HU), and covers the ones before it."""
    grid = Grid.axial((100, 100, 100), (2, 2, 2), (-99, -99, -99))
    hu = np.full(grid.shape, -850, np.int16)
    for centre, radius_mm, value in balls:
        hu[ball(grid, centre, radius_mm).array] = value
    model, backend = with_settings("recipe", verifier=None), Counting()
    model = replace(model, manifest=msgspec.structs.replace(model.manifest, most_box_voxels=48 * 96 * 96))
    return Segmenter(model, backend).segment(Volume(hu, grid)), backend.batches, grid


@pytest.mark.parametrize("radius_mm", [20, 45, 70])
def test_a_lesion_of_any_size_is_outlined_in_one_box_of_bounded_size(radius_mm):
    result, batches, grid = segment_balls(((0, 0, 0), radius_mm, 600))
    (shape,) = batches["refiner"]
    assert np.prod(shape[2:]) <= 48 * 96 * 96
    assert dice(result.candidates[0].mask, ball(grid, (0, 0, 0), radius_mm)) > 0.93


def test_a_lesion_that_outgrows_its_finding_is_followed_to_its_end():
    result, _, grid = segment_balls(((0, 0, 0), 60, 100), ((30, 0, 0), 8, 600))
    (candidate,) = result.candidates
    assert dice(candidate.mask, ball(grid, (0, 0, 0), 60)) > 0.93
    assert "cut_off" not in [doubt.kind for doubt in candidate.doubts]


def test_a_nodule_beside_a_large_lesion_gets_a_fine_box_of_its_own():
    nodule = ((70, 0, 0), 4, 600)
    both, batches, _ = segment_balls(((0, 0, 0), 55, 600), nodule)
    alone, _, _ = segment_balls(nodule)
    assert len(batches["refiner"]) == 2
    assert dice(both.candidates[1].mask, alone.candidates[0].mask) == 1


def test_a_finding_inside_an_outlined_lesion_is_not_outlined_again():
    result, batches, _ = segment_balls(((0, 0, 0), 55, 100), ((0, 0, 0), 40, 600), ((48, 0, 0), 4, 600))
    assert (len(result.candidates), len(batches["refiner"])) == (1, 1)


def test_the_light_member_sees_only_the_slices_that_may_hold_the_lesion():
    _, batches, _ = segment_balls(((0, 0, 0), 4, 600))
    assert (batches["refiner"][0][2], sum(shape[0] for shape in batches["slicewise"])) == (32, 8)
