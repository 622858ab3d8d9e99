"""Whether a PET's SUV, and the figures that it came from, are physically possible and likely."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv import MOST_MCI, WEIGHTS_KG, height_cm, weight_kg
from LungCancerSegLib.files.dicom.pet.suv_decay import first_bed_after_injection_s
from LungCancerSegLib.files.dicom.pet.suv_fields import CHECK_ENTRIES, named, no_suv
from LungCancerSegLib.files.dicom.pet.suv_slices import if_known
from LungCancerSegLib.files.dicom.pet.suv_tracer import is_fdg
from LungCancerSegLib.files.pet import SuvBasis
from LungCancerSegLib.imaging.volume import Volume

_MOST_LIKELY_DOSES, _MOST_POSSIBLE_DOSES = 1.2, 1.5
"""How many times the dose an image may hold. A total-body scan holds it once, give or take the calibration."""
_BODY_MASS_INDICES = (7, 130)
_WHOLE_PHANTOM = 0.8
_LEAST_FDG_TYPICAL, _MOST_FDG_BACKGROUND = 0.15, 2.0
_BACKGROUND_SHARE, _TYPICAL_SHARE = 0.05, 0.25
"""Shares of the activity. They are small because the brain or the bladder may hold most of it."""
_MOST_SAMPLES = 200_000
_LEAST_UPTAKE_MIN, _MOST_FDG_UPTAKE_MIN = 10, 360
_SLOW_HALF_LIFE_MIN = 60
"""Tracers with a shorter half-life are often scanned at once."""


def plausibility_warnings(suv: Volume, frames: Sequence[Dataset], basis: SuvBasis) -> Iterator[Caution]:
    """Warnings about what is unlikely. Raises InputError for what is impossible."""
    kg = if_known(partial(weight_kg, frames))
    # SUV times litres is the weight over which the image's activity would give an SUV of 1.
    doses = float(suv.array.sum(dtype=float)) * suv.grid.voxel_volume_cm3 / 1000 / (kg or WEIGHTS_KG[1])
    background, typical = _activity_quantiles(suv.array, (_BACKGROUND_SHARE, _TYPICAL_SHARE))
    suspects = f"It was worked out from {basis}." if basis.dose_mbq else f"Its {named('Units')} may be wrong."
    if doses > _MOST_POSSIBLE_DOSES:
        if basis.dose_mbq and basis.dose_mbq <= MOST_MCI:
            suspects += " The dose may be in mCi."
        amount = f"{doses:.1f}" if kg else f"at least {doses:.1f}"
        raise no_suv(f"the image would hold {amount} times the injected dose", f"{suspects} {CHECK_ENTRIES}")
    # A phantom is given its true weight and any height. It holds the whole dose, at an SUV of 1.
    is_phantom = doses > _WHOLE_PHANTOM and _WHOLE_PHANTOM < typical < 1 / _WHOLE_PHANTOM
    if kg and not is_phantom:
        _check_weight_fits_height(kg, if_known(partial(height_cm, frames)))
    is_static = not any("DYNAMIC" in fields.word(one, key) for one in frames for key in ("SeriesType", "ImageType"))
    is_static_fdg = is_static and is_fdg(frames)
    if doses > _MOST_LIKELY_DOSES:
        yield _unlikely_suv("high", f"the image would hold {doses:.1f} times the injected dose", suspects)
    elif is_static_fdg and background > _MOST_FDG_BACKGROUND:
        yield _unlikely_suv("high", f"nearly all the body is above {background:.1f}, and FDG gives about 1", suspects)
    elif is_static_fdg and 0 < typical < _LEAST_FDG_TYPICAL:
        yield _unlikely_suv("low", f"much of the body is below {typical:.2g}, and FDG gives about 1", suspects)
    if is_static:
        yield from _uptake_time_warnings(frames, basis, is_static_fdg)


def _unlikely_suv(direction: str, cause: str, suspects: str) -> Caution:
    return Caution("unlikely_suv", f"The PET's SUV is probably too {direction}: {cause}. {suspects}")


def _activity_quantiles(suv: np.ndarray, shares: Sequence[float]) -> list[float]:
    """The SUVs below which these shares of the activity lie. Air has none, so no outline of the body is needed."""
    step = max(1, round((suv.size / _MOST_SAMPLES) ** (1 / 3)))
    sample = suv[::step, ::step, ::step]
    values = np.sort(sample[sample > 0])
    if not values.size:
        return [0.0] * len(shares)
    below = np.cumsum(values, dtype=float)
    return [float(values[np.searchsorted(below, share * below[-1])]) for share in shares]


def _check_weight_fits_height(kg: float, cm: float | None) -> None:
    if cm and not _BODY_MASS_INDICES[0] <= kg / (cm / 100) ** 2 <= _BODY_MASS_INDICES[1]:
        sizes = f"its {named('PatientWeight')} is {kg:g} kg and its {named('PatientSize')} is {cm / 100:g} m"
        raise no_suv(f"{sizes}, which no patient has together", CHECK_ENTRIES)


def _uptake_time_warnings(frames: Sequence[Dataset], basis: SuvBasis, fdg: bool) -> Iterator[Caution]:
    minutes = basis.uptake_time_min
    if minutes is None or (basis.half_life_min or 0) < _SLOW_HALF_LIFE_MIN:
        return
    if fdg and minutes > _MOST_FDG_UPTAKE_MIN:
        text = f"The PET began {minutes / 60:.1f} hours after the injection by its header, which is very late for FDG."
        yield Caution("unlikely_uptake_time", f"{text} If the injection was later, its SUV is too high.")
    elif minutes < (_LEAST_UPTAKE_MIN if fdg else 1):
        # Late frames that were summed from a dynamic scan are still corrected to its start.
        first_bed_s = if_known(partial(first_bed_after_injection_s, frames))
        if first_bed_s is None or first_bed_s < 60 * _LEAST_UPTAKE_MIN:
            text = f"The PET began {round(minutes)} minutes after the injection by its header, but is not dynamic."
            yield Caution("unlikely_uptake_time", f"{text} If the injection was earlier, its SUV is too low.")
