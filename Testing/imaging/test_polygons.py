import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import STORAGE_ORDERS, ball, stored_as

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.polygons import fill, outlines_on, trace
from LungCancerSegLib.outputs.pictures import plane_through

masks = st.builds(
    lambda shape, density, seed: np.random.default_rng(seed).random(shape) < density,
    st.tuples(st.integers(1, 14), st.integers(1, 14)),
    st.sampled_from([0.3, 0.6, 0.8, 0.9]),
    st.integers(0, 10**6),
).filter(np.any)


def signed_area(outline):
    rows, columns = outline.T
    return (columns @ np.roll(rows, -1) - rows @ np.roll(columns, -1)) / 2


@pytest.mark.slow
@settings(max_examples=150)
@given(mask=masks, keyholes=st.booleans())
def test_outlines_enclose_exactly_the_mask(mask, keyholes):
    outlines = trace(mask, keyholes)
    assert np.array_equal(fill(outlines, mask.shape), mask)
    for nudge in ((0.04, 0.04), (-0.04, 0.04), (0.04, -0.04), (-0.04, -0.04)):
        assert np.array_equal(fill([outline + nudge for outline in outlines], mask.shape), mask)
    assert sum(map(signed_area, outlines)) == pytest.approx(mask.sum(), rel=1e-3)
    assert all(len(outline) >= 4 and (outline[0] != outline[-1]).any() for outline in outlines)


@pytest.mark.slow
@settings(max_examples=150)
@given(mask=masks)
def test_keyholes_keep_their_holes_for_a_reader_that_adds_outlines_up(mask):
    filled = [fill([outline], mask.shape) for outline in trace(mask, keyholes=True)]
    assert np.array_equal(np.sum(filled, axis=0), mask)


@given(radius=st.floats(5, 30), centre=st.tuples(*[st.floats(32, 33)] * 2))
def test_a_disc_of_pixels_gets_a_round_outline(radius, centre):
    (outline,) = trace(np.hypot(*(np.indices((66, 66)).T - centre).T) < radius)
    length = np.linalg.norm(outline - np.roll(outline, 1, axis=0), axis=1).sum()
    assert length == pytest.approx(2 * np.sqrt(np.pi * signed_area(outline)), rel=0.02)  # steps are 27 % longer
    assert np.abs(np.linalg.norm(outline - centre, axis=1) - radius).max() < 0.6


@pytest.mark.parametrize("view", ["axial", "coronal", "sagittal"])
@pytest.mark.parametrize("storage", STORAGE_ORDERS[::13])
def test_a_picture_outlines_the_voxels_that_its_plane_cuts(view, storage):
    centre = np.array([14.0, 16.8, 18.0])
    mask = ball(Grid.axial((14, 44, 40), (3, 0.8, 0.7)), centre, 11).trimmed()
    plane = plane_through(centre + 3 * (np.arange(3) != {"axial": 2, "coronal": 1, "sagittal": 0}[view]), view, 50, 200)
    (outline,) = outlines_on(stored_as(mask, *storage), plane)
    points = plane.to_lps(np.pad(outline, ((0, 0), (1, 0))))
    assert np.abs(np.linalg.norm(points - centre, axis=1) - 11).max() < 1.2
    assert outlines_on(mask, plane_through(centre + 14, view, 50, 200)) == []


@given(points=st.lists(st.tuples(*[st.integers(-40, 160)] * 2), min_size=3, max_size=9))
def test_filling_agrees_with_the_winding_of_each_pixel_centre(points):
    polygon = np.array(points) / 10 + (0.0137, 0.0291)
    centres = np.indices((9, 12)).transpose(1, 2, 0)
    rays = (polygon - centres[:, :, None]) @ (1, 1j)
    turns = np.angle(np.roll(rays, -1, axis=-1) / rays).sum(axis=-1) / (2 * np.pi)
    assert np.array_equal(fill([polygon], (9, 12)), np.rint(turns) % 2 == 1)
