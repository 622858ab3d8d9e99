"""Sorting slices that share their positions into the volumes that they belong to, as far as the headers tell."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from LungCancerSegLib.files.dicom.images.slices import Slice

Positions = Sequence[Sequence[Slice]]
"""The slices at each position, in order of position."""

_NOT_SORTED = (
    "The series has several images at each position, and its headers do not say which breathing phase each belongs to"
    "{cause}. Export the {scan} again, sorted into phases."
)
_CINE = ": they were taken at one couch position after another, each of which may start elsewhere in the breath"
_MOST_FRAMES = 2**20


def passes_of(positions: Positions, count: int) -> list[list[Slice]] | None:
    """Sorts the slices into `count` volumes by trigger times, instance numbers or times of day. None if all overlap."""
    if passes := _in_blocks(positions, count, lambda item: item.trigger_ms):
        return passes
    passes = _in_blocks(positions, count, lambda item: item.file.instance_number * _MOST_FRAMES + item.frame)
    if passes and not follow_the_clock(passes, positions):
        return passes
    if is_cine(positions):
        return None
    by_acquisition = _in_blocks(positions, count, lambda item: item.acquired)
    return by_acquisition or _in_blocks(positions, count, lambda item: item.created)


def why_not_sorted(positions: Positions) -> str:
    return _NOT_SORTED.format(cause=_CINE if is_cine(positions) else "", scan=positions[0][0].file.scan_name)


def is_cine(positions: Positions) -> bool:
    """Whether each position was imaged again and again, and the couch then moved on."""
    times = [[item.acquired for item in position] for position in positions if len(position) > 1]
    if not times or np.isnan(np.concatenate(times)).any() or any(len(set(each)) < len(each) for each in times):
        return False
    return bool(max(map(min, times)) > min(map(max, times)))


def follow_the_clock(volumes: Sequence[Sequence[Slice]], positions: Positions) -> bool:
    """Whether the volumes are only the first, second and further images of a cine scan, and so no phases."""
    if not is_cine(positions):
        return False
    full = (position for position in positions if len(position) == len(volumes))
    turns = {item: turn for position in full for turn, item in enumerate(sorted(position, key=lambda i: i.acquired))}
    return all(len({turns[item] for item in volume if item in turns}) == 1 for volume in volumes)


def _in_blocks(positions: Positions, count: int, value_of: Callable[[Slice], float]) -> list[list[Slice]] | None:
    """Sorts the slices into `count` volumes whose values do not overlap, or returns None.

    A position that lacks an image, or has one too many, goes by the nearest that has one for each volume.
    """
    values = [np.sort([value_of(item) for item in position]) for position in positions]
    full = np.flatnonzero([len(position) == count for position in positions])
    if not full.size or np.isnan(np.concatenate(values)).any():
        return None
    passes: list[list[Slice]] = [[] for _ in range(count)]
    for index, position in enumerate(positions):
        expected, slices = values[full[np.abs(full - index).argmin()]], sorted(position, key=value_of)
        distances = np.abs(values[index][:, None] - expected)
        if len(position) > count:
            chosen = distances.argmin(axis=0).tolist()
            pairs = list(enumerate(slices[number] for number in chosen))
        else:
            chosen = distances.argmin(axis=1).tolist()
            pairs = list(zip(chosen, slices, strict=True))
        if len(set(chosen)) < len(chosen):
            return None
        for turn, item in pairs:
            passes[turn].append(item)
    is_apart = all(max(map(value_of, one)) < min(map(value_of, other)) for one, other in itertools.pairwise(passes))
    return passes if is_apart else None
