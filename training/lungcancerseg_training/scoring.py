"""Scoring a model's whole pipeline on prepared scans."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from lungcancerseg_training.data.prepared import PreparedScan, depth_mm
from LungCancerSegLib.cohort.scoring import CaseScore, score_candidates
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.backend import Backend, Network
from LungCancerSegLib.networks.model import Model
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


class ScanFigures(NamedTuple):
    """The fields of a `ScoredScan` after its scan."""

    search: CaseScore
    refused: bool
    click_dice: float | None


def score_all(segmenter: Segmenter, scans: Sequence[PreparedScan], label: str) -> list[ScoredScan]:
    clicks = segmenter.model.manifest.click is not None
    return [score(segmenter, scan, clicks) for scan in tqdm(scans, desc=label, unit="scan")] if scans else []


def score(segmenter: Segmenter, scan: PreparedScan, with_click: bool = False) -> ScoredScan:
    return ScoredScan(scan, *figures_of(segmenter, scan, with_click))


def figures_of(segmenter: Segmenter, scan: PreparedScan, with_click: bool) -> ScanFigures:
    uses_given_lungs = segmenter.model.manifest.lungs == "given"
    try:
        result = segmenter.segment(scan.ct, lungs=scan.given_lungs if uses_given_lungs else None)
        masks, refused = [candidate.mask for candidate in result.candidates], False
    except InputError:
        masks, refused = [], True
    search = score_candidates(masks, scan.reference)
    clicked = click_dice(segmenter, scan) if with_click and search.reference_cm3 else None
    return ScanFigures(search, refused, clicked)


def click_dice(segmenter: Segmenter, scan: PreparedScan) -> float:
    """The Dice after one click at the tumour's deepest point."""
    masks = [candidate.mask for candidate in segmenter.segment_at(scan.ct, deepest_point_lps_mm(scan)).candidates]
    return score_candidates(masks, scan.reference).dice or 0.0


def deepest_point_lps_mm(scan: PreparedScan) -> list[float]:
    depth = depth_mm(scan.reference.tumour)
    return list(map(float, depth.grid.to_lps(np.unravel_index(depth.array.argmax(), depth.grid.shape))))


class CachingBackend(Backend):
    """A back end that runs a network once for each input, however many settings are tried."""

    def __init__(self, backend: Backend) -> None:
        self.description, self.is_gpu, self._backend = backend.description, backend.is_gpu, backend
        self.outputs: dict[tuple[str, tuple[int, ...], bytes], np.ndarray] = {}
        self._networks: dict[str, Network] = {}

    def load(self, model: Model, member_name: str) -> Network:
        if member_name not in self._networks:
            self._networks[member_name] = self._backend.load(model, member_name)

        def run(batch: np.ndarray) -> np.ndarray:
            key = (member_name, batch.shape, hashlib.sha256(batch.data).digest())
            if key not in self.outputs:
                self.outputs[key] = self._networks[member_name](batch).copy()
            return self.outputs[key]

        return run
