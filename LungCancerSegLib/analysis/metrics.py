"""Agreement between a contour and a reference."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from LungCancerSegLib.analysis.measurements import centroid_lps_mm, volume_cm3
from LungCancerSegLib.imaging.resample import mask_on, resample
from LungCancerSegLib.imaging.volume import Volume

TOLERANCE_MM = 2.0

_ROUNDING_MM = 1e-4


def _metric(label: str, unit: str, definition: str) -> Any:
    return field(default=None, metadata={"label": label, "unit": unit, "definition": definition})


@dataclass(frozen=True)
class Metrics:
    """How well a contour agrees with a reference. None means undefined, because a mask is empty."""

    dice: float = _metric("Dice", "", "Twice the overlap over the sum of both volumes; 0 if either is empty.")
    iou: float = _metric("IoU", "", "The overlap over the union; 0 if either is empty.")
    sensitivity: float | None = _metric("Sensitivity", "", "The share of the reference that the contour covers.")
    ppv: float | None = _metric("PPV", "", "The share of the contour that lies in the reference.")
    prediction_volume_cm3: float = _metric("Volume", "cm³", "The contour's voxels times the voxel volume.")
    reference_volume_cm3: float = _metric("Reference volume", "cm³", "The same for the reference, on the same grid.")
    volume_difference_cm3: float = _metric("Volume difference", "cm³", "Contour minus reference.")
    volume_ratio: float | None = _metric("Volume ratio", "", "Contour over reference.")
    hausdorff_mm: float | None = _metric(
        "Hausdorff", "mm", "The greatest distance from a border voxel of either mask to the other's border."
    )
    hd95_mm: float | None = _metric(
        "HD95", "mm", "The larger of the two directed 95th percentiles of those distances, unweighted."
    )
    mean_surface_distance_mm: float | None = _metric(
        "Mean surface distance", "mm", "The mean of those distances, both directions pooled."
    )
    surface_dice: float = _metric(
        "Surface Dice (2 mm)", "", "The share of both masks' border voxels within 2 mm of the other's border."
    )
    added_path_length_mm: float | None = _metric(
        "Added path length (2 mm)",
        "mm",
        "The reference's outline pixels farther than 2 mm from the contour's outline in their axial slice, "
        "times the pixel size.",
    )
    centroid_shift_mm: float | None = _metric("Centroid shift", "mm", "The distance between the centres of mass.")


@dataclass(frozen=True)
class MetricRow:
    key: str
    label: str
    text: str
    definition: str


def metric_rows(metrics: Metrics) -> list[MetricRow]:
    rows = []
    for metric in fields(metrics):
        value, unit = getattr(metrics, metric.name), metric.metadata["unit"]
        text = "undefined" if value is None else f"{value:.2f} {unit}" if unit else f"{value:.3f}"
        rows.append(MetricRow(metric.name, metric.metadata["label"], text, metric.metadata["definition"]))
    return rows


def dice(prediction: Volume, reference: Volume) -> float:
    """The Dice of two masks, on the prediction's voxels. It is much quicker than `compare`."""
    reference = mask_on(reference, prediction.grid)
    total = volume_cm3(prediction) + volume_cm3(reference)
    return 2 * _overlap_cm3(prediction, reference) / total if total else 0.0


def compare(prediction: Volume, reference: Volume) -> Metrics:
    """Scores one boolean mask against another in the patient, on the prediction's voxels.

    Args:
        prediction: The mask to score.
        reference: The mask to score it against, on any grid in the same frame of reference.

    Returns:
        The overlap as shares from 0 to 1, the volumes in cm³ and the distances in mm.

    Example:
        >>> compare(result.most_likely.mask, reference.mask).hd95_mm
    """
    prediction = prediction.trimmed().canonical()
    reference = mask_on(reference, prediction.grid)
    predicted, expected, shared = volume_cm3(prediction), volume_cm3(reference), _overlap_cm3(prediction, reference)
    return Metrics(
        dice=2 * shared / (predicted + expected) if shared else 0.0,
        iou=shared / (predicted + expected - shared) if shared else 0.0,
        sensitivity=shared / expected if expected else None,
        ppv=shared / predicted if predicted else None,
        prediction_volume_cm3=predicted,
        reference_volume_cm3=expected,
        volume_difference_cm3=predicted - expected,
        volume_ratio=predicted / expected if expected else None,
        added_path_length_mm=_added_path_length_mm(prediction, reference) if expected else None,
        **(_distances(prediction, reference) if predicted and expected else {"surface_dice": 0.0}),
    )


def _overlap_cm3(prediction: Volume, reference: Volume) -> float:
    return volume_cm3(reference.with_array(reference.array & resample(prediction, reference.grid, "nearest").array))


def _distances(prediction: Volume, reference: Volume) -> dict[str, float]:
    ours, theirs = _border(prediction, range(3)), _border(reference, range(3))
    directed = [_directed_mm(ours, theirs), _directed_mm(theirs, ours)]
    pooled = np.concatenate(directed)
    return {
        "hausdorff_mm": float(pooled.max()),
        "hd95_mm": max(float(np.percentile(distances, 95)) for distances in directed),
        "mean_surface_distance_mm": float(pooled.mean()),
        "surface_dice": float(np.mean(pooled <= TOLERANCE_MM + _ROUNDING_MM)),
        "centroid_shift_mm": float(np.linalg.norm(centroid_lps_mm(prediction) - centroid_lps_mm(reference))),
    }


def _directed_mm(border: Volume, other: Volume) -> np.ndarray:
    distances = _nearest_mm(_points_mm(_without(border, other)), _points_mm(other))
    return np.pad(distances, (0, int(np.count_nonzero(border.array)) - len(distances)))


def _added_path_length_mm(prediction: Volume, reference: Volume) -> float:
    # A fourth coordinate holds the slices farther apart than the tolerance, so that one search serves them all.
    outline = _border(prediction, (1, 2))
    ours, theirs = (
        np.c_[points, reference.grid.to_index(points)[:, 0] * 2 * TOLERANCE_MM]
        for points in map(_points_mm, (outline, _without(_border(reference, (1, 2)), outline)))
    )
    missing = np.isinf(_nearest_mm(theirs, ours, within_mm=TOLERANCE_MM + _ROUNDING_MM))
    return float(missing.sum() * reference.grid.spacing_mm[1:].mean())


def _border(mask: Volume, axes: Iterable[int]) -> Volume:
    """The voxels that have a neighbour outside the mask along one of the axes."""
    padded, inner = np.pad(mask.array, 1), mask.array.copy()
    for axis, shifted in itertools.product(axes, (slice(None, -2), slice(2, None))):
        inner &= padded[tuple(shifted if each == axis else slice(1, -1) for each in range(3))]
    return mask.with_array(mask.array & ~inner)


def _without(border: Volume, other: Volume) -> Volume:
    """The border's voxels that are not on the other border, and so need a search for their distance."""
    return border.with_array(border.array & ~resample(other, border.grid, "nearest").array)


def _points_mm(mask: Volume) -> np.ndarray:
    return mask.grid.to_lps(np.transpose(np.unravel_index(np.flatnonzero(mask.array), mask.grid.shape)))


def _nearest_mm(points: np.ndarray, others: np.ndarray, within_mm: float = np.inf) -> np.ndarray:
    tree = KDTree(others, leafsize=32, balanced_tree=False, compact_nodes=False)
    return np.asarray(tree.query(points, distance_upper_bound=within_mm, workers=-1)[0])
