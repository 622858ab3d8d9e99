import math
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from shapes import STORAGE_ORDERS, from_itk, stored_as

from lungcancerseg_study.radiomics.families import DROPPED, family
from lungcancerseg_study.radiomics.handcrafted import HandcraftedSettings, handcrafted_features, ibsi_features
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

# The IBSI's reference values (CC BY 4.0), with textures in 2-D and averaged. They have three significant digits.
DIGITAL_PHANTOM = {
    "morph_volume": 556,
    "morph_area_mesh": 388,
    "morph_sphericity": 0.843,
    "morph_diam": 13.1,
    "morph_pca_elongation": 0.816,
    "morph_vol_dens_conv_hull": 0.961,
    "stat_mean": 2.15,
    "stat_skew": 1.08,
    "stat_kurt": -0.355,
    "stat_rmad": 1.11,
    "ih_entropy": 1.27,
    "ih_uniformity": 0.512,
    "cm_joint_max": 0.519,
    "cm_contrast": 5.28,
    "cm_corr": -0.0121,
    "cm_clust_prom": 79.1,
    "cm_info_corr2": 0.487,
    "rlm_sre": 0.641,
    "rlm_lrhge": 17.4,
    "rlm_r_perc": 0.627,
    "rlm_rl_entr": 2.17,
    "szm_sze": 0.363,
    "szm_lzhge": 113,
    "szm_zs_entr": 1.93,
}
# Configuration A, as (value, tolerance).
CT_PHANTOM = {
    "morph_volume": (358000, 5000),
    "morph_area_mesh": (35700, 300),
    "morph_sphericity": (0.683, 0.001),
    "morph_diam": (125, 1),
    "morph_pca_flatness": (0.756, 0.001),
    "stat_mean": (13.4, 1.1),
    "stat_var": (14200, 400),
    "stat_p10": (-129, 8),
    "ih_entropy": (3.36, 0.03),
    "cm_joint_avg": (20.6, 0.1),
    "cm_contrast": (7.85, 0.26),
    "cm_corr": (0.778, 0.002),
    "cm_clust_shade": (-1040, 20),
    "cm_info_corr1": (-0.236, 0.001),
    "szm_sze": (0.688, 0.003),
    "szm_lzhge": (316000, 5000),
    "szm_zs_entr": (5.92, 0.02),
    "ngt_coarseness": (0.00629, 0.00046),
    "ngt_contrast": (0.107, 0.002),
    "ngt_busyness": (0.489, 0.001),
    "ngt_complexity": (438, 9),
    "ngt_strength": (3.33, 0.08),
    "ngl_lde": (0.281, 0.003),
    "ngl_hdhge": (7540, 60),
    "ngl_dcnu_norm": (0.175, 0.001),
    "ngl_dc_entr": (5.76, 0.02),
}


def phantom(real_data, name):
    folder = real_data(f"dicom/{name}*") / "dicom" / name / "nifti"
    image, mask = (from_itk(sitk.ReadImage(folder / f"{part}.nii.gz")) for part in ("phantom", "mask"))
    return image, mask.with_array(mask.array > 0)


def test_the_digital_phantom_gives_the_ibsi_values(real_data):
    image, mask = phantom(real_data, "IBSI-digital-phantom")
    features = ibsi_features(image.array, mask, bin_width=1)
    assert {name: float(f"{features[name]:.3g}") for name in DIGITAL_PHANTOM} == DIGITAL_PHANTOM


@pytest.mark.slow
def test_the_ct_phantom_gives_the_ibsi_values_of_configuration_a(real_data):
    ct, mask = phantom(real_data, "IBSI-CT-phantom")
    settings = HandcraftedSettings(pixel_mm=ct.grid.spacing_mm[1], hu_range=(-500, 400))
    features = handcrafted_features(ct, mask.trimmed(), settings)
    expected = {name: pytest.approx(value, abs=tolerance) for name, (value, tolerance) in CT_PHANTOM.items()}
    assert {name: features[name] for name in CT_PHANTOM} == expected


