import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LungCancerSegLib.files.dicom.rtstruct.polygons import fill, trace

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
    assert sum(map(signed_area, outlines)) == mask.sum()
    assert all(len(outline) >= 4 and (outline[0] != outline[-1]).any() for outline in outlines)


@pytest.mark.slow
@settings(max_examples=150)
@given(mask=masks)
def test_keyholes_keep_their_holes_for_a_reader_that_adds_outlines_up(mask):
    filled = [fill([outline], mask.shape) for outline in trace(mask, keyholes=True)]
    assert np.array_equal(np.sum(filled, axis=0), mask)


@given(points=st.lists(st.tuples(*[st.integers(-40, 160)] * 2), min_size=3, max_size=9))
def test_filling_agrees_with_the_winding_of_each_pixel_centre(points):
    polygon = np.array(points) / 10 + (0.0137, 0.0291)
    centres = np.indices((9, 12)).transpose(1, 2, 0)
    rays = (polygon - centres[:, :, None]) @ (1, 1j)
    turns = np.angle(np.roll(rays, -1, axis=-1) / rays).sum(axis=-1) / (2 * np.pi)
    assert np.array_equal(fill([polygon], (9, 12)), np.rint(turns) % 2 == 1)
