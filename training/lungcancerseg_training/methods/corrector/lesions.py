"""The lesions that the corrector practises on, each with the other networks' guesses at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lungcancerseg_training.data.prepared import TUMOUR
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


def guessed_lesions(trained: Trained, sources: Sequence[PatchSource], job: TrainingJob) -> list[TrainingLesion]:
    """The lesions, each guessed by each network alone: together they are too good on their training scans."""
    draft = job.folder / f"guessing-{job.compute.rank}"
    model = LoadedModel(trained.as_model(draft), job.compute.backend)
    rng, lesions = np.random.default_rng(job.seed), []
    for source in tqdm(sources, "Guessing", disable=not job.compute.is_first):
        scan = source.scan
        tumour = scan.mask(TUMOUR)
        for number, region in enumerate(_regions(tumour)):
            part = resample(tumour, region.on(scan.grid), "nearest")
            voxels = scan.grid.to_index(part.grid.to_lps(rng.choice(np.argwhere(part.array), _POINTS)))
            grid = region.widened(_GUESSED_MARGIN_MM).on(scan.grid)
            guesses = _guesses(model, scan.ct, grid, job.folder / "guesses" / f"{scan.folder.name}-{number}.npy")
            lesions.append(TrainingLesion(source, voxels * source.spacing_mm, [Volume(each, grid) for each in guesses]))
    return lesions


def _regions(tumour: Volume) -> list[Region]:
    regions = merged(
        [Region.of(part.grid) for part in components(tumour)],
        lambda one, other: one.widened(_SAME_LESION_MM).overlaps(other),
        Region.joined,
    )
    return [region for region in regions if region.size_mm.max() >= _SMALLEST_SIDE_MM]


def _guesses(model: LoadedModel, ct: Volume, grid: Grid, file: Path) -> np.ndarray:
    if not file.is_file():
        manifest, guesses = model.model.manifest, []
        for name in sorted(manifest.recipe.member_names):
            member = manifest.members[name]
            hu = resample(ct, member_grid(member, Region.of(grid)), member.interpolation, outside=None)
            logits = resample(model.logits(name, hu, None, lambda _: None), grid, "linear", outside=None)
            guesses.append(np.rint(CERTAIN * sigmoid(logits.array)).astype(np.uint8))
        with staged_file(file) as path, path.open("wb") as stream:
            np.save(stream, guesses)
    return np.asarray(np.load(file))
