"""Labels that came through a scale factor or float arithmetic are labels. Probabilities and images are not."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import labelmap_segments, with_whole_labels
from LungCancerSegLib.files.volumes.volume_files import read_volume_file

NOISE = np.random.default_rng(0).uniform(-1, 1, (8, 24, 32))


def labels_of(*values):
    labels = np.zeros(NOISE.shape)
    for number, value in enumerate(values):
        labels[2:6, 4 + 6 * number : 8 + 6 * number, 5 : 10 + number] = value
    return labels


def saved(values, path, dtype):
    """nibabel chooses a scale factor for floats under a header of whole numbers."""
    nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4), dtype=dtype), path)
    return path


def voxel_counts(path):
    segments = labelmap_segments(with_whole_labels(read_volume_file(path)))
    return {segment.name: np.count_nonzero(segment.mask.array) for segment in segments}


def expected(*values):
    return {f"Label {value}": 16 * (5 + number) for number, value in enumerate(values)}


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32"])
@pytest.mark.parametrize("values", [(1,), (1, 2, 7), (1, 2, 117), (3, 199, 200)])
def test_labels_that_came_through_a_scale_factor_are_read_in_any_later_format(values, dtype, tmp_path):
    scaled = saved(labels_of(*values), tmp_path / "scaled.nii.gz", dtype)
    as_floats = nibabel.load(scaled).get_fdata().T
    sitk.WriteImage(sitk.GetImageFromArray(as_floats.astype(np.float32)), tmp_path / "floats.nrrd")
    for path in (scaled, saved(as_floats, tmp_path / "again.nii", "int16"), tmp_path / "floats.nrrd"):
        assert voxel_counts(path) == expected(*values), path.name


def test_labels_under_the_scale_factor_of_another_image_are_read(tmp_path):
    image = nibabel.Nifti1Image(np.rint(labels_of(1, 2) / 0.37).astype(np.int16).T, np.eye(4))
    image.header.set_slope_inter(0.37, 0)
    nibabel.save(image, tmp_path / "labels.nii")
    assert voxel_counts(tmp_path / "labels.nii") == expected(1, 2)


@pytest.mark.parametrize("noise", [1e-12, 1e-6, 1e-3])
def test_labels_with_the_noise_of_float_arithmetic_are_read(noise, tmp_path):
    path = saved(labels_of(1, 2, 1000) + noise * NOISE, tmp_path / "labels.nii", "float64")
    assert voxel_counts(path) == expected(1, 2, 1000)


NOT_LABELS = {
    "probabilities": ndimage.gaussian_filter(labels_of(1), 1),
    "sure probabilities": np.abs(labels_of(1) - 0.02 * np.abs(NOISE)),
    "one probability": labels_of(0.98),
    "probabilities of nothing": 1e-4 * np.abs(NOISE),
    "interpolated labels": ndimage.shift(labels_of(1, 2, 200), 0.1, order=1),
    "a PET": 5 + 5 * NOISE,
    "an image of eight bits": 125 + 125 * NOISE,
    "a CT": 1000 * NOISE,
}


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("kind", NOT_LABELS)
def test_probabilities_and_images_are_refused(kind, dtype, tmp_path):
    with pytest.raises(InputError, match="not labels"):
        voxel_counts(saved(NOT_LABELS[kind], tmp_path / "other.nii", dtype))


def test_labels_that_a_coarse_scale_factor_has_merged_are_refused(tmp_path):
    with pytest.raises(InputError, match="not labels"):
        voxel_counts(saved(labels_of(1, 300, 1000), tmp_path / "merged.nii", "uint8"))
