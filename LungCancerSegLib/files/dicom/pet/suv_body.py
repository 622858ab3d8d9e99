"""The patient's weight, and the other measures of the body that a scanner may have divided by."""

from collections.abc import Sequence

from pydicom import Dataset

from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_fields import missing, named, no_suv
from LungCancerSegLib.files.dicom.pet.suv_slices import only_word, usual_number

_WEIGHTS_KG = (2, 500)
_HEIGHTS_CM = (40, 260)
_LEAST_GRAMS, _MOST_METRES = 1000, 3


def weight_kg(frames: Sequence[Dataset]) -> float:
    stated = _stated(frames, "PatientWeight")
    return _plausible(stated / 1000 if stated >= _LEAST_GRAMS else stated, _WEIGHTS_KG, "PatientWeight", stated)


def to_body_weight(frames: Sequence[Dataset], suv_type: str) -> float:
    """The factor from an SUV of that type, as DICOM names them."""
    if suv_type == "BW":
        return 1.0
    if suv_type not in ("BSA", "IBW", "LBM", "LBMJAMES128", "LBMJANMA"):
        raise no_suv(f"its {named('SUVType')} is {suv_type}")
    kg, stated = weight_kg(frames), _stated(frames, "PatientSize")
    cm = _plausible(stated * 100 if stated <= _MOST_METRES else stated, _HEIGHTS_CM, "PatientSize", stated)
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
    """Of a man and of a woman."""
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
