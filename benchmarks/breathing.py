"""Scores the carrying of contours, on real chests that are deformed in known ways.

    python benchmarks/breathing.py phases DATA [--split test] [--seeds N...]
    python benchmarks/breathing.py later DATA [--split test] [--seeds N...]

DATA is the unpacked public data. Settings were chosen on the training split, with other seeds.
"""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np
from breathing_chests import CHANGES, Picture, breaths, later_scan, noisy, patients

from LungCancerSegLib.analysis.measurements import centroid_lps_mm, inner_point_lps_mm, volume_cm3
from LungCancerSegLib.analysis.tidying import crumbs_and_pinholes, without_pinholes
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carrying import carry_to_phases
from LungCancerSegLib.motion.figures import describe_motion
from LungCancerSegLib.motion.other_scan import carry_to_scan
from LungCancerSegLib.pipeline.segmenter import Segmenter

IGTV_DICE, CENTRE_MM, VOLUME_PERCENT = 0.92, 1, 10

Scores = defaultdict[str, defaultdict[str, list[float]]]


def dice(one: Volume, other: Volume) -> float:
    total = volume_cm3(one) + volume_cm3(other)
    return 2 * (total - volume_cm3(union([one, other], one.grid))) / total


def errors(mask: Volume, picture: Picture) -> dict[str, float]:
    away_mm = centroid_lps_mm(mask) - centroid_lps_mm(picture.truth) if mask.array.any() else np.inf
    return {
        "Dice": dice(picture.mask, mask),
        "centre, mm": float(np.linalg.norm(away_mm)),
        "volume, %": 100 * abs(float(mask.array.sum() / picture.truth.array.sum()) - 1),
    }


def corrector_alone(segmenter: Segmenter, picture: Picture) -> float:
    """Its Dice from one click in the true tumour, for comparison."""
    return dice(picture.mask, segmenter.refine(picture.ct).click(inner_point_lps_mm(picture.mask).tolist()).mask)


def add(scores: Scores, group: str, figures: dict[str, float]) -> None:
    for name, value in figures.items():
        scores[group][name].append(value)


def score_phases(data: Path, split: str, rng: np.random.Generator, scores: Scores) -> None:
    """Each tumour breathes twice: cleanly, and with a sorting artefact on two phases.

    A phase is scored against the tumour as its image shows it, and the envelope against where the tumour really was.
    """
    segmenter = Segmenter(device="cpu")
    for patient, artefacts in ((each, flag) for each in patients(data, split, rng) for flag in (False, True)):
        pictures = breaths(patient, rng, artefacts)
        cts, start, grid = [each.ct for each in pictures], pictures[0].mask, pictures[0].ct.grid
        carried = carry_to_phases(cts, 0, start, segmenter)
        masks, truths = [each.mask for each in carried], [each.real or each.mask for each in pictures]
        motion, true_motion = (describe_motion(each, [""] * len(each)) for each in (masks, truths))
        igtv = without_pinholes(union(masks, grid))
        real, shown = (union(each, grid) for each in (truths, [each.mask for each in pictures]))
        overlap = dice(igtv, real)
        groups = ("all with artefacts",) if artefacts else ("all clean", patient.place)
        whole = {
            "travel, mm": true_motion.longest_travel_mm,
            "GTV, cm³": volume_cm3(start),
            "envelope Dice": overlap,
            "envelope on target": overlap >= IGTV_DICE,
            "envelope covered": 1 - (volume_cm3(union([igtv, real], grid)) - volume_cm3(igtv)) / volume_cm3(real),
            "envelope Dice, as shown": dice(igtv, shown),
            "GTV's crumbs and pinholes": crumbs_and_pinholes(start),
            "envelope's crumbs and pinholes": crumbs_and_pinholes(igtv),
        }
        for group in groups:
            add(scores, group, whole)
        for picture, each, figures in list(zip(pictures, carried, motion.phases, strict=True))[1:]:
            row = errors(each.mask, picture) | {"flagged": bool(each.warnings or figures.flags)}
            row["on target"] = row["centre, mm"] <= CENTRE_MM and row["volume, %"] <= VOLUME_PERCENT
            row["off target, no flag"] = not (row["on target"] or row["flagged"])
            for group in ("spoiled phases",) if picture.real else groups:
                add(scores, group, row | {"corrector acted": bool(each.model_sha256)})
        if not artefacts:
            add(scores, "all clean", {"Dice of the corrector alone": corrector_alone(segmenter, pictures[5])})


def score_later(data: Path, split: str, rng: np.random.Generator, scores: Scores) -> None:
    """Each tumour changes in two ways. Each chest is also tried against the last of every other patient."""
    segmenter, latest = Segmenter(device="cpu"), dict[str, Volume]()
    twice = (patient for patient in patients(data, split, rng) for _ in range(2))
    for patient, change in zip(twice, itertools.cycle(CHANGES), strict=False):
        earlier, picture = noisy(patient.ct, rng), later_scan(patient, change, rng)
        for name, ct in (latest | {patient.name: picture.ct}).items():
            group = "another patient" if name != patient.name else change
            try:
                carried = carry_to_scan(earlier, patient.tumour, ct, segmenter).carried
            except InputError:
                add(scores, group, {"refused": True})
                continue
            row = {"refused": False, "flagged": bool(carried.warnings), "cm³": volume_cm3(carried.mask)}
            if group not in ("gone", "another patient"):
                plain = carried.mask
                if carried.model_sha256:
                    plain = carry_to_scan(earlier, patient.tumour, ct).carried.mask
                row |= errors(carried.mask, picture) | {"Dice without the corrector": dice(picture.mask, plain)}
                add(
                    scores,
                    "all that remain",
                    row | {"Dice of the corrector alone": corrector_alone(segmenter, picture)},
                )
            add(scores, group, row)
        latest[patient.name] = picture.ct


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("phases", "later"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=[2027, 2028])
    arguments = parser.parse_args()
    score, scores = score_phases if arguments.job == "phases" else score_later, Scores(lambda: defaultdict(list))
    for seed in arguments.seeds:
        score(arguments.data, arguments.split, np.random.default_rng(seed), scores)
    for group, figures in scores.items():
        print(group)
        for name, values in figures.items():
            print(
                f"  {name:<30} mean {np.mean(values):.3f}, from {min(values):.3f} to {max(values):.3f}, n {len(values)}"
            )


if __name__ == "__main__":
    main()
