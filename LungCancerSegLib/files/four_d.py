"""Finding the phases of a 4D-CT in DICOM, in volume files or in one 4-D file. Each is read only when it is needed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.ct import Scan, case_name, read_ct, read_series, scan_of_file
from LungCancerSegLib.files.phase_names import (
    AVERAGE,
    MIP,
    Arrangement,
    arrange_phases,
    is_called,
    may_be_percentage,
    require_one_meaning,
)
from LungCancerSegLib.files.volumes.volume_files import (
    is_volume_file,
    read_volume_file,
    require_existing,
    volume_files_in,
)

if TYPE_CHECKING:
    from LungCancerSegLib.files.dicom.images.series import ImageSeries


@dataclass(frozen=True, eq=False)
class ListedScan:
    """A scan that has been found, and that `read()` reads. `series` is None unless it is DICOM."""

    label: str
    read: Callable[[], Scan] = field(repr=False)
    series: ImageSeries | None = None


@dataclass(frozen=True, eq=False)
class BreathingScan:
    """A 4D-CT: its `phases` in breathing order, and `others` that came with them, such as a free-breathing CT.

    All this is by names and headers. `find_envelope` reads the images, and checks that they bear it out.
    """

    phases: tuple[ListedScan, ...]
    average: ListedScan | None = None
    mip: ListedScan | None = None
    others: tuple[ListedScan, ...] = ()
    warnings: tuple[Caution, ...] = ()

    @property
    def projections(self) -> tuple[ListedScan, ...]:
        return tuple(filter(None, (self.average, self.mip)))

    @property
    def scans(self) -> tuple[ListedScan, ...]:
        return (*self.phases, *self.projections, *self.others)

    def phase_called(self, name: str, setting: str) -> ListedScan:
        """The phase with this label, or else this series. A number that reads as a percentage never means a series."""
        require_one_meaning(name, [phase.label for phase in self.phases])
        return _called(name, self.phases, setting, () if may_be_percentage(name) else self.phases)

    def scan_called(self, name: str, setting: str) -> ListedScan:
        """The scan with this label, or with this series UID, number or description."""
        require_one_meaning(name, [phase.label for phase in self.phases])
        rest = (*self.projections, *self.others)
        return _called(name, self.scans, setting, rest if may_be_percentage(name) else self.scans)


def find_phases(*paths: str | PathLike[str], series: Sequence[str] = ()) -> BreathingScan:
    """Lists the phases of a 4D-CT in breathing order, with its average and MIP, by their names and headers.

    Args:
        paths: One folder or 4-D file, or one volume file or DICOM folder for each phase.
        series: Limits the search to the DICOM series with these UIDs, numbers or descriptions.

    Raises:
        InputError: The phases cannot be told apart, or are not those of one 4D-CT.

    Example:
        >>> breathing = find_phases("4dct")
        >>> labels = [phase.label for phase in breathing.phases]  # "0%", "10%", ...
        >>> scan = breathing.phases[0].read()
    """
    given = [Path(path) for path in paths]
    for path in given:
        require_existing(path)
    files = [path for path in given if is_volume_file(path)]
    if files and (series or len(files) < len(given)):
        raise InputError("Volume files cannot be mixed with DICOM folders or series. Give all the phases in one form.")
    if len(files) == 1:
        return _from_one_file(files[0])
    found = _from_files(files, in_order=True) if files else _from_folders(given, series)
    if len(given) == 1 and not series:
        _require_whole_breath(found[1])
    return _arranged(*found)


def _require_whole_breath(arrangement: Arrangement) -> None:
    """Refuses a 4D-CT that lacks a few phases, as those are lost files. One that lacks many was meant for gating."""
    if 0 < 2 * len(arrangement.missing) < len(arrangement.phases):
        raise InputError(
            f"The 4D-CT lacks phase {', '.join(arrangement.missing)}, so the IGTV could be too small. Export it again. "
            "To use only some phases, name each one's folder, file or series."
        )


def _from_one_file(path: Path) -> BreathingScan:
    file = read_volume_file(path, phases=True)
    if len(file.layers) < 2:
        raise InputError(f"{path.name} is one volume, and a 4D-CT has several phases. Give all of them.")
    indices = next((text for key, text in file.fields.items() if re.fullmatch(r"axis \d index values", key)), "")
    names = [unquote(index) for index in indices.split()]
    names = names if len(names) == len(file.layers) else [""] * len(file.layers)
    scans = [ListedScan(name, partial(scan_of_file, file, layer)) for layer, name in enumerate(names)]
    return _arranged(scans, arrange_phases(names, in_order=True))


def _from_files(files: Sequence[Path], in_order: bool) -> tuple[list[ListedScan], Arrangement]:
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("A file is named twice. Give each phase once.")
    folders = {path.absolute().parent for path in files}
    names = [(case_name(path), path.absolute().parent.name if len(folders) == len(files) else "") for path in files]
    scans = [ListedScan(case_name(path), partial(read_ct, path)) for path in files]
    return scans, arrange_phases(names, in_order=in_order)


def _from_folders(paths: Sequence[Path], chosen: Sequence[str]) -> tuple[list[ListedScan], Arrangement]:
    from LungCancerSegLib.files.dicom.images.phases import arrange_series
    from LungCancerSegLib.files.dicom.images.tree import matching_series, no_ct, scan_tree

    tree = scan_tree(*paths)
    if not tree.series:
        if files := [file for path in paths for file in volume_files_in(path)]:
            return _from_files(files, in_order=False)
        raise no_ct(paths[0], tree)
    series = [*dict.fromkeys(each for name in chosen for each in matching_series(tree.series, name))] or [*tree.series]
    arrangement = arrange_series(series, in_order=len(series) in (len(paths), len(chosen)))
    return [ListedScan(each.selector, partial(read_series, each), each) for each in series], arrangement


def _arranged(scans: Sequence[ListedScan], arrangement: Arrangement) -> BreathingScan:
    phases = zip(arrangement.phases, arrangement.labels, strict=True)
    average, mip = (
        None if index is None else replace(scans[index], label=label)
        for index, label in ((arrangement.average, AVERAGE), (arrangement.mip, MIP))
    )
    others = tuple(scans[index] for index in arrangement.others)
    left_out = Caution("other_scans", f"Left out {len(others)} volume(s) that are not breathing phases.")
    return BreathingScan(
        tuple(replace(scans[index], label=label) for index, label in phases),
        average,
        mip,
        others,
        (*arrangement.warnings, left_out) if others else arrangement.warnings,
    )


def _called(name: str, scans: Sequence[ListedScan], setting: str, by_series: Sequence[ListedScan]) -> ListedScan:
    """The one scan that has this label. Those in `by_series` may also be named by their series."""
    labelled = [scan for scan in scans if is_called(scan.label, name)]
    answering = [scan for scan in by_series if scan.series and scan.series.answers_to(name)]
    matches = [*dict.fromkeys([*labelled, *answering])] if may_be_percentage(name) else labelled or answering
    if len(matches) != 1:
        listing = "; ".join(
            scan.series.summary if scan.series and scan.label == scan.series.selector else scan.label for scan in scans
        )
        raise SettingNeeded(f"'{name}' does not name one of the volumes. Choose one{{how}}: {listing}", setting)
    return matches[0]
