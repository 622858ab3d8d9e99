"""Relating a PET that another program has loaded, in whatever units, to the SUV of its DICOM files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

_ROUNDING_SUV, _ROUNDING_SHARE = 0.005, 0.001


@dataclass(frozen=True)
class PetCalibration:
    """A loaded voxel times its slice's `slopes` plus its `intercepts` is body-weight SUV. Scenes store this.

    `corners_lps_mm` are where the headers put the volume, and are empty if a user has said that it holds SUV.
    """

    slopes: tuple[float, ...]
    intercepts: tuple[float, ...]
    corners_lps_mm: tuple[tuple[float, ...], ...] = ()
    warnings: tuple[Caution, ...] = ()

    @classmethod
    def declared(cls, grid: Grid) -> "PetCalibration":
        return cls((1.0,) * grid.shape[0], (0.0,) * grid.shape[0])

    @property
    def is_declared(self) -> bool:
        return not self.corners_lps_mm

    @property
    def suv_per_unit(self) -> float:
        """The slope of a typical slice, for one colour scale over all of them."""
        return float(np.median([slope for slope in self.slopes if slope > 0] or [1]))

    def suv_at(self, loaded: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        """The float32 SUV of the loaded array at `voxels`, which has a (slice, row, column) in each row."""
        slices = voxels[:, 0]
        return (loaded[*voxels.T] * np.take(self.slopes, slices) + np.take(self.intercepts, slices)).astype(np.float32)

    def has_moved(self, grid: Grid) -> bool:
        """Whether the grid lies elsewhere than the headers say, as when a transform has been hardened."""
        if self.is_declared:
            return False
        distances_mm = np.linalg.norm(np.array(self.corners_lps_mm)[:, None] - grid.corners_lps_mm, axis=2)
        return bool(distances_mm.min(axis=1).max() > grid.spacing_mm.min() / 2)


def calibrate(loaded: Volume, paths: Sequence[Path]) -> PetCalibration:
    """Finds how a loaded PET relates to the SUV of its DICOM files.

    The voxels are compared with the files', so a volume that is already in SUV is not converted twice.
    """
    from LungCancerSegLib.files.dicom.pet.pet_series import pet_series_in, read_suv

    for series in pet_series_in(*paths):
        pet = read_suv(series)
        for array in _axis_orders(pet.suv, loaded.grid):
            if fits := _linear_fits(loaded.array, array):
                slopes, intercepts = zip(*fits, strict=True)
                corners = tuple(map(tuple, pet.suv.grid.corners_lps_mm.tolist()))
                return PetCalibration(slopes, intercepts, corners, pet.warnings)
    raise InputError(
        "The PET's voxels are no longer those of its DICOM files, so it has no SUV. "
        "Load it again, and do not filter, crop or resample it."
    )


def _axis_orders(suv: Volume, grid: Grid) -> Iterator[np.ndarray]:
    """The files' voxels in each order that the loader may have stored, or a hardened transform turned them to."""
    arrays = (suv.oriented_like(grid).array, suv.array, suv.array[::-1])
    return (array for array in arrays if array.shape == grid.shape)


def _linear_fits(loaded: np.ndarray, suv: np.ndarray) -> list[tuple[float, float]]:
    """Each slice's slope and intercept; none unless they fit every voxel."""
    fits = []
    for given, wanted in zip(loaded, suv, strict=True):
        spread = given.astype(float) - given.mean(dtype=float)
        slope = float((spread * wanted).sum() / np.square(spread).sum()) if given.min() < given.max() else 0.0
        mean = float(wanted.mean(dtype=float))
        if not np.abs(spread * slope + mean - wanted).max() <= _ROUNDING_SUV + _ROUNDING_SHARE * wanted.max():
            return []
        fits.append((slope, mean - slope * float(given.mean(dtype=float))))
    return fits
