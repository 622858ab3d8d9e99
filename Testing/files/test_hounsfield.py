import numpy as np
import pytest
from scipy import ndimage
from synthetic_dicom import phantom

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import read_segments, reference_mask
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.imaging.volume import Volume

CHEST = Grid.axial((20, 64, 64), (10, 6, 6))


def noise(hu, sigma):
    return np.random.default_rng(0).normal(0, sigma, hu.shape)


def cornered(hu, padding):
    rows, columns = (np.linspace(-1, 1, size) for size in hu.shape[1:])
    return np.where(rows[:, None] ** 2 + columns**2 > 1, padding, hu)


def mr(hu):
    return np.hypot(np.interp(hu, (-900, -100, 40, 400), (0, 900, 350, 80)) + noise(hu, 12), 12)


def pet(hu):
    return ndimage.gaussian_filter(np.interp(hu, (-1000, 0, 60), (0, 1500, 9000)), 1)


STILL_CT = {
    "float": lambda hu: hu + 0.3,
    "padded": lambda hu: cornered(hu, -3024),
    "padded with the least int16": lambda hu: cornered(hu, -32768),
    "metal": lambda hu: np.where(hu == hu.max(), 30000, hu),
    "cone beam": lambda hu: hu * 0.8 - 60 + noise(hu, 70),
    "bright cone beam": lambda hu: hu * 1.1 + 180 + noise(hu, 50),
    "sharp kernel": lambda hu: hu + noise(hu, 150),
    "lung window": lambda hu: hu.clip(-1350, 150),
    "clipped": lambda hu: hu.clip(-1000, 400),
}
NOT_CT = {
    "0 to 1": (lambda hu: (hu.clip(-1000, 400) + 1000) / 1400, "normalised"),
    "z-score": (lambda hu: (hu - hu.mean()) / hu.std(), "normalised"),
    "mask": (lambda hu: (hu > 0).astype(np.uint8), "mask"),
    "8-bit": (lambda hu: np.interp(hu, (-1000, 400), (0, 255)).astype(np.uint8), "8-bit"),
    "blank": (lambda hu: hu * 0 - 1000, "blank"),
    "offset": (lambda hu: (hu + 1024).astype(np.uint16), "offset by 1024"),
    "offset by 1000": (lambda hu: hu + 1000, "offset"),
    "offset, then padded": (lambda hu: cornered(hu + 1024, -2000), "offset by 1024"),
    "padded, then offset": (lambda hu: cornered(hu, -2000) + 1024, "offset by 1024"),
    "offset by 32768": (lambda hu: (hu + 32768).astype(np.uint16), "not Hounsfield"),
    "offset twice": (lambda hu: hu - 1024, "offset"),
    "tenths": (lambda hu: hu * 10, "scaled"),
    "soft-tissue window": (lambda hu: hu.clip(-160, 240), "windowed"),
    "MR": (mr, "MR|not a CT"),
    "resampled MR": (lambda hu: ndimage.shift(mr(hu), 0.5), "MR|not a CT"),
    "PET": (pet, "PET|not a CT"),
    "PET with negative noise": (lambda hu: pet(hu) + noise(hu, 100), "PET|not a CT"),
    "SUV": (lambda hu: pet(hu) / 2000, "PET"),
    "NaN": (lambda hu: np.where(hu == hu.max(), np.nan, hu), "NaN"),
    "infinite": (lambda hu: np.where(hu == hu.max(), np.inf, hu), "infinite"),
}


@pytest.fixture(scope="module", params=["phantom", "real chest", "real crop"])
def a_ct(request):
    if request.param == "phantom":
        return phantom(CHEST)
    ct = read_ct(request.getfixturevalue("lung1_001")).ct
    if request.param == "real chest":
        return ct.crop((slice(0, 134, 4), slice(0, 512, 4), slice(0, 512, 4)))
    return ct.crop((slice(60, 90), slice(220, 310), slice(300, 390)))


