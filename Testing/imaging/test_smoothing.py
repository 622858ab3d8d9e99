import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from shapes import triples

from LungCancerSegLib.imaging.smoothing import along_axes, blurred, tent_weights


@given(triples(st.integers(1, 9)), triples(st.integers(1, 12)))
def test_zooming_in_or_out_is_trilinear_and_repeats_the_edge(shape, new_shape):
    array = np.random.default_rng(0).normal(size=shape)
    positions = [np.linspace(-1.3, size + 0.4, count) for size, count in zip(shape, new_shape, strict=True)]
    expected = ndimage.map_coordinates(array, np.meshgrid(*positions, indexing="ij"), order=1, mode="nearest")
    assert along_axes(array, list(map(tent_weights, positions, shape))) == pytest.approx(expected, abs=1e-5)


def test_blurring_spreads_a_voxel_as_far_as_each_axis_asks():
    dot = np.zeros((9, 9, 11), bool)
    dot[4, 4, 5] = True
    spread = blurred(dot, (1, 2, 3))
    assert spread.sum() == pytest.approx(1)
    assert np.array_equal(np.ptp(np.argwhere(spread), axis=0), (0, 2, 4))
