import numpy as np
import pytest
from standin.scripted_model import LARGE, ball, small_chest

from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.outputs.thumbnail import thumbnail


def picture_of(ct, mask):
    return np.array(thumbnail(ct, mask, measure(mask, ct, None), (1, 0, 0), 90)).astype(int)


def test_the_tumour_is_in_the_middle_and_outlined_at_its_size():
    picture = picture_of(small_chest([(LARGE, 10, 0.9)]), ball(LARGE, 10))
    outline = np.argwhere(picture[..., 0] - picture[..., 1] > 100)
    assert outline.mean(axis=0) == pytest.approx([44.5, 44.5], abs=1.5)
    assert np.ptp(outline, axis=0) == pytest.approx([23, 23], abs=4)  # a pixel is 1 mm
    assert picture[45, 45, 1] > picture[45, 30, 1]


def test_the_order_of_the_voxels_in_the_file_makes_no_difference():
    ct, mask = small_chest([(LARGE, 10, 0.9)]), ball(LARGE, 10)
    mirror = np.diag([1.0, 1, -1, 1])
    mirror[2, 3] = ct.grid.shape[2] - 1
    mirrored = Volume(ct.array[:, :, ::-1], Grid(ct.grid.shape, ct.grid.affine @ mirror))
    assert np.abs(picture_of(mirrored, mask) - picture_of(ct, mask)).max() <= 1
