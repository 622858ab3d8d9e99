"""Scoring a model on prepared scans, with the whole pipeline and with misses as zero."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from lungcancerseg_training.data.prepared import IGNORED, TUMOUR, PreparedScan, depth_mm
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.segmenter import Segmenter


@dataclass(frozen=True)
class Score:
    """`dice` and `volume_ratio` are for all candidates together, and None on a scan without tumour.

    `rank` is that of the first candidate that touches the tumour; `others` counts those that touch nothing labelled.
    """

    scan: PreparedScan
    dice: float | None
    volume_ratio: float | None
    rank: int | None
    others: int
    refused: bool = False
    click_dice: float | None = None


def score_all(segmenter: Segmenter, scans: Sequence[PreparedScan], label: str) -> list[Score]:
    clicks = segmenter.model.manifest.click is not None
    return [score(segmenter, scan, clicks) for scan in tqdm(scans, desc=label, unit="scan")] if scans else []


def score(segmenter: Segmenter, scan: PreparedScan, with_click: bool = False) -> Score:
    tumour, ignored = scan.mask(TUMOUR), scan.mask(IGNORED)
    try:
        masks, refused = [candidate.mask for candidate in segmenter.segment(scan.ct).candidates], False
    except InputError:
        masks, refused = [], True
    on_tumour = [dice(mask, tumour) > 0 for mask in masks]
    others = sum(not hit and dice(mask, ignored) == 0 for mask, hit in zip(masks, on_tumour, strict=True))
    if not tumour.array.any():
        return Score(scan, None, None, None, others, refused)
    found = _without(union(masks, scan.grid), ignored)
    rank = on_tumour.index(True) + 1 if any(on_tumour) else None
    clicked = click_dice(segmenter, scan) if with_click else None
    return Score(scan, dice(found, tumour), volume_cm3(found) / volume_cm3(tumour), rank, others, refused, clicked)


def click_dice(segmenter: Segmenter, scan: PreparedScan) -> float:
    """After one click at the tumour's deepest point."""
    tumour = scan.mask(TUMOUR)
    point = tumour.grid.to_lps(np.array(np.unravel_index(depth_mm(tumour).array.argmax(), tumour.grid.shape)))
    masks = [candidate.mask for candidate in segmenter.segment_at(scan.ct, point.tolist()).candidates]
    return dice(_without(union(masks, scan.grid), scan.mask(IGNORED)), tumour)


def _without(mask: Volume, ignored: Volume) -> Volume:
    return mask.with_array(mask.array & ~resample(ignored, mask.grid, "nearest").array)
