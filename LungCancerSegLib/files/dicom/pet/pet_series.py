"""Finding a PET series among DICOM files, and reading it as body-weight SUV."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.dicom.datasets import (
    damaged,
    frame_attributes,
    open_dataset,
    quiet_pydicom,
    refusing_damage,
)
from LungCancerSegLib.files.dicom.images.pixels import read_slices
from LungCancerSegLib.files.dicom.images.series import ImageSeries
from LungCancerSegLib.files.dicom.images.slices import Slice
from LungCancerSegLib.files.dicom.images.stack import stack_of
from LungCancerSegLib.files.dicom.images.tree import scan_tree
from LungCancerSegLib.files.dicom.pet.suv import may_be_attenuation_corrected, suv_scalings
from LungCancerSegLib.files.dicom.pet.suv_plausibility import plausibility_warnings
from LungCancerSegLib.files.dicom.pet.suv_scale import check_single_mappings
from LungCancerSegLib.files.pet import PetScan
from LungCancerSegLib.imaging.volume import Volume

_MOST_DRIFT_SLICES = 0.25


def pet_series_in(*paths: Path) -> tuple[ImageSeries, ...]:
    """The PET series under the paths, with each gate or time frame as one. Raises if there is none."""
    tree = scan_tree(*paths, modality="PT")
    if tree.series:
        return tree.series
    if tree.unreadable:
        raise damaged(tree.unreadable[0])
    if others := ", ".join(sorted(filter(None, tree.others))):
        raise InputError(f"There is no PET here, only {others}. Give a PET series.")
    raise InputError("There are no DICOM images here. Give a PET's DICOM folder, or one volume file.")


@quiet_pydicom
def chosen_pet_series(found: Sequence[ImageSeries], selector: str | None) -> ImageSeries:
    """The series that `selector` names, or else the only one that may be corrected for attenuation."""
    if selector:
        chosen = [s for s in found if s.answers_to(selector)]
    else:
        chosen = [s for s in found if may_be_attenuation_corrected(_frames(s.slices[:3]))] or list(found[:1])
    if len(chosen) == 1:
        return chosen[0]
    cause = f"There are {len(chosen)} PET series or frames" if chosen else f"No PET series matches '{selector}'"
    listing = "; ".join(series.summary for series in chosen or found)
    raise SettingNeeded(f"{cause}. Choose one{{how}}: {listing}", "pet-series")


@quiet_pydicom
def read_suv(series: ImageSeries) -> PetScan:
    """Reads the series as float32 SUV. No slice is interpolated, since a missing one may have held the maximum."""
    warnings = [each for each in series.warnings if each.kind in ("stray_images", "repeated_slices")]
    stack = stack_of(series)
    drift = np.abs(stack.places - np.arange(len(stack.places))).max()
    if drift > _MOST_DRIFT_SLICES:
        raise InputError("The PET has missing or unevenly spaced slices, which could hide its SUVmax. Export it again.")
    frames = _frames(series.slices)

    def is_empty(index: int) -> bool:
        return not read_slices([series.slices[index]], lambda stored, _: stored != 0, bool).any()

    with refusing_damage(series.files[0]):
        in_order, basis = suv_scalings(frames, is_empty, warnings.append)
    scalings = dict(zip(series.slices, in_order, strict=True))

    def rescaled(stored: np.ndarray, item: Slice) -> np.ndarray:
        return stored * scalings[item].slope + scalings[item].intercept

    suv = Volume(read_slices(series.slices, rescaled, np.float32), stack.grid)
    with refusing_damage(series.files[0]):
        warnings += plausibility_warnings(suv, frames, basis)
    return PetScan(suv, tuple(dict.fromkeys(warnings)), series, basis)


def _frames(slices: Sequence[Slice]) -> list[Dataset]:
    by_file = {}
    for path in dict.fromkeys(item.file.path for item in slices):
        with refusing_damage(path):
            header = open_dataset(path, stop_before_pixels=True)
            check_single_mappings(header)
            by_file[path] = frame_attributes(header)
    return [by_file[item.file.path][item.frame] for item in slices]
