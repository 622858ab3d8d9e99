"""Local deformable registration of a lesion's template, and the mask that follows from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.itk import itk_geometry, to_itk
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import padded
from LungCancerSegLib.imaging.smoothing import blurred
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.template import LUNG_HU, Template, moved, sampled

_ROUNDS, _FIRST_TILT = 40, 0.02
_NEAR_ENOUGH_MM = 0.05
_TOUCHED = 0.02
_DEPTH_MM = 3.0


@dataclass(frozen=True)
class DemonsSettings:
    """The settings of the demons algorithm. The deformation is smoothed after each iteration."""

    iterations: int
    smoothing_voxels: float


@dataclass(frozen=True, eq=False)
class Match:
    """A template registered to `seen`, the new scan around the lesion. `field` leads back from that, in LPS mm."""

    template: Template
    seen: Volume
    field: sitk.Image

    def warped(self, volume: Volume, grid: Grid | None = None, outside: float | None = None) -> np.ndarray:
        """A volume of the template's scan, as it lies on the new one; by default on the grid of `seen`."""
        grid = grid or self.seen.grid
        transform = sitk.DisplacementFieldTransform(sitk.Image(self.field))
        geometry = (grid.shape[::-1], transform, sitk.sitkLinear, *itk_geometry(grid))
        image = sitk.Resample(to_itk(volume), *geometry, outside or 0, sitk.sitkFloat32, outside is None)
        return sitk.GetArrayFromImage(image)

    @cached_property
    def expected(self) -> Template:
        """The template as it should look on the new scan."""
        image = self.template.image
        inside, *weightings = (
            self.warped(image.with_array(each)) for each in (self.template.inside, *self.template.weightings)
        )
        return Template(self.seen.with_array(self.warped(image)), inside, tuple(weightings))

    def mask_on(self, lattice: Grid, mask: Volume) -> Volume:
        """The template's mask on the new scan's voxels."""
        inside = self.seen.with_array(self.expected.inside > 0.05).trimmed()
        grid = Region.of(inside.grid).widened(lattice.spacing_mm.max()).on(lattice)
        if not inside.array.any() or 0 in grid.shape:
            return empty_mask(lattice)
        mask = padded(mask.with_array(mask.array.astype(np.float32)), 2)
        return whole_voxels(Volume(self.warped(mask, grid, 0.0), grid))


def match(template: Template, ct: Volume, shift_mm: np.ndarray, settings: DemonsSettings) -> Match:
    seen = _with_lung_of(template, sampled(ct, moved(template.image.grid, shift_mm)))
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(settings.iterations)
    demons.SetStandardDeviations(settings.smoothing_voxels)
    demons.SetMaximumRMSError(0)
    field = demons.Execute(to_itk(seen), to_itk(seen.with_array(template.image.array)))
    whole = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(field) - shift_mm, isVector=True)
    whole.CopyInformation(field)
    return Match(template, seen, whole)


def _with_lung_of(template: Template, seen: Volume) -> Volume:
    """Scales the lung's density to the template's. Denser lung would pass for a larger tumour."""
    lung = ndimage.binary_erosion((template.image.array < LUNG_HU) & (seen.array < LUNG_HU) & (template.inside < 0.1))
    if np.count_nonzero(lung) < 50:
        return seen
    return seen.with_array(seen.array * np.float32(np.median(template.image.array[lung]) / np.median(seen.array[lung])))


def whole_voxels(shares: Volume) -> Volume:
    """A mask from the share of each voxel that a contour fills, with the same volume and centre.

    Of two voxels that are as full, the deeper one wins. A threshold would not do: on thick slices, it moves a contour
    by a whole slice or not at all.
    """
    mask = shares.array > 1 - _TOUCHED
    border = (shares.array > _TOUCHED) & ~mask
    weights = shares.array[border]
    count = round(float(weights.sum()))
    if count:
        depth = blurred(shares.array, (_DEPTH_MM / shares.grid.spacing_mm).clip(min=2))
        places_mm = np.argwhere(border) * shares.grid.spacing_mm
        places_mm -= np.average(places_mm, axis=0, weights=weights)
        to_mm = count / (count + np.count_nonzero(mask))
        mask[border] = _centred_choice(weights + depth[border], places_mm, count, _NEAR_ENOUGH_MM / to_mm)
    return shares.with_array(mask).trimmed()


def _centred_choice(scores: np.ndarray, places_mm: np.ndarray, count: int, tolerance_mm: float) -> np.ndarray:
    """Chooses the highest scores, once they are tilted until the chosen places' mean is zero."""
    steps = _FIRST_TILT / places_mm.std(axis=0).clip(min=1e-3)
    tilt, last_signs, tries = np.zeros(3), np.zeros(3), []
    for _ in range(_ROUNDS):
        chosen = np.argpartition(places_mm @ tilt - scores, count - 1)[:count]
        error_mm = places_mm[chosen].mean(axis=0)
        tries.append((float(np.linalg.norm(error_mm)), chosen))
        if tries[-1][0] < tolerance_mm:
            break
        signs = np.sign(error_mm) * (np.abs(error_mm) > tolerance_mm / 2)
        steps *= np.select([signs * last_signs > 0, signs * last_signs < 0], [1.3, 0.5], 1)
        tilt, last_signs = tilt + signs * steps, signs
    return np.isin(np.arange(len(scores)), min(tries, key=lambda each: each[0])[1])
