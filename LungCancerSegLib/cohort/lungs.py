"""The lung mask that LuCa gets from the user's own contours. `train`, `batch` and `segment` all make it here."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.cohort.contours import ContourSource
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.anatomy import Chest, coarse_copy, find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume

NO_LUNG_CONTOURS = "It has no contours of the lungs."

_LEAST_SHARE_COVERED = 0.8
_LUNG = r"lung(?:s|en?)?|poumons?|pulmon(?:es)?|polmon[ei]"
_QUALIFIER = (
    r"[lr]t?|left|right|li|re|links|rechts|[gd]|gauche|droit|sx|dx|(?:ipsi|contra)(?:lateral)?|"
    r"tot(?:al)?|both|whole|all|bilat(?:eral)?|combined|gesamt|upper|middle|lower|lobe|of"
)
_LUNG_NAME = re.compile(rf"(?:{_QUALIFIER})*(?:(?:{_LUNG})(?:{_QUALIFIER})*){{1,2}}")
_LONGEST_NAME = 64
_NAMELESS = re.compile(r"(label|segment)[ _]?\d+")


class NoUsableLungs(InputError):
    """The case's lung contours are absent, unreadable or incomplete, so the model is not to blame."""


@dataclass(frozen=True)
class LungSource:
    """Where a case's lungs are: in the first of `choices` that has any. `is_dedicated` if given as a lung mask."""

    choices: tuple[ContourSource, ...]
    is_dedicated: bool = False

    @classmethod
    def dedicated(cls, file: ContourSource) -> "LungSource":
        return cls((file,), is_dedicated=True)

    @property
    def files(self) -> list[Path]:
        return [choice.path for choice in self.choices if choice.path and choice.path.is_file()]


def is_lung_name(name: str) -> bool:
    """Whether the name is that of a lung, a lobe or both lungs, and not 'PTV_lung', 'Lung tumour' or 'Lungs-GTV'."""
    return len(name) <= _LONGEST_NAME and bool(_LUNG_NAME.fullmatch(re.sub(r"[\W\d_]", "", name.casefold())))


def case_lungs(source: LungSource | None, scan: Scan) -> Volume:
    """The lungs of a cohort's case. Any warning is an error here, as nobody would see it before figures are made."""

    def refuse(warning: Caution) -> None:
        raise InputError(str(warning))

    if source is None:
        raise NoUsableLungs(NO_LUNG_CONTOURS)
    reasons = []
    for choice in source.choices:
        try:
            return given_lungs(choice.file, scan, refuse)
        except InputError as error:
            reasons.append(str(error))
    raise NoUsableLungs(reasons[0] if reasons else NO_LUNG_CONTOURS)


def given_lungs(file: Path, scan: Scan, warn: Warn) -> Volume:
    """The file's lungs, filled out as a computed mask is, on the CT's lattice.

    Planning contours of the lungs leave the GTV out. As drawn, they would hide the tumour and give away its outline.
    """
    from LungCancerSegLib.pipeline.recipes.luca import lung_mask  # scipy.spatial would slow every run's start

    ct = scan.ct.canonical()
    drawn = resample(_drawn_lungs(file, scan), coarse_copy(ct).grid, "nearest")
    if not drawn.array.any():
        raise InputError("The lung mask is empty or lies outside the scan. Give the mask that belongs to this CT.")
    chest = find_chest(ct)
    outlined = chest or Chest(drawn, drawn, float(Region.of(drawn.trimmed().grid).centre_mm[0]))
    filled = lung_mask(replace(outlined, lungs=drawn), None)
    covered = _on(filled, chest.lungs.grid).array[chest.lungs.array].mean() if chest else 1
    if covered < _LEAST_SHARE_COVERED:
        text = f"The lung contours leave out {1 - covered:.0%} of the lungs, where no tumour would be found."
        warn(Caution("lungs_incomplete", f"{text} Outline both lungs."))
    return _on(filled, ct.grid.crop(ct.grid.clip(ct.grid.box_around(filled.trimmed().grid), 1))).trimmed()


def _drawn_lungs(file: Path, scan: Scan) -> Volume:
    """The contours that are named as lungs. A label volume that names nothing, or has one segment, is all lung."""
    if not file.exists():
        raise InputError("The file of lung contours does not exist. Check its path.")
    contours = read_segments(file, scan)
    for warning in contours.refused:
        if is_lung_name(warning.subject):
            raise InputError(f"{warning} Export it again from the program that drew it.")
    drawn = [segment for segment in contours if segment.mask.array.any()]
    if named := [segment for segment in drawn if is_lung_name(segment.name)]:
        return joined_mask(named)
    names = [segment.name for segment in drawn]
    if is_volume_file(file) and (len(names) < 2 or all(_NAMELESS.fullmatch(name.casefold()) for name in names)):
        return joined_mask(drawn)
    listing = ", ".join(f"'{name}'" for name in names) or "none"
    raise InputError(f"No contour is named as a lung, such as Lung-Left or Lungs-Total. The names are: {listing}.")


def _on(mask: Volume, grid: Grid) -> Volume:
    return Volume(resample(mask.with_array(mask.array.astype(np.float32)), grid, "linear").array > 0.5, grid)
