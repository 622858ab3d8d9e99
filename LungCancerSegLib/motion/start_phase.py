"""Finding the phase that a contour file was drawn on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.errors import SettingNeeded
from LungCancerSegLib.files.contours.contour_set import ContourSet, WrongScan
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.four_d import BreathingScan, ListedScan
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.identity import require_one_frame
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.template import Template, sampled

_AS_GOOD, _NEGLIGIBLE = 0.97, 0.1


def read_start(
    path: Path,
    breathing: BreathingScan,
    start: ListedScan | None,
    names: Sequence[str],
    warn: Warn,
) -> tuple[ContourSet, ListedScan | None]:
    """A file's contours, and their phase if it is known. Refuses one drawn on no phase, or on another than `start`."""
    named, errors = _named_phases(path, breathing.phases, names), []
    if start and named and start not in named:
        raise WrongScan(
            f"The contour was drawn on phase {named[0].label}, and not on phase {start.label}. Start on its own phase."
        )
    for phase in [start] if start else dict.fromkeys([*named, *breathing.phases]):
        read_warnings: list[Caution] = []
        try:
            contours = read_segments(path, phase.read(), read_warnings.append)
        except WrongScan as error:
            errors.append(error)
            continue
        inputs = {f"phase {each.label}": each.series.identifiers for each in breathing.phases if each.series}
        require_one_frame(inputs | {"the contour": contours.identifiers}, "Give a contour that was drawn on them.")
        for warning in read_warnings:
            warn(warning)
        is_known = start or named == [phase] or any(scan.sha256s for scan in contours.scans)
        return contours, phase if is_known else None
    if any(each.series and each.series.selector in _recorded_series(path) for each in breathing.projections):
        raise WrongScan("The contour was drawn on the average or the MIP. Outline the tumour on one of the phases.")
    raise errors[0]


def require_fit_on_first(cts: Sequence[Volume], labels: Sequence[str], mask: Volume) -> None:
    """Asks the user for the phase if a mask fits another better than the first. The fit is too rough to choose by."""
    fits = _fits(cts, mask)
    if fits[0] < _AS_GOOD * fits.max() - _NEGLIGIBLE:
        raise SettingNeeded(
            f"The contour does not say which phase it was drawn on, and fits phase {labels[int(fits.argmax())]} "
            f"better than phase {labels[0]}. Name its phase{{how}}.",
            "phase",
        )


def _fits(cts: Sequence[Volume], mask: Volume) -> np.ndarray:
    """How well each CT's edges follow the mask's. The root keeps one strong edge, as the diaphragm's, from deciding."""
    template = Template.of(cts[0], mask)
    inward = np.array(np.gradient(ndimage.gaussian_filter(template.inside, 1)))
    rises = ((np.array(np.gradient(sampled(ct, template.image.grid).array)) * inward).sum(axis=0) for ct in cts)
    return np.asarray([np.sqrt(rise.clip(min=0)).sum() for rise in rises] / np.linalg.norm(inward, axis=0).sum())


def _named_phases(path: Path, phases: Sequence[ListedScan], names: Sequence[str]) -> list[ListedScan]:
    """The phases whose images the contours lie on, or else the file refers to, or else their series."""
    series = {phase: phase.series for phase in phases if phase.series}
    if not (series and path.exists()):
        return []
    if is_volume_file(path):
        selectors = _recorded_series(path)
        return [phase for phase, each in series.items() if each.selector in selectors]
    from LungCancerSegLib.files.dicom.datasets import open_dataset, refusing_damage
    from LungCancerSegLib.files.dicom.images.tree import scan_tree
    from LungCancerSegLib.files.dicom.references import outlined_images, referenced_images

    for file in scan_tree(path).contours:
        with refusing_damage(file.path):
            dataset = open_dataset(file.path, stop_before_pixels=True)
            references = (outlined_images(dataset, names), referenced_images(dataset))
        for images in references:
            if drawn_on := [phase for phase, each in series.items() if images & each.image_uids]:
                return drawn_on
        return [phase for phase, each in series.items() if each.uid in file.series_uids]
    return []


def _recorded_series(path: Path) -> set[str]:
    return {scan.selector for scan in read_segments(path).scans} if is_volume_file(path) else set()
