"""Measures the default model on whole scans, on nodules and under shifts, and writes the figures into its card.

python benchmarks/whole_scans.py DATA --textures nodules/patients.csv
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from card_blocks import rewrite_block

from lungcancerseg_training.card import markdown_table
from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.cohort.scoring import CaseReference, CaseScore, is_separate_lesion, score_candidates
from LungCancerSegLib.files.contours.labelmaps import empty_mask
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments, reference_mask
from LungCancerSegLib.files.ct import case_name, read_ct
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.catalogue import CARD_FILE
from LungCancerSegLib.pipeline.segmenter import Segmenter

OUTLINED_HARD_SCAN = "interobs05"
"""The other hard scans have only a box around their tumour."""
SHIFTS_VOXELS = ((1, 2, 3), (3, 1, 2))


@dataclass(frozen=True)
class Labelled:
    name: str
    ct: Volume
    tumour: Volume

    def score(self, candidates: tuple[Candidate, ...]) -> CaseScore:
        reference = CaseReference(self.tumour, empty_mask(self.ct.grid))
        return score_candidates([candidate.mask for candidate in candidates], reference)


def labelled_in(folder: Path) -> Iterator[Labelled]:
    for image in sorted((folder / "images").glob("*.nii.gz")):
        yield Labelled(case_name(image), read_ct(image).ct, joined_mask(read_segments(folder / "labels" / image.name)))


def whole_scans(data: Path) -> Iterator[tuple[str, Labelled]]:
    yield from (("test", scan) for scan in labelled_in(data / "chests/test"))
    planning = read_ct(data / "dicom/LUNG1-001/ct")
    contours = read_segments(next((data / "dicom/LUNG1-001/rtstruct").iterdir()), planning)
    yield "test", Labelled("LUNG1-001", planning.ct, reference_mask(contours, ["GTV-1"]))
    yield from (("tuned on", scan) for scan in labelled_in(data / "hard"))


def whole_scan_figures(segmenter: Segmenter, data: Path) -> list[str]:
    rows, changes, false_candidates = [], [], []
    for use, scan in whole_scans(data):
        result = segmenter.segment(scan.ct)
        score = scan.score(result.candidates)
        found = result.candidates[score.true_rank - 1] if score.true_rank else None
        rank = str(score.true_rank or ("missed" if score.reference_cm3 else "no tumour"))
        outlined = found and (use == "test" or scan.name == OUTLINED_HARD_SCAN)
        volume = found.measurements.volume_cm3 if found else 0
        border = [f"{score.best_dice:.2f}", f"{volume / score.reference_cm3:.2f}"] if outlined else ["", ""]
        figures = [f"{volume:.1f}", f"{found.confidence:.2f}"] if found else ["", ""]
        rows.append([scan.name, use, rank, *figures, *border, str(score.false_candidates), str(len(result.unlikely))])
        false_candidates.append(score.false_candidates)
        if found:
            changes.append(max(volume_change(segmenter, scan.ct, found, shift) for shift in SHIFTS_VOXELS))
    header = ["Scan", "Use", "Tumour's rank", "Volume, cm³", "Confidence", "Dice", "Volume ratio"]
    return [
        markdown_table([*header, "Other candidates", "Unlikely findings"], rows),
        f"There are {np.mean(false_candidates):.1f} other candidates per scan. When a scan is shifted by cutting up to "
        f"three voxels off each axis, the tumour's volume changes by under 5 % in {np.sum(np.array(changes) < 0.05)} "
        f"of {len(changes)} scans, and by {100 * max(changes):.0f} % at most.",
    ]


def volume_change(segmenter: Segmenter, ct: Volume, found: Candidate, shift: tuple[int, ...]) -> float:
    shifted = ct.crop(tuple(slice(start, size) for start, size in zip(shift, ct.grid.shape, strict=True)))
    same = [
        each.mask for each in segmenter.segment(shifted).candidates if not is_separate_lesion(each.mask, found.mask)
    ]
    return abs(sum(map(volume_cm3, same)) / found.measurements.volume_cm3 - 1)


def nodule_figures(segmenter: Segmenter, data: Path, table: Path) -> list[str]:
    textures = {row["case"]: row["texture"] for row in csv.DictReader(table.read_text("utf-8").splitlines())}
    outcomes = defaultdict(list)
    for scan in labelled_in(data / "nodules/test"):
        result = segmenter.segment(scan.ct)
        outcomes[textures[scan.name]].append(
            [bool(scan.score(each).true_rank) for each in (result.candidates, result.findings)]
        )
    rows = [[texture, str(len(own)), *map(str, np.sum(own, axis=0))] for texture, own in sorted(outcomes.items())]
    return [markdown_table(["Texture", "Nodules", "Listed", "Listed or among the unlikely findings"], rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--textures", type=Path, required=True, help="the nodules' patients.csv")
    arguments = parser.parse_args()
    segmenter = Segmenter(device="cpu")
    card = segmenter.model.folder / CARD_FILE
    rewrite_block(card, "whole scans", whole_scan_figures(segmenter, arguments.data))
    rewrite_block(card, "nodules", nodule_figures(segmenter, arguments.data, arguments.textures))


if __name__ == "__main__":
    main()