def test_every_family_is_there_and_the_dropped_duplicates_are_duplicates(a_tumour):
    ct, mask = a_tumour()
    every, kept = ibsi_features(ct.array, mask, 25), handcrafted_features(ct, mask, HandcraftedSettings())
    assert set(every) - set(kept) == set(DROPPED)
    assert set(map(family, kept)) == {"shape", "first order", "GLCM", "GLRLM", "GLSZM", "NGTDM", "GLDM"}
    assert kept == pytest.approx({name: every[name] for name in kept}, nan_ok=True)
    assert every["cm_sum_avg"] == pytest.approx(2 * kept["cm_joint_avg"])
    assert every["cm_sum_var"] == pytest.approx(kept["cm_clust_tend"])
    assert every["cm_dissimilarity"] == pytest.approx(kept["cm_diff_avg"])
    assert every["morph_comp_2"] == pytest.approx(kept["morph_sphericity"] ** 3)


@pytest.mark.parametrize("storage", STORAGE_ORDERS[7::16])
def test_textures_are_axial_however_the_scan_is_stored(a_tumour, storage):
    ct, mask = a_tumour(6)
    settings = HandcraftedSettings(pixel_mm=0.8)
    stored = handcrafted_features(stored_as(ct, *storage), stored_as(mask, *storage), settings)
    assert stored == pytest.approx(handcrafted_features(ct, mask, settings), nan_ok=True)


def test_resampling_is_in_the_axial_plane_only():
    grid = Grid.axial((8, 40, 40), (5, 0.5, 0.5))
    ct = Volume(np.broadcast_to(np.arange(8)[:, None, None] ** 2 * 10, grid.shape).astype(np.int16), grid)
    mask = Volume(np.ones(grid.shape, bool), grid).crop((slice(2, 5), slice(10, 30), slice(10, 30)))
    features = handcrafted_features(ct, mask, HandcraftedSettings())
    assert [features[f"stat_{name}"] for name in ("min", "median", "max")] == [40, 90, 160]
    assert features["morph_vol_dens_aabb"] == pytest.approx(features["morph_volume"] / (15 * 10 * 10))


def test_a_lone_pixel_on_an_end_slice_leaves_the_textures_as_they_are(a_tumour):
    ct, mask = a_tumour(7)
    tipped, hu = mask.array.copy(), ct.array.copy()
    tipped[11, 21, 26], hu[11, 21, 26] = True, 30
    plain, with_tip = (ibsi_features(hu, mask.with_array(array), 25) for array in (mask.array, tipped))
    assert with_tip["cm_corr"] == plain["cm_corr"]
    assert with_tip["morph_volume"] > plain["morph_volume"]


def test_a_contour_on_one_slice_keeps_its_shape_and_texture(a_tumour):
    ct, mask = a_tumour()
    features = handcrafted_features(ct, mask.crop((slice(7, 8), slice(0, 44), slice(0, 48))), HandcraftedSettings())
    assert {name for name, value in features.items() if math.isnan(value)} <= {
        "morph_vol_dens_aee",
        "morph_area_dens_aee",
    }
    assert features["morph_pca_maj_axis"] == pytest.approx(16, abs=0.3)


def test_a_single_voxel_has_an_intensity_and_no_texture(a_tumour):
    ct, mask = a_tumour()
    features = handcrafted_features(ct, mask.crop((slice(7, 8), slice(21, 22), slice(26, 27))), HandcraftedSettings())
    assert features["stat_mean"] == ct.array[7, 21, 26]
    assert math.isnan(features["cm_contrast"])


def test_a_range_that_leaves_no_voxel_is_refused(a_tumour):
    with pytest.raises(InputError, match="--hu-range"):
        handcrafted_features(*a_tumour(), HandcraftedSettings(hu_range=(2000, 3000)))


@pytest.mark.slow
def test_no_window_toolkit_is_imported():
    code = (
        "import sys, lungcancerseg_study.radiomics.report, lungcancerseg_study.plots as plots;"
        "plots.png(plots.panels(1)[0]); print([name for name in sys.modules if 'qt' in name.lower().split('.')[0]"
        "or name.startswith('PySide')])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"
