"""Local deformable registration of a lesion's pattern, and the mask that follows from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.itk import itk_geometry, to_itk
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.pattern import LUNG_HU, Pattern, moved, padded, sampled
from LungCancerSegLib.motion.voxelising import whole_voxels


@dataclass(frozen=True)
class DemonsSettings:
    """Of the demons algorithm. The deformation is smoothed over `smoothing_voxels` after each iteration."""

    iterations: int
    smoothing_voxels: float


@dataclass(frozen=True, eq=False)
class Match:
    """`seen` is the new scan around the lesion. `field` takes its points to the pattern's, by LPS mm."""

    pattern: Pattern
    seen: Volume
    field: sitk.Image

    def warped(self, volume: Volume, grid: Grid | None = None, outside: float | None = None) -> np.ndarray:
        """A volume of the pattern's scan, as it lies on the new one; by default on the grid of `seen`."""
        grid = grid or self.seen.grid
        transform = sitk.DisplacementFieldTransform(sitk.Image(self.field))
        geometry = (grid.shape[::-1], transform, sitk.sitkLinear, *itk_geometry(grid))
        image = sitk.Resample(to_itk(volume), *geometry, outside or 0, sitk.sitkFloat32, outside is None)
        return sitk.GetArrayFromImage(image)

    @cached_property
    def expected(self) -> Pattern:
        """The pattern as it should look on the new scan."""
        image = self.pattern.image
        inside, *weightings = (
            self.warped(image.with_array(each)) for each in (self.pattern.inside, *self.pattern.weightings)
        )
        return Pattern(self.seen.with_array(self.warped(image)), inside, tuple(weightings))

    def mask_on(self, lattice: Grid, mask: Volume) -> Volume:
        """The pattern's mask on the new scan's voxels."""
        inside = self.seen.with_array(self.expected.inside > 0.05).trimmed()
        grid = Region.of(inside.grid).widened(lattice.spacing_mm.max()).on(lattice)
        if not inside.array.any() or 0 in grid.shape:
            return empty_mask(lattice)
        mask = padded(mask.with_array(mask.array.astype(np.float32)), 2)
        return whole_voxels(Volume(self.warped(mask, grid, 0.0), grid))


def match(pattern: Pattern, ct: Volume, shift_mm: np.ndarray, settings: DemonsSettings) -> Match:
    seen = _with_lung_of(pattern, sampled(ct, moved(pattern.image.grid, shift_mm)))
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(settings.iterations)
    demons.SetStandardDeviations(settings.smoothing_voxels)
    demons.SetMaximumRMSError(0)
    field = demons.Execute(to_itk(seen), to_itk(seen.with_array(pattern.image.array)))
    whole = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(field) - shift_mm, isVector=True)
    whole.CopyInformation(field)
    return Match(pattern, seen, whole)


def _with_lung_of(pattern: Pattern, seen: Volume) -> Volume:
    """Lung is denser after breathing out, which would otherwise pass for a larger tumour."""
    lung = ndimage.binary_erosion((pattern.image.array < LUNG_HU) & (seen.array < LUNG_HU) & (pattern.inside < 0.1))
    if np.count_nonzero(lung) < 50:
        return seen
    return seen.with_array(seen.array * np.float32(np.median(pattern.image.array[lung]) / np.median(seen.array[lung])))
