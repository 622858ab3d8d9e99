"""From a PET's stored values to body-weight SUV, by its headers. What they leave open is refused, never assumed."""

import math
from collections.abc import Callable, Sequence

from pydicom import Dataset

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_body import to_body_weight, weight_kg
from LungCancerSegLib.files.dicom.pet.suv_decay import dose_shares_left, tracer_of
from LungCancerSegLib.files.dicom.pet.suv_fields import OTHER_SERIES, Undecided, named, no_suv
from LungCancerSegLib.files.dicom.pet.suv_scale import (
    ACTIVITY,
    IsEmpty,
    Scaling,
    philips_suv_per_bq_ml,
    stated_scalings,
)
from LungCancerSegLib.files.dicom.pet.suv_slices import shared, usual_number

_MOST_MBQ = 10_000
_DOSES_BQ = (1e6, 1e10)
_DOSE = "RadionuclideTotalDose"
_ATTENUATION_UNKNOWN = Caution(
    "attenuation_unknown",
    "The PET does not say whether it is corrected for attenuation. If it is not, its SUV is far too low.",
)


def suv_scalings(frames: Sequence[Dataset], is_empty: IsEmpty, warn: Callable[[Caution], None]) -> list[Scaling]:
    """To body-weight SUV, for each of a series' slices, as `frame_attributes` gives them."""
    if not may_be_attenuation_corrected(frames):
        raise no_suv(f"it is not corrected for attenuation, by its {named('CorrectedImage')}", OTHER_SERIES)
    if not _attenuation_statements(frames):
        warn(_ATTENUATION_UNKNOWN)
    scalings, unit = stated_scalings(frames, is_empty)
    factors = _suv_per_bq_ml(frames, warn) if unit == ACTIVITY else [to_body_weight(frames, unit)] * len(frames)
    return [scaling.times(factor) for scaling, factor in zip(scalings, factors, strict=True)]


def may_be_attenuation_corrected(frames: Sequence[Dataset]) -> bool:
    """True unless the headers say otherwise."""
    statements = _attenuation_statements(frames)
    return not statements or bool(shared(statements))


def _attenuation_statements(frames: Sequence[Dataset]) -> list[bool]:
    """Whether it is corrected for attenuation, by each slice that says."""
    statements = []
    for frame in frames:
        stated, corrections = fields.word(frame, "AttenuationCorrected"), fields.word(frame, "CorrectedImage")
        if stated or corrections:
            statements.append(stated != "NO" and (not corrections or "ATTN" in corrections))
    return statements


def _suv_per_bq_ml(frames: Sequence[Dataset], warn: Callable[[Caution], None]) -> list[float]:
    """For each slice. Philips' own factors answer where the rest is undecided, and must otherwise agree with it."""
    philips = philips_suv_per_bq_ml(frames)
    try:
        grams_per_bq = 1000 * weight_kg(frames) / _dose_bq(frames, warn)
        factors = [grams_per_bq / share for share in dose_shares_left(frames)]
    except Undecided:
        if philips is None:
            raise
        return [philips[0]] * len(frames)
    if philips and not math.isclose(factors[0], philips[0], rel_tol=fields.MOST_DISAGREEMENT, abs_tol=philips[1]):
        raise no_suv(
            f"an SUV of 1 is {1 / factors[0]:.0f} Bq/ml by its weight, dose and times, "
            f"but {1 / philips[0]:.0f} Bq/ml by its Philips scale factors (7053,1000) and (7053,1009)",
            "Have the weight, dose and times checked at the scanner, and export the PET again.",
        )
    return factors


def _dose_bq(frames: Sequence[Dataset], warn: Callable[[Caution], None]) -> float:
    """DICOM asks for Bq in a classic image and for MBq in an enhanced one, and scanners write either in both."""
    stated = usual_number(frames, lambda frame: fields.positive(tracer_of(frame), _DOSE), _DOSE)
    dose_bq = stated * 1e6 if stated < _MOST_MBQ else stated
    if not _DOSES_BQ[0] <= dose_bq <= _DOSES_BQ[1]:
        raise no_suv(f"its {named(_DOSE)} is {stated:g}, which is no dose in Bq or in MBq")
    if dose_bq != stated and "DecayCorrected" not in frames[0]:
        warn(Caution("dose_in_mbq", f"The PET gives its dose as {stated:g}, which was read as MBq."))
    return dose_bq
