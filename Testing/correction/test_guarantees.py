"""What holds after any prompts, on any grid, whatever the network answers. The checks use no code of the library's."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from shapes import STORAGE_ORDERS, ball, stored_as, voxel_centres

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Split, Stroke

pytestmark = pytest.mark.slow

answers = st.sampled_from(["everything", "nothing", "the opposite", "noise"])
seeds = st.integers(0, 2**32)
TOUCHING = np.ones((3, 3, 3), bool)


def a_scan(rng):
    """Straight, or turned and sheared, in any storage order; and a contour of one to three balls."""
    grid = Grid.axial((18, 26, 28), (rng.uniform(1.5, 4), *rng.uniform(1, 2, 2)), rng.uniform(-300, 300, 3))
    if rng.random() < 0.5:
        grid.affine[1, 0] = rng.uniform(-0.4, 0.4) * grid.affine[2, 0]
        grid.affine[:3, :3] = Rotation.from_rotvec(rng.normal(0, 0.6, 3)).as_matrix() @ grid.affine[:3, :3]
    ct = stored_as(Volume(rng.integers(-900, 200, grid.shape, np.int16), grid), *STORAGE_ORDERS[rng.integers(48)])
    balls = [ball(ct.grid, a_point(rng, ct.grid, 0.3), rng.uniform(6, 12)).array for _ in range(rng.integers(1, 4))]
    return ct, ct.with_array(np.any(balls, axis=0))


def a_point(rng, grid, border=0.02):
    return tuple(grid.to_lps(rng.uniform(border, 1 - border, 3) * (np.array(grid.shape) - 1)).tolist())


def whole(volume, grid):
    assert grid.box_of(volume.grid) is not None, "it must lie on the CT's own lattice, in the CT's axis order"
    return resample(volume, grid, "nearest").array


@dataclass
class Wish:
    """A prompt, the voxels that it wants inside and outside, and those whose side rounding may decide."""

    prompt: object
    inside: np.ndarray
    outside: np.ndarray
    unsure: np.ndarray


def a_click(rng, grid):
    click, voxel = Click(a_point(rng, grid, 0.15), bool(rng.integers(2))), np.zeros(grid.shape, bool)
    voxel[*np.rint(grid.to_index(click.point_lps_mm)).astype(int)] = True
    return Wish(click, voxel & click.include, voxel & (not click.include), voxel & False)


def a_stroke(rng, grid):
    stroke = Stroke(tuple(a_point(rng, grid, 0.25) for _ in range(rng.integers(1, 4))), bool(rng.integers(2)))
    points, (surely, perhaps) = grid.to_index(stroke.points_lps_mm), np.zeros((2, *grid.shape), bool)
    line = np.linspace(points, np.roll(points, -1, axis=0), 3000)[:, : max(1, len(points) - 1)].reshape(-1, 3)
    line = line if len(points) > 1 else points
    surely[*np.rint(np.vstack([points, line[np.abs(line - np.rint(line)).max(axis=1) < 0.3]])).astype(int).T] = True
    perhaps[*np.rint(line).astype(int).T] = True
    return Wish(stroke, surely & stroke.include, surely & (not stroke.include), perhaps & ~surely)


def a_drawn_slice(rng, grid):
    """A disc on a slice of any of the three views, or on a tilted plane."""
    axis, centre = rng.integers(3), np.rint(rng.uniform(0.35, 0.65, 3) * grid.shape)
    slopes, radius = rng.uniform(-0.4, 0.4, 2) * rng.integers(2), rng.uniform(2, 5)
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    ring = radius * np.c_[np.cos(angles), np.sin(angles)]
    outline = grid.to_lps(centre + np.insert(ring, axis, ring @ slopes, axis=1))
    offsets = np.moveaxis(np.indices(grid.shape), 0, -1) - centre
    flat = np.delete(offsets, axis, axis=-1)
    height, beyond = np.abs(offsets[..., axis] - flat @ slopes), np.linalg.norm(flat, axis=-1) - radius
    unsure = (height < 0.501) & ((height > 0.499) | (np.abs(beyond) < 0.02))
    plane = (height < 0.5) & ~unsure
    return Wish(DrawnSlice(tuple(map(tuple, outline))), plane & (beyond < 0), plane & (beyond > 0), unsure)


def a_box(rng, grid):
    edges = Rotation.from_rotvec(rng.normal(0, 1, 3)).as_matrix() * [[rng.uniform(20, 40)], [30], [500]]
    corner = a_point(rng, grid, 0.4) - edges.sum(axis=0) / 2
    outside = (np.abs((voxel_centres(grid) - corner) @ np.linalg.inv(edges) - 0.5) > 0.5).any(axis=-1)
    return Wish(Bounds(tuple(corner), tuple(map(tuple, edges))), outside & False, outside, outside & False)


def a_wish(rng, grid):
    return rng.choice([a_click, a_click, a_click, a_stroke, a_drawn_slice, a_box])(rng, grid)


@settings(max_examples=25)
@given(seeds, answers, st.booleans())
def test_every_prompt_holds_after_every_later_one_and_in_the_probabilities(answering, seed, answer, from_nothing):
    rng, segmenter = np.random.default_rng(seed), answering(answer)
    ct, mask = a_scan(rng)
    mask, earlier = mask.with_array(mask.array & (not from_nothing)), []
    inside, outside, boxed_out = np.zeros((3, *ct.grid.shape), bool)
    for wish in (a_wish(rng, ct.grid) for _ in range(6)):
        if (wish.inside & boxed_out).any():
            with pytest.raises(InputError, match="outside the box"):
                segmenter.correct(ct, mask, wish.prompt, earlier, confirmed=True)
        if ((wish.inside | wish.unsure) & boxed_out).any():
            continue
        correction = segmenter.correct(ct, mask, wish.prompt, earlier, confirmed=True)
        mask, earlier = correction.mask, [*earlier, wish.prompt]
        inside = (inside | wish.inside) & ~wish.outside & ~wish.unsure
        outside = (outside | wish.outside) & ~wish.inside & ~wish.unsure
        boxed_out |= wish.outside & isinstance(wish.prompt, Bounds)
        found, probability = whole(mask, ct.grid), whole(correction.probability, ct.grid)
        assert found[inside].all()
        assert not found[outside].any()
        assert correction.probability.array.dtype == np.float32
        assert np.array_equal(found, probability > 0.5)
        assert (probability[inside] == 1).all()
        assert (probability[outside] == 0).all()
        assert 0 <= probability.min() <= probability.max() <= 1


@given(seeds, answers)
def test_only_what_is_connected_to_the_prompt_changes_and_only_its_way(answering, seed, answer):
    rng = np.random.default_rng(seed)
    ct, mask = a_scan(rng)
    wish = rng.choice([a_click, a_stroke, a_drawn_slice])(rng, ct.grid)
    after = whole(answering(answer).correct(ct, mask, wish.prompt, confirmed=True).mask, ct.grid)
    changes, count = ndimage.label(after != mask.array, TOUCHING)
    reach = np.rint(3 / ct.grid.spacing_mm).clip(min=1).astype(int)
    near = ndimage.maximum_filter(wish.inside | wish.outside | wish.unsure, 2 * reach + 1)
    assert set(changes[near]) >= set(range(1, count + 1))
    if not isinstance(wish.prompt, DrawnSlice):
        assert (after[changes > 0] == wish.prompt.include).all()


@given(seeds, answers)
def test_a_prompt_that_a_hand_edit_has_overruled_is_not_imposed_again(answering, seed, answer):
    """The mask follows none of the earlier prompts. A box that cuts nothing off must leave it as it is."""
    rng = np.random.default_rng(seed)
    ct, mask = a_scan(rng)
    earlier = [a_wish(rng, ct.grid).prompt for _ in range(4)]
    roomy = Bounds((-5000, -5000, -5000), ((9000, 0, 0), (0, 9000, 0), (0, 0, 9000)))
    correction = answering(answer).correct(ct, mask, roomy, earlier)
    assert np.array_equal(whole(correction.mask, ct.grid), mask.array)
    assert np.array_equal(whole(correction.probability, ct.grid) > 0.5, mask.array)
    click = Click(a_point(rng, ct.grid), include=False)
    after = whole(answering("no change").correct(ct, mask, click, earlier, confirmed=True).mask, ct.grid)
    assert np.array_equal(*(array & ~ball(ct.grid, click.point_lps_mm, 9).array for array in (after, mask.array)))


@settings(max_examples=25)
@given(seeds, answers)
def test_a_split_shares_out_the_contour_and_stays_split(answering, seed, answer):
    rng, segmenter = np.random.default_rng(seed), answering(answer)
    ct, _ = a_scan(rng)
    neck, (axis, along, normal) = np.array(a_point(rng, ct.grid, 0.45)), Rotation.random(rng=rng).as_matrix()
    mask = ct.with_array(ball(ct.grid, neck + 8 * axis, 11).array | ball(ct.grid, neck - 5 * axis, 7).array)
    earlier = [Split((tuple(neck - 9 * along), tuple(neck + 0.5 * axis), tuple(neck + 9 * along)), tuple(normal))]
    correction = segmenter.correct(ct, mask, earlier[0])
    kept, gone = whole(correction.mask, ct.grid), whole(correction.split_off, ct.grid)
    height = (voxel_centres(ct.grid) - neck) @ axis
    assert np.array_equal(kept.astype(int) + gone, mask.array)
    assert height[kept].min() > -0.01
    assert height[gone].max() < 0.51
    for wish in (rng.choice([a_click, a_click, a_stroke])(rng, ct.grid) for _ in range(4)):
        gone, kept = (part & ~(wish.inside | wish.unsure) for part in (gone, kept))
        correction = segmenter.correct(ct, correction.mask, wish.prompt, earlier, confirmed=True)
        earlier, found = [*earlier, wish.prompt], whole(correction.mask, ct.grid)
        assert not (found & gone).any()
        assert not whole(correction.probability, ct.grid)[gone].any()
        if not (kept := kept & found).any():
            break


@settings(max_examples=15)
@given(seeds, answers)
def test_a_node_stays_out_of_other_contours(answering, seed, answer):
    rng, segmenter = np.random.default_rng(seed), answering(answer)
    ct, mass = a_scan(rng)
    ct = ct.with_array(np.full_like(ct.array, 40))
    mask, earlier = mass.with_array(mass.array & False), []
    for wish in (rng.choice([a_click, a_drawn_slice])(rng, ct.grid) for _ in range(3)):
        if isinstance(wish.prompt, Click) and (wish.inside & mass.array).any():
            with pytest.raises(InputError, match="another contour"):
                segmenter.correct(ct, mask, wish.prompt, earlier, node=True, avoid=[mass])
            continue
        before = whole(mask, ct.grid)
        mask = segmenter.correct(ct, mask, wish.prompt, earlier, node=True, avoid=[mass], confirmed=True).mask
        earlier.append(wish.prompt)
        assert not (whole(mask, ct.grid) & mass.array & ~(before | wish.inside | wish.unsure)).any()


@settings(max_examples=10)
@given(seeds)
def test_the_order_in_which_the_axes_are_stored_changes_nothing(answering, seed):
    rng, segmenter = np.random.default_rng(seed), answering("soft tissue")
    ct, mask = a_scan(rng)
    other, prompt = stored_as(ct, *STORAGE_ORDERS[rng.integers(48)]), a_wish(rng, ct.grid).prompt
    one, two = (segmenter.correct(scan, mask, prompt, confirmed=True).mask for scan in (ct, other))
    assert other.grid.box_of(two.grid) is not None
    assert np.array_equal(whole(one, ct.grid), resample(two, ct.grid, "nearest").array)
