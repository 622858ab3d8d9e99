"""Running a model's whole pipeline on prepared scans, and scoring what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from lungcancerseg_training.data.prepared import PreparedScan, depth_mm
from LungCancerSegLib.cohort.scoring import CaseScore, score_candidates
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.pipeline.segmenter import Segmenter


@dataclass(frozen=True)
class ScoredScan:
    """One scan's scores. A scan that the model `refused` is scored as a miss."""

    scan: PreparedScan
    search: CaseScore
    refused: bool = False
    click_dice: float | None = None

    @property
    def dice(self) -> float | None:
        return self.search.dice


def score_all(segmenter: Segmenter, scans: Sequence[PreparedScan], label: str) -> list[ScoredScan]:
    clicks = segmenter.model.manifest.click is not None
    return [score(segmenter, scan, clicks) for scan in tqdm(scans, desc=label, unit="scan")] if scans else []


def score(segmenter: Segmenter, scan: PreparedScan, with_click: bool = False) -> ScoredScan:
    uses_given_lungs = segmenter.model.manifest.lungs == "given"
    try:
        result = segmenter.segment(scan.ct, lungs=scan.given_lungs if uses_given_lungs else None)
        masks, refused = [candidate.mask for candidate in result.candidates], False
    except InputError:
        masks, refused = [], True
    search = score_candidates(masks, scan.reference)
    clicked = click_dice(segmenter, scan) if with_click and search.reference_cm3 else None
    return ScoredScan(scan, search, refused, clicked)


def click_dice(segmenter: Segmenter, scan: PreparedScan) -> float:
    """The Dice after one click at the tumour's deepest point."""
    reference = scan.reference
    grid, depth = reference.tumour.grid, depth_mm(reference.tumour).array
    point = grid.to_lps(np.array(np.unravel_index(depth.argmax(), grid.shape)))
    masks = [candidate.mask for candidate in segmenter.segment_at(scan.ct, point.tolist()).candidates]
    return score_candidates(masks, reference).dice or 0.0
