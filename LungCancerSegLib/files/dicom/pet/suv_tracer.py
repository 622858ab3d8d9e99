"""What a PET's header says was injected."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from pydicom import Dataset

from LungCancerSegLib.files.dicom.pet import suv_fields as fields
from LungCancerSegLib.files.dicom.pet.suv_fields import CHECK_ENTRIES, missing, named, no_suv
from LungCancerSegLib.files.dicom.pet.suv_slices import if_known, shared, usual_number
from LungCancerSegLib.files.dicom.references import items


class _Nuclide(NamedTuple):
    symbol: str
    element: str
    mass_number: int
    half_life_min: float

    def is_named_by(self, name: str) -> bool:
        """Whether the name, in capitals, is one such as "^18^FLUORINE", "18F" or "F-18"."""
        words = set(re.findall(r"[A-Z]+|\d+", name))
        return str(self.mass_number) in words and bool(words & {self.symbol.upper(), self.element.upper()})

    def has_half_life(self, seconds: float) -> bool:
        return math.isclose(seconds / 60, self.half_life_min, rel_tol=_HALF_LIFE_ROUNDING)


_HALF_LIFE_ROUNDING = 0.05
_FLUORINE = _Nuclide("F", "fluorine", 18, 109.77)
_FLUORINE_CODES = ("C-111A1", "77004003")
_NUCLIDES = (
    _FLUORINE,
    _Nuclide("C", "carbon", 11, 20.36),
    _Nuclide("N", "nitrogen", 13, 9.97),
    _Nuclide("O", "oxygen", 15, 2.04),
    _Nuclide("Cu", "copper", 64, 762),
    _Nuclide("Ga", "gallium", 68, 67.7),
    _Nuclide("Rb", "rubidium", 82, 1.26),
    _Nuclide("Zr", "zirconium", 89, 4705),
    _Nuclide("Y", "yttrium", 90, 3843),
    _Nuclide("I", "iodine", 124, 6013),
)
_FDG = re.compile("FDG|DEOXYGLUCOSE")
_TRACERS, _HALF_LIFE = "RadiopharmaceuticalInformationSequence", "RadionuclideHalfLife"


def tracer_of(frame: Dataset) -> Dataset:
    tracers = items(frame, _TRACERS)
    if len(tracers) > 1:
        raise no_suv(f"its {named(_TRACERS)} lists several injections")
    if not tracers:
        raise missing(_TRACERS)
    return tracers[0]


def half_life_of(frames: Sequence[Dataset]) -> float:
    """The half-life in seconds. Refuses one that is not the half-life of the nuclide that the header names."""
    seconds = usual_number(frames, lambda frame: fields.positive(tracer_of(frame), _HALF_LIFE), _HALF_LIFE)
    nuclide = shared([nuclide for frame in frames if (nuclide := _nuclide(frame))])
    if nuclide and not nuclide.has_half_life(seconds):
        raise no_suv(
            f"its {named(_HALF_LIFE)} is {seconds / 60:.4g} minutes, but its tracer is of "
            f"{nuclide.symbol}-{nuclide.mass_number}, which has {nuclide.half_life_min:.4g}",
            CHECK_ENTRIES,
        )
    return seconds


def is_fdg(frames: Sequence[Dataset]) -> bool:
    """Whether the tracer is FDG, by its name and its half-life. Scanners keep that name as a default for others."""
    return any(map(_names_fdg, frames)) and _FLUORINE.has_half_life(if_known(lambda: half_life_of(frames)) or 0)


def _nuclide(frame: Dataset) -> _Nuclide | None:
    """The nuclide by its name, since headers give wrong codes for the rarer ones. Else by F-18's code, or by FDG."""
    for code in items(frame, _TRACERS, "RadionuclideCodeSequence"):
        if name := fields.word(code, "CodeMeaning"):
            return next((nuclide for nuclide in _NUCLIDES if nuclide.is_named_by(name)), None)
        if value := fields.word(code, "CodeValue"):
            return _FLUORINE if value in _FLUORINE_CODES else None
    return _FLUORINE if _names_fdg(frame) else None


def _names_fdg(frame: Dataset) -> bool:
    names = [fields.word(tracer, "Radiopharmaceutical") for tracer in items(frame, _TRACERS)]
    names += [fields.word(code, "CodeMeaning") for code in items(frame, _TRACERS, "RadiopharmaceuticalCodeSequence")]
    return any(map(_FDG.search, names))
