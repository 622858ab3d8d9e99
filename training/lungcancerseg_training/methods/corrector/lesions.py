"""The lesions that the corrector practises on, each with the other networks' guesses at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from lungcancerseg_training.budget import Limits, in_time
from lungcancerseg_training.data.prepared import TUMOUR, PreparedScan
from lungcancerseg_training.job import Trained, TrainingJob
from lungcancerseg_training.methods.patches import PatchSource
from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region, merged
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.inputs import member_grid
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.pipeline.inference import sigmoid

CERTAIN = 255
"""A guess's value for a probability of 1."""

_SAME_LESION_MM = 6.0
_GUESSED_MARGIN_MM = 25.0
_SMALLEST_SIDE_MM = 4.0
_POINTS = 500


@dataclass(frozen=True, eq=False)
class TrainingLesion:
    """A lesion, with one uint8 guess for each network. `points_mm` sample it, along the axes of the scan's array."""

    source: PatchSource
    points_mm: np.ndarray
    guesses: list[Volume]


def guess(trained: Trained, sources: Sequence[PatchSource], job: TrainingJob, limits: Limits) -> None:
    """Has each network guess the lesions alone: together they are too good on their training scans."""
    model = cache(lambda: LoadedModel(trained.as_model(job.folder / "guessing"), job.compute.backend))
    scans = [sources[number].scan for number in np.random.default_rng(job.seed).permutation(len(sources))]
    for file, scan in in_time({_guesses_file(scan, job): scan for scan in scans}, limits, "Guessing"):
        if not file.is_file():
            guesses = [_guesses(model(), scan.ct, _guessed_grid(each, scan)) for each in _regions(scan.mask(TUMOUR))]
            with staged_file(file) as path, path.open("wb") as stream:
                np.savez(stream, *guesses)


def guessed_lesions(sources: Sequence[PatchSource], job: TrainingJob) -> list[TrainingLesion]:
    """The lesions, on the CPU. One that there was no time to guess has its own contour for a guess."""
    rng, lesions = np.random.default_rng(job.seed), []
    for source in sources:
        scan, file = source.scan, _guesses_file(source.scan, job)
        tumour = scan.mask(TUMOUR)
        for number, region in enumerate(_regions(tumour)):
            part, grid = resample(tumour, region.on(scan.grid), "nearest"), _guessed_grid(region, scan)
            voxels = scan.grid.to_index(part.grid.to_lps(rng.choice(np.argwhere(part.array), _POINTS)))
            guesses = [part.with_array(part.array * np.uint8(CERTAIN))]
            if file.is_file():
                with np.load(file) as saved:
                    guesses = [Volume(each, grid) for each in saved[f"arr_{number}"]]
            lesions.append(TrainingLesion(source.on_cpu(), voxels * source.spacing_mm, guesses))
    return lesions


def _guesses_file(scan: PreparedScan, job: TrainingJob) -> Path:
    return job.folder / "guesses" / f"{scan.folder.name}.npz"


def _guessed_grid(region: Region, scan: PreparedScan) -> Grid:
    return region.widened(_GUESSED_MARGIN_MM).on(scan.grid)


def _regions(tumour: Volume) -> list[Region]:
    regions = merged(
        [Region.of(part.grid) for part in components(tumour)],
        lambda one, other: one.widened(_SAME_LESION_MM).overlaps(other),
        Region.joined,
    )
    return [region for region in regions if region.size_mm.max() >= _SMALLEST_SIDE_MM]


def _guesses(model: LoadedModel, ct: Volume, grid: Grid) -> np.ndarray:
    manifest, guesses = model.model.manifest, []
    for name in sorted(manifest.recipe.member_names):
        member = manifest.members[name]
        hu = resample(ct, member_grid(member, Region.of(grid)), member.interpolation, outside=None)
        logits = resample(model.logits(name, hu, None, lambda _: None), grid, "linear", outside=None)
        guesses.append(np.rint(CERTAIN * sigmoid(logits.array)).astype(np.uint8))
    return np.array(guesses)