@pytest.mark.parametrize("kind", STILL_CT)
def test_a_ct_is_accepted_in_any_of_its_forms(a_ct, kind):
    values = STILL_CT[kind](a_ct.array.astype(np.float32))
    result = as_hounsfield(a_ct.with_array(values)).array
    assert result.dtype == np.int16
    assert np.abs(result - np.maximum(values, -1024)).max() <= 0.501


@pytest.mark.parametrize("kind", NOT_CT)
def test_other_values_are_refused_with_the_cause(a_ct, kind):
    change, cause = NOT_CT[kind]
    with pytest.raises(InputError, match=cause):
        as_hounsfield(a_ct.with_array(change(a_ct.array.astype(np.float32))))


@pytest.mark.slow
def test_an_intercept_applied_twice_is_refused_even_after_padding_is_raised(lung1_001):
    ct = read_ct(lung1_001).ct
    with pytest.raises(InputError, match="no soft tissue"):
        as_hounsfield(ct.with_array(np.maximum(ct.array - 1024, -1024)))


def test_clean_hounsfield_units_are_not_copied():
    ct = phantom()
    assert as_hounsfield(ct).array is ct.array


@pytest.mark.parametrize(("mean", "sigma"), [(35, 40), (-850, 40)], ids=["tissue", "lung"])
def test_a_crop_may_hold_only_tissue_or_only_lung(mean, sigma):
    grid = Grid.axial((10, 30, 30), (3, 1, 1))
    values = np.random.default_rng(0).normal(mean, sigma, grid.shape).astype(np.int16).clip(-1024)
    assert np.array_equal(as_hounsfield(Volume(values, grid)).array, values)


def test_a_small_ball_in_air_is_accepted():
    values = np.full(CHEST.shape, -1000, np.int16)
    values[9:11, 30:33, 30:33] = 40
    assert as_hounsfield(Volume(values, CHEST)).array is values


@pytest.mark.parametrize("spacing", [(0.003, 0.001, 0.001), (3000, 1000, 1000)], ids=["metres", "micrometres"])
def test_voxel_sizes_in_another_unit_are_refused(spacing):
    with pytest.raises(InputError, match="millimetres"):
        as_hounsfield(phantom(Grid.axial(CHEST.shape, spacing)))


@pytest.mark.parametrize("pixel_mm", [0.7, 1.5, 3])
def test_a_chest_in_centimetres_is_refused_but_a_fine_crop_is_not(pixel_mm):
    size = round(360 / pixel_mm)
    chest = phantom(Grid.axial((12, size, size), np.array([20, pixel_mm, pixel_mm]) / 10))
    with pytest.raises(InputError, match="centimetres"):
        as_hounsfield(chest)
    crop = chest.array[:, size // 5 : -size // 5, size // 5 : -size // 5]
    assert as_hounsfield(Volume(crop, Grid.axial(crop.shape, (0.6, 0.3, 0.3)))).array is crop


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, 4])
def test_a_real_chest_in_centimetres_is_refused(lung1_001, step):
    ct = read_ct(lung1_001).ct.crop((slice(0, 134), slice(0, 512, step), slice(0, 512, step)))
    with pytest.raises(InputError, match="centimetres"):
        as_hounsfield(Volume(ct.array, Grid.axial(ct.grid.shape, ct.grid.spacing_mm / 10)))


@pytest.mark.slow
@pytest.mark.long
def test_real_scans_and_the_tightest_boxes_round_their_tumours_are_accepted(real_data):
    images = sorted(real_data("crops/test/*", "chests/test/*", "slabs/test/*").glob("[cs]*/test/images/*.nii.gz"))
    assert len(images) == 70
    for path in images:
        ct = read_ct(path).ct
        tumour = reference_mask(read_segments(path.parent.parent / "labels" / path.name))
        if min(tumour.grid.shape) > 1:
            tight = ct.crop(ct.grid.box_around(tumour.grid))
            assert as_hounsfield(tight) is tight
