"""The warnings that an IGTV carries, in the same words on every route. Each can be read without the others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.phase_names import ABOUT_PROJECTIONS
from LungCancerSegLib.motion.figures import Motion

ABOUT_THE_BREATH = ("missing_phases", "few_phases")

_KINDS_ON_THE_IGTV = ("missing_slices",)
_OPEN_PATH_TIMES, _OPEN_PATH_MM = 1.8, 3.0


def warnings_of_igtv(
    set_warnings: Sequence[Caution],
    gtv_warnings: Iterable[Caution],
    flags: Mapping[str, Iterable[Caution]],
    motion: Motion,
) -> tuple[Caution, ...]:
    """An IGTV's warnings, gravest first, as a DICOM description is short. `flags` are by phase label."""
    if not any(warning.kind in ABOUT_THE_BREATH for warning in set_warnings):
        set_warnings = (*set_warnings, *_open_path(motion))
    return (*set_warnings, *gtv_warnings, *by_phase(flags))


def about_the_files(warnings: Mapping[str, Sequence[Caution]]) -> tuple[list[Caution], list[Caution]]:
    """Sorts each phase's `Scan.warnings`, given by label, into those that the IGTV carries and the rest."""
    on_igtv = {label: [w for w in own if w.kind in _KINDS_ON_THE_IGTV] for label, own in warnings.items()}
    elsewhere = (*ABOUT_PROJECTIONS, *_KINDS_ON_THE_IGTV)
    rest = {label: [w for w in own if w.kind not in elsewhere] for label, own in warnings.items()}
    common = [warning for warning in next(iter(rest.values())) if all(warning in own for own in rest.values())]
    uncommon = {label: [w for w in own if w not in common] for label, own in rest.items()}
    return by_phase(on_igtv), [*common, *by_phase(uncommon)]


def by_phase(warnings: Mapping[str, Iterable[Caution]]) -> list[Caution]:
    """Each warning once, after the labels of the phases that it holds for."""
    phases: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for label, own in warnings.items():
        for warning in own:
            phases[warning.kind, str(warning)][label] = None
    return [
        Caution(kind, f"{'Phases' if len(labels) > 1 else 'Phase'} {', '.join(labels)}: {text}")
        for (kind, text), labels in phases.items()
    ]


def _open_path(motion: Motion) -> tuple[Caution, ...]:
    """Warns if the tumour's path does not close. Numbered phases do not otherwise show that some are missing."""
    centres = [phase.centre_lps_mm for phase in motion.phases]
    if None in centres or any("%" in phase.label for phase in motion.phases):
        return ()
    points = np.array(centres)
    back_mm, *steps_mm = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1)
    if back_mm <= max(_OPEN_PATH_TIMES * max(steps_mm), _OPEN_PATH_MM):
        return ()
    text = (
        f"The tumour ends {back_mm:.0f} mm from where it began, so the {len(points)} phases may not cover the whole "
        "breath, and the IGTV may be too small."
    )
    return (Caution("missing_phases", text),)
