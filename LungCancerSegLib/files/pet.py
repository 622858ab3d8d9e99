"""Reading a PET as body-weight SUV, from DICOM or from a volume file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.volumes.volume_files import (
    is_volume_file,
    read_volume_file,
    require_existing,
    require_no_series,
)
from LungCancerSegLib.imaging.identity import Identifiers, require_one_frame
from LungCancerSegLib.imaging.volume import Volume

if TYPE_CHECKING:
    from LungCancerSegLib.files.dicom.images.series import ImageSeries

_SUV_RANGE = (-100, 2000)
"""Wide enough for an injection site. Activity in Bq/ml lies far above it, and a CT's air below."""


@dataclass(frozen=True)
class SuvBasis:
    """The header's figures that SUV was worked out from. One that was not used is None. `str()` lists them.

    `dose_mbq` is the activity at the injection. `uptake_time_min` runs from then to the time that the values are
    corrected to, or to the first bed position if they are not corrected for decay.
    """

    weight_kg: float | None = None
    dose_mbq: float | None = None
    uptake_time_min: float | None = None
    half_life_min: float | None = None

    def __str__(self) -> str:
        figures = (
            ("weight", self.weight_kg, "kg"),
            ("dose", self.dose_mbq, "MBq"),
            ("uptake time", self.uptake_time_min, "min"),
            ("half-life", self.half_life_min, "min"),
        )
        used = [f"{name} {round(value, 1):g} {unit}" for name, value, unit in figures if value is not None]
        if not self.dose_mbq:
            used.insert(0, "the PET's own SUV values or factors")
        return ", ".join(used)


@dataclass(frozen=True)
class PetScan:
    """A PET. `suv` is float32 body-weight SUV on its own grid. `series` is None unless it came from DICOM."""

    suv: Volume
    warnings: tuple[Caution, ...] = ()
    series: ImageSeries | None = None
    basis: SuvBasis = SuvBasis()


def read_pet(path: str | PathLike[str], series: str | None = None, *, is_suv: bool = False) -> PetScan:
    """Reads a PET as body-weight SUV (g/ml), indexed [slice, row, column] on its own grid in LPS mm.

    Args:
        path: A DICOM folder, a multi-frame DICOM file, or a volume file.
        series: Chooses among a folder's PET series, by UID, number or description.
        is_suv: States that a volume file holds body-weight SUV. Such a file has no units, and is refused without it.

    Raises:
        InputError: There is no single PET at `path`, or its headers do not settle the SUV or give an impossible one.

    Example:
        >>> pet = read_pet("pet-folder")
        >>> print(pet.suv.array.max(), *pet.warnings)
    """
    path = Path(path)
    require_existing(path)
    if not is_volume_file(path):
        from LungCancerSegLib.files.dicom.pet.pet_series import chosen_pet_series, pet_series_in, read_suv

        if is_suv:
            raise InputError("A DICOM PET states its own units. Only a volume file can be declared to hold SUV.")
        return read_suv(chosen_pet_series(pet_series_in(path), series))
    require_no_series(path, series)
    if not is_suv:
        remedy = "Give the PET's DICOM folder or, if the file holds body-weight SUV, say so{how}."
        raise SettingNeeded(f"A volume file does not state its units. {remedy}", "pet-is-suv")
    file = read_volume_file(path)
    suv = Volume(file.layers[0].astype(np.float32, copy=False), file.grid)
    check_could_be_suv(suv)
    return PetScan(suv, file.warnings)


def check_pet_goes_with(pet: PetScan, others: Mapping[str, Identifiers]) -> bool:
    """Refuses inputs of different patients or frames. Returns whether headers tie the PET to one of the `others`."""
    own = pet.series.identifiers if pet.series else Identifiers()
    remedy = "Give the PET that was taken with this CT, or register the two in Slicer and measure there."
    require_one_frame({**others, "the PET": own}, remedy)
    return any(own.same_frame(other) for other in others.values())


def check_could_be_suv(volume: Volume) -> None:
    """Refuses values that are far outside the range of SUV. NaN stands for a place that was not scanned."""
    lowest, highest = (float(extreme.reduce(volume.array, axis=None)) for extreme in (np.fmin, np.fmax))
    if not _SUV_RANGE[0] < lowest <= highest < _SUV_RANGE[1]:
        raise InputError(
            f"The PET's values run from {lowest:.0f} to {highest:.0f}, so they are not SUV. Use its DICOM files."
        )
