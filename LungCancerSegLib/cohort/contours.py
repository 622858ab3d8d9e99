"""A case's file of contours, and which of its segments are the tumour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.cohort.datasets import IGNORE_LABEL, label_key, named_labels, tumour_values
from LungCancerSegLib.cohort.scoring import CaseReference, is_separate_lesion
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.volumes.volume_files import is_volume_file
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

PRIMARY_GTV = "GTV-1"


class SeveralSegments(InputError):
    """Nothing says which segment is the tumour."""


@dataclass(frozen=True)
class ContourSource:
    """A file of contours. `segments` has the names or label values that the tumour may have; those found are joined.

    `option` is how the user gives them. `ignored` names what is neither tumour nor background. `description` is the
    dataset.json that names the label values. `ranked` marks what `batch` wrote. With an `error`, it cannot be read.
    """

    path: Path | None = None
    segments: tuple[str, ...] = ()
    option: str = ""
    ignored: tuple[str, ...] = ()
    description: Path | None = None
    ranked: bool = False
    error: str = ""

    @property
    def file(self) -> Path:
        if self.error or self.path is None:
            raise InputError(self.error)
        return self.path

    @property
    def is_dicom(self) -> bool:
        return self.path is not None and not is_volume_file(self.path)

    def choosing(self, names: Sequence[str], option: str) -> "ContourSource":
        labels = named_labels(self.description) if self.description else {}
        ignored = tuple(map(str, labels.pop(IGNORE_LABEL, ())))
        segments = tuple(map(str, tumour_values(labels, names, option))) if labels else tuple(names)
        return replace(self, segments=segments, option=option, ignored=ignored)

    def reference(self, scan: Scan | None, warn: Warn) -> CaseReference:
        """The file's tumour.

        Other GTVs that lie apart from it are ignored, as finding them is neither right nor wrong.
        """
        warnings: list[Caution] = []
        drawn = self._read(scan, warnings.append)
        ignored = _named(drawn, self.ignored)
        chosen = self._chosen(_without(drawn, ignored), warnings.append)
        if self.is_dicom and not chosen:
            raise InputError(" ".join(["Its RTSTRUCT or SEG holds no contour on this CT.", *map(str, warnings)]))
        for warning in warnings:
            warn(warning)
        tumour = joined_mask(chosen)
        ignored += [gtv for gtv in _gtvs(_without(drawn, chosen)) if is_separate_lesion(gtv.mask, tumour)]
        return CaseReference(tumour, joined_mask(ignored), _names(chosen), _names(ignored))

    def candidates(self, scan: Scan | None, warn: Warn) -> list[Volume]:
        """The file's masks in order of rank: our own candidates as listed, or another mask's parts, largest first."""
        drawn = self._read(scan, warn)
        if self.ranked or (not self.segments and all(segment.provenance != "unknown" for segment in drawn)):
            return [segment.mask for segment in drawn]
        chosen = self._chosen(drawn, warn)
        return sorted(components(joined_mask(chosen)), key=volume_cm3, reverse=True) if chosen else []

    def _read(self, scan: Scan | None, warn: Warn) -> list[Segment]:
        """The segments that hold anything. One that cannot be read fails the case if it could be the tumour."""
        contours = read_segments(self.file, scan, warn)
        drawn = [segment for segment in contours if segment.mask.array.any()]
        wanted = self.segments or (PRIMARY_GTV,)
        for warning in contours.refused:
            if label_key(warning.subject) in map(label_key, wanted) or not _named(drawn, wanted):
                raise InputError(str(warning))
        return drawn

    def _chosen(self, drawn: list[Segment], warn: Warn) -> list[Segment]:
        if named := _named(drawn, self.segments or (PRIMARY_GTV,)):
            return named
        listing = ", ".join(f"'{name}'" for name in _names(drawn))
        only_values = all(label_key(name).isdigit() for name in _names(drawn)) and not self.is_dicom
        if only_values and any(label_key(name).isdigit() for name in self.segments):
            if drawn:
                text = f"The mask has no label {' or '.join(self.segments)}, only {listing}, so it counts as empty."
                warn(Caution("label_absent", text))
            return []
        if self.segments and drawn and not only_values:
            gtvs = ", ".join(_names(_gtvs(drawn)))
            others = f"Its GTVs: {gtvs}." if gtvs else f"It has: {listing}."
            raise InputError(f"It has no contour named {' or '.join(self.segments)}. {others}")
        if len(drawn) > 1:
            raise SeveralSegments(f"There are several segments: {listing}. Name the tumour with {self.option} NAME.")
        return drawn


def one_file_of(paths: Sequence[Path], description: Path | None = None) -> ContourSource:
    """The source for a case's file. Several files make the case fail, since any could be the wrong one."""
    error = f"There are {len(paths)} files of contours for this case. Keep one." if len(paths) > 1 else ""
    return ContourSource(paths[0], description=description, error=error)


def _named(segments: list[Segment], names: Sequence[str]) -> list[Segment]:
    keys = set(map(label_key, names))
    return [segment for segment in segments if label_key(segment.name) in keys]


def _without(segments: list[Segment], others: list[Segment]) -> list[Segment]:
    return [segment for segment in segments if segment.name not in _names(others)]


def _gtvs(segments: list[Segment]) -> list[Segment]:
    return [segment for segment in segments if label_key(segment.name).startswith("gtv")]


def _names(segments: list[Segment]) -> tuple[str, ...]:
    return tuple(segment.name for segment in segments)
