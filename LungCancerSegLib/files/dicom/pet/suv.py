"""From a PET's stored values to body-weight SUV, by its headers. What they leave open is refused, never assumed."""

import math
import re
from collections.abc import Sequence

from pydicom import Dataset

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_decay import decay_correction, dose_shares_left
from LungCancerSegLib.files.dicom.pet.suv_fields import OTHER_SERIES, Undecided, missing, named, no_suv
from LungCancerSegLib.files.dicom.pet.suv_scale import (
    ACTIVITY,
    IsEmpty,
    Scaling,
    philips_suv_per_bq_ml,
    stated_scalings,
)
from LungCancerSegLib.files.dicom.pet.suv_slices import only_word, shared, usual_number
from LungCancerSegLib.files.dicom.pet.suv_tracer import half_life_of, tracer_of
from LungCancerSegLib.files.pet import SuvBasis

WEIGHTS_KG = (2, 500)
_HEIGHTS_CM = (40, 260)
_LEAST_GRAMS, _MOST_METRES = 1000, 3
_MOST_MBQ, MOST_MCI = 10_000, 30
_DOSES_BQ = (1e6, 1e10)
_DOSE = "RadionuclideTotalDose"
_ATTENUATION_UNKNOWN = Caution(
    "attenuation_unknown",
    "The PET does not say whether it is corrected for attenuation. If it is not, its SUV is far too low.",
)
_DESCRIBED_AS_UNCORRECTED = Caution(
    "attenuation_unknown",
    "The PET is corrected for attenuation by its header, but not by its description. If it is not, its SUV is far "
    "too low.",
)
_UNCORRECTED_WORDS = re.compile(r"(?<![A-Z])(NAC|NON?[ _-]?AC|UNCORRECTED)(?![A-Z])")
_CORRECTED_WORDS = re.compile(r"(?<![A-Z])(CT)?AC(?![A-Z])")
_METHOD = "AttenuationCorrectionMethod"


def suv_scalings(frames: Sequence[Dataset], is_empty: IsEmpty, warn: Warn) -> tuple[list[Scaling], SuvBasis]:
    """Each slice's scaling from stored values to body-weight SUV, and the figures that went into it.

    `frames` are as `frame_attributes` gives them.
    """
    _check_attenuation(frames, warn)
    scalings, unit = stated_scalings(frames, is_empty)
    if unit == ACTIVITY:
        factors, basis = _suv_per_bq_ml(frames, warn)
    else:
        factors = [_to_body_weight(frames, unit)] * len(frames)
        basis = SuvBasis() if unit == "BW" else SuvBasis(weight_kg(frames))
    return [scaling.times(factor) for scaling, factor in zip(scalings, factors, strict=True)], basis


def _check_attenuation(frames: Sequence[Dataset], warn: Warn) -> None:
    if not may_be_attenuation_corrected(frames):
        if not any(fields.word(frame, _METHOD) == "NONE" for frame in frames):
            raise no_suv(f"it is not corrected for attenuation, by its {named('CorrectedImage')}", OTHER_SERIES)
        cause = f"it is not corrected for attenuation, by its {named(_METHOD)}"
        if any("ATTN" in fields.word(frame, "CorrectedImage") for frame in frames):
            cause = f"its {named('CorrectedImage')} lists attenuation, but its {named(_METHOD)} is NONE"
        raise no_suv(cause, OTHER_SERIES)
    rest, denials = _UNCORRECTED_WORDS.subn("", fields.word(frames[0], "SeriesDescription"))
    if not _attenuation_statements(frames):
        warn(_ATTENUATION_UNKNOWN)
    elif denials and not _CORRECTED_WORDS.search(rest):
        warn(_DESCRIBED_AS_UNCORRECTED)


def may_be_attenuation_corrected(frames: Sequence[Dataset]) -> bool:
    """Whether the headers say that the PET is corrected for attenuation, or say nothing."""
    statements = _attenuation_statements(frames)
    return not statements or bool(shared(statements))


def _attenuation_statements(frames: Sequence[Dataset]) -> list[bool]:
    """Whether it is corrected for attenuation, by each slice that says."""
    statements = []
    for frame in frames:
        stated, corrections = fields.word(frame, "AttenuationCorrected"), fields.word(frame, "CorrectedImage")
        if fields.word(frame, _METHOD) == "NONE":
            statements.append(False)
        elif stated or corrections:
            statements.append(stated != "NO" and (not corrections or "ATTN" in corrections))
    return statements


