"""Rigid alignment of two CTs of one chest, which may lie in different frames of reference."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, signal

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.anatomy import Chest, find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.itk import to_itk
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.smoothing import blurred
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.template import grid_over, sampled

_COARSE_MM, _CHEST_MM, _SPINE_MM = 10.0, 5.0, 2.5
_CHEST_WALL_MM = 30
_CHEST_HU, _BONE_HU = (-1000, 500), (0, 600)
_LEAST_OVERLAP = 0.4
_SPINE_SIZE_MM = (70, 80, 120)
_DETAIL_MM = 10
_SAMPLES = 6000


def align_chests(source: Volume, target: Volume, point_lps_mm: np.ndarray) -> tuple[np.ndarray, float]:
    """The rigid 4 x 4 matrix from source to target LPS mm, and the spines' correlation at a source point's level."""
    source, target = source.canonical(), target.canonical()
    chest, other_chest = _chest_of(source, "scan with the contour"), _chest_of(target, "other scan")
    (fixed, body), (moving, other_body) = _chest_image(source, chest), _chest_image(target, other_chest)
    matrix = np.eye(4)
    matrix[:3, 3] = _best_shift_mm(fixed, body, moving, other_body)
    matrix = _refined(fixed, moving, matrix, body)
    return matrix, _spine_similarity(source, chest, placed(target, np.linalg.inv(matrix)), point_lps_mm)


def placed(volume: Volume, matrix: np.ndarray) -> Volume:
    """The same voxels, moved rigidly."""
    return Volume(volume.array, Grid(volume.grid.shape, matrix @ volume.grid.affine))


def _chest_of(ct: Volume, name: str) -> Chest:
    chest = find_chest(ct)
    if chest is None:
        raise InputError(f"The {name} does not show a whole chest, so the two cannot be aligned. Give a chest CT.")
    return chest


def _chest_image(ct: Volume, chest: Chest) -> tuple[Volume, Volume]:
    """A coarse image of the chest, and a mask of the body near the lungs, without the couch and the arms."""
    region = Region.of(chest.lungs.trimmed().grid).widened(_CHEST_WALL_MM).within(Region.of(ct.grid))
    image = sampled(ct, grid_over(region, _CHEST_MM), _CHEST_HU)
    body, lungs = (resample(mask, image.grid, "nearest").array for mask in (chest.body, chest.lungs))
    return image, image.with_array(body & ndimage.maximum_filter(lungs, 2 * round(_CHEST_WALL_MM / _CHEST_MM) + 1))


def _best_shift_mm(fixed: Volume, fixed_mask: Volume, moving: Volume, moving_mask: Volume) -> np.ndarray:
    """The shift with the best correlation where the masks overlap. Either scan may show only part of the lungs."""
    step = round(_COARSE_MM / _CHEST_MM)
    old, new = (blurred(each.array, step)[::step, ::step, ::step] for each in (fixed, moving))
    in_old, in_new = (each.array[::step, ::step, ::step] for each in (fixed_mask, moving_mask))
    images = (sitk.GetImageFromArray(each.astype(np.float32)) for each in (new, old, in_new, in_old))
    correlation = sitk.MaskedFFTNormalizedCorrelation(*images, requiredFractionOfOverlappingPixels=_LEAST_OVERLAP)
    scores = sitk.GetArrayFromImage(correlation)
    lag = np.array(np.unravel_index(scores.argmax(), scores.shape)) - (np.array(old.shape) - 1)
    return np.asarray(moving.grid.to_lps(lag * step) - fixed.grid.to_lps((0, 0, 0)))


def _refined(fixed: Volume, moving: Volume, matrix: np.ndarray, mask: Volume | None = None) -> np.ndarray:
    centre = Region.of(fixed.grid).centre_mm
    transform = sitk.Euler3DTransform(centre.tolist(), 0, 0, 0, matrix[:3, 3].tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricSamplingStrategy(method.REGULAR)
    voxels = np.count_nonzero(mask.array) if mask else fixed.array.size
    method.SetMetricSamplingPercentage(min(1.0, _SAMPLES / max(voxels, 1)), seed=1)
    if mask:
        method.SetMetricFixedMask(to_itk(mask))
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(float(fixed.grid.spacing_mm[0]), 0.1, 60, 0.6, 1e-12)
    # A turn counts by how far it moves a typical point.
    method.SetOptimizerScales([float((Region.of(fixed.grid).size_mm ** 2).sum() / 18)] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform)
    method.Execute(to_itk(fixed), to_itk(moving))
    result = np.eye(4)
    result[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    result[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return result


def _spine_similarity(source: Volume, chest: Chest, target: Volume, point_lps_mm: np.ndarray) -> float:
    """How alike a few vertebrae are. Any two chests look alike from afar, but these tell patients apart."""
    lungs, both = Region.of(chest.lungs.trimmed().grid), Region.of(source.grid).within(Region.of(target.grid))
    half_mm = min(_SPINE_SIZE_MM[2], both.size_mm[2]) / 2
    level_mm = np.clip(point_lps_mm[2], both.low_mm[2] + half_mm, both.high_mm[2] - half_mm)
    x_mm = lungs.centre_mm[0] if chest.midline_x_mm is None else chest.midline_x_mm
    region = Region.around((x_mm, lungs.high_mm[1] - _SPINE_SIZE_MM[1] / 2, level_mm), _SPINE_SIZE_MM).within(both)
    if region.size_mm.min() < 4 * _DETAIL_MM:
        return 0.0
    fixed = sampled(source, grid_over(region, _SPINE_MM), _BONE_HU)
    moving = sampled(target, grid_over(region.widened(4 * _DETAIL_MM), _SPINE_MM), _BONE_HU)
    fixed_detail, moving_detail = (
        each.with_array(each.array - blurred(each.array, _DETAIL_MM / _SPINE_MM)) for each in (fixed, moving)
    )
    scores = signal.correlate(moving_detail.array, fixed_detail.array, "valid", "fft")
    matrix = np.eye(4)
    matrix[:3, 3] = moving.grid.to_lps(np.unravel_index(scores.argmax(), scores.shape)) - fixed.grid.to_lps((0, 0, 0))
    matrix = _refined(fixed_detail, moving_detail, matrix)
    seen = resample(placed(moving_detail, np.linalg.inv(matrix)), fixed.grid, "linear").array
    return float(np.vdot(seen, fixed_detail.array) / (np.linalg.norm(seen) * np.linalg.norm(fixed_detail.array) + 1))
