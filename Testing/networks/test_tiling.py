import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import triples

from LungCancerSegLib.networks.loaded_model import blend_tiles, plan_tiles
from LungCancerSegLib.networks.manifest import Tiling


@given(triples(st.integers(1, 12)), triples(st.integers(2, 6)), st.integers(0, 7))
def test_tiles_fit_the_network_and_blend_back_to_the_whole(blocks, largest, overlap):
    shape = tuple(4 * count for count in blocks)
    tiling = Tiling((4, 4, 4), tuple(4 * count for count in largest), (overlap,) * 3)
    values = np.random.default_rng(0).random(shape, np.float32)
    tiles = plan_tiles(shape, tiling)
    for sides in {values[tile].shape for tile in tiles}:
        assert all(side % 4 == 0 and side <= most for side, most in zip(sides, tiling.max_size, strict=True))
    assert np.abs(blend_tiles(shape, tiles, values.__getitem__) - values).max() == pytest.approx(0, abs=1e-5)