def _suv_per_bq_ml(frames: Sequence[Dataset], warn: Warn) -> tuple[list[float], SuvBasis]:
    """Each slice's SUV for 1 Bq/ml. Philips' own factors stand in where the rest is undecided, and else must agree."""
    philips = philips_suv_per_bq_ml(frames)
    try:
        kg, dose_bq, shares = weight_kg(frames), _dose_bq(frames, warn), dose_shares_left(frames)
    except Undecided:
        if philips is None:
            raise
        return [philips[0]] * len(frames), SuvBasis()
    factors = [1000 * kg / dose_bq / share for share in shares]
    if philips and not math.isclose(factors[0], philips[0], rel_tol=fields.MOST_DISAGREEMENT, abs_tol=philips[1]):
        raise no_suv(
            f"an SUV of 1 is {1 / factors[0]:.0f} Bq/ml by its weight, dose and times, "
            f"but {1 / philips[0]:.0f} Bq/ml by its Philips scale factors (7053,1000) and (7053,1009)",
            "Have the weight, dose and times checked at the scanner, and export the PET again.",
        )
    if decay_correction(frames) == "ADMIN":
        return factors, SuvBasis(kg, dose_bq / 1e6)
    half_life_min = half_life_of(frames) / 60
    return factors, SuvBasis(kg, dose_bq / 1e6, math.log2(1 / max(shares)) * half_life_min, half_life_min)


def _dose_bq(frames: Sequence[Dataset], warn: Warn) -> float:
    """The injected dose. DICOM asks for Bq in classic images and MBq in enhanced ones, but scanners write either."""
    stated = usual_number(frames, lambda frame: fields.positive(tracer_of(frame), _DOSE), _DOSE)
    dose_bq = stated * 1e6 if stated < _MOST_MBQ else stated
    if not _DOSES_BQ[0] <= dose_bq <= _DOSES_BQ[1]:
        raise no_suv(f"its {named(_DOSE)} is {stated:g}, which is no dose in Bq or in MBq")
    if dose_bq != stated and "DecayCorrected" not in frames[0]:
        text = f"The PET gives its dose as {stated:g}, which was read as MBq."
        if stated <= MOST_MCI:
            text += " If it is in mCi, the SUV is 37 times too high."
        warn(Caution("dose_in_mbq", text))
    return dose_bq


def weight_kg(frames: Sequence[Dataset]) -> float:
    stated = _stated(frames, "PatientWeight")
    return _plausible(stated / 1000 if stated >= _LEAST_GRAMS else stated, WEIGHTS_KG, "PatientWeight", stated)


def height_cm(frames: Sequence[Dataset]) -> float:
    stated = _stated(frames, "PatientSize")
    return _plausible(stated * 100 if stated <= _MOST_METRES else stated, _HEIGHTS_CM, "PatientSize", stated)


def _to_body_weight(frames: Sequence[Dataset], suv_type: str) -> float:
    """The factor from an SUV of that type, as DICOM names them."""
    if suv_type == "BW":
        return 1.0
    if suv_type not in ("BSA", "IBW", "LBM", "LBMJAMES128", "LBMJANMA"):
        raise no_suv(f"its {named('SUVType')} is {suv_type}")
    kg, cm = weight_kg(frames), height_cm(frames)
    if suv_type == "BSA":
        du_bois_cm2 = 71.84 * kg**0.425 * cm**0.725
        return float(1000 * kg / du_bois_cm2)
    male_kg, female_kg = _masses_kg(suv_type, kg, cm)
    if not (sex := only_word(frames, "PatientSex")):
        raise missing("PatientSex")
    mass_kg = {"M": male_kg, "F": female_kg, "O": (male_kg + female_kg) / 2}.get(sex)
    if mass_kg is None:
        raise no_suv(f"its {named('PatientSex')} is {sex}, and an SUV of the type {suv_type} depends on it")
    if mass_kg <= 0:
        raise no_suv(f"the formula for its {named('SUVType')}, {suv_type}, fails at this weight and height")
    return kg / mass_kg


def _masses_kg(suv_type: str, kg: float, cm: float) -> tuple[float, float]:
    """The lean or ideal body mass of a man and of a woman of this weight and height."""
    if suv_type == "IBW":
        return 48.0 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)
    if suv_type == "LBMJANMA":
        bmi = kg / (cm / 100) ** 2
        return 9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)
    james = 128 if suv_type == "LBMJAMES128" else 120
    return 1.10 * kg - james * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2


def _stated(frames: Sequence[Dataset], keyword: str) -> float:
    return usual_number(frames, lambda frame: fields.positive(frame, keyword), keyword)


def _plausible(value: float, limits: tuple[int, int], keyword: str, stated: float) -> float:
    if not limits[0] <= value <= limits[1]:
        raise no_suv(f"its {named(keyword)} is {stated:g}, which no patient has", "Have it corrected at the scanner.")
    return value
