import numpy as np
from shapes import ball

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.simulated_user import deepest_error, dice_by_clicks, largest_slice

GRID = Grid.axial((21, 51, 71), (2, 1, 1), (-35, -25, -20))
TUMOUR, LARGE, SMALL = ball(GRID, (0, 0, 0), 12), ball(GRID, (22, 0, 0), 8), ball(GRID, (-20, 0, 0), 4)
CT = TUMOUR.with_array(np.where(TUMOUR.array | SMALL.array, 40, -850).astype(np.int16))


def both(one, other):
    return one.with_array(one.array | other.array)


def test_the_click_is_in_the_middle_of_the_largest_error_of_either_kind():
    assert deepest_error(both(TUMOUR, LARGE), both(TUMOUR, SMALL)) == Click((22, 0, 0), include=False)
    assert deepest_error(both(TUMOUR, SMALL), both(TUMOUR, LARGE)) == Click((22, 0, 0), include=True)
    assert deepest_error(TUMOUR, TUMOUR) is None


def test_the_drawn_slice_is_the_largest_with_its_holes_and_islands(answering):
    reference = both(TUMOUR, SMALL)
    reference.array[8:13, 24:27, 34:37] = False
    drawn = answering("nothing").refine(CT).apply(largest_slice(reference)).mask
    assert same_voxels(drawn, reference.crop((slice(10, 11), slice(0, 51), slice(0, 71))))
    assert resample(drawn, GRID, "nearest").array[10, 25, 15]


def test_the_curve_begins_before_the_first_click_and_rises_as_errors_are_mended(answering):
    segmenter, start, reference = answering("soft tissue"), both(TUMOUR, LARGE), both(TUMOUR, SMALL)
    for careless_mm in (0, 3):
        before, one, two = dice_by_clicks(segmenter, CT, start, reference, 2, careless_mm=careless_mm)
        assert before < 0.87 < 0.97 < one < two
