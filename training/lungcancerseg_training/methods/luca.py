"""Training as in "LuCa: A Novel Method for Lung Cancer Delineation", without its lossy storage as JPEG."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from lungcancerseg_training.data.prepared import IGNORED, TUMOUR, PreparedScan
from lungcancerseg_training.engine import Batch, NetworkTask
from lungcancerseg_training.job import Trained, TrainingJob
from lungcancerseg_training.methods.losses import dice_loss
from lungcancerseg_training.settings import LucaSettings
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.inputs import windowed
from LungCancerSegLib.networks.manifest import Architecture, LungSlices, Manifest, NetworkSpec, Tiling, Window
from LungCancerSegLib.pipeline.lung_extraction import lung_mask, lung_slices

_MEMBER = "luca"
_WINDOW = Window(-1000.0, 1000.0, subtract=-1000.0, divide=2000.0)
_SLICES_A_PASS = 8
_TYPICAL_SPACING_MM = (1.0, 1.0, 1.0)


def require_lungs(scan: PreparedScan) -> None:
    if scan.chest is None and scan.source.lungs is None:
        raise InputError("It shows too little of the lungs to extract them.")


def train_luca(settings: LucaSettings, job: TrainingJob) -> Trained:
    member, recipe = _starting_point(settings, job)
    with job.compute.first_goes_first():
        training, validation = (_Slices(scans, recipe.size_pixels, job) for scans in (job.training, job.validation))
    network, size, processes = job.network(member, recipe.member), settings.batch_size, job.compute.processes
    batches_per_epoch = math.ceil(len(training) / (size * processes))

    def draw(step: int, _: np.random.Generator) -> Batch:
        epoch, position = divmod(step, batches_per_epoch)
        order = np.random.default_rng([job.seed, epoch]).permutation(len(training))
        start = (position * processes + job.compute.rank) * size
        return training.batch(order.take(range(start, start + size), mode="wrap"))

    def validation_batches() -> Iterator[Batch]:
        # Shuffled, since the Dice loss of a batch without tumour says nothing.
        order = np.random.default_rng(job.seed).permutation(len(validation))
        return map(validation.batch, np.array_split(order, math.ceil(len(order) / max(size, 32))))

    job.fit(
        NetworkTask(
            name=recipe.member,
            network=network,
            dimensions=2,
            make_optimiser=partial(torch.optim.Adam, fused=True),
            learning_rate=lambda state, _: settings.learning_rate * 0.5**state.plateaus,
            loss=dice_loss,
            draw=draw,
            validation=validation_batches,
            epochs=settings.epochs,
            batches_per_epoch=batches_per_epoch,
            plateau_epochs=settings.plateau_epochs,
            patience_epochs=settings.patience_epochs,
        )
    )
    manifest = Manifest(
        name="luca",
        description="LuCa: a 2-D U-Net on each slice of the extracted lungs, then a check against adjacent slices.",
        licence="",
        recipe=recipe,
        threshold=0.5,
        min_volume_cm3=0.05,
        members={recipe.member: member},
        training_patients=(),
    )
    return Trained(manifest, {recipe.member: network}, (_cut_off_remark([*job.training, *job.validation]),))


def tumour_cut_off(scan: PreparedScan) -> float:
    """The share of the tumour that lies outside the lung mask."""
    tumour, lungs = scan.mask(TUMOUR), lung_mask(scan.chest, scan.given_lungs)
    kept = resample(lungs.with_array(lungs.array.astype(np.float32)), tumour.grid, "linear").array > 0.5
    return float(1 - kept[tumour.array].mean())


def _cut_off_remark(scans: Sequence[PreparedScan]) -> str:
    shares = np.array([tumour_cut_off(scan) for scan in scans if len(scan.tumour_voxels)])
    return (
        f"On the {len(shares)} training and validation scans with a tumour, the lung mask cuts off "
        f"{shares.mean():.1%} of it on average and {shares.max():.1%} at most; "
        f"{np.count_nonzero(shares > 0.05)} lose more than 5%."
    )


def _starting_point(settings: LucaSettings, job: TrainingJob) -> tuple[NetworkSpec, LungSlices]:
    if job.initial and isinstance(recipe := job.initial.manifest.recipe, LungSlices):
        return job.initial.manifest.members[recipe.member], recipe
    size = settings.size_pixels
    member = NetworkSpec(
        architecture=Architecture("luca", {"filters": list(settings.filters), "dropout": settings.dropout}),
        dimensions=2,
        spacing_mm=_TYPICAL_SPACING_MM,
        interpolation="linear",
        channels=(_WINDOW,),
        tiling=Tiling((1, size, size), (_SLICES_A_PASS, size, size), (0, 0, 0)),
    )
    return member, LungSlices(_MEMBER, size)


class _Slices:
    """The slices that hold lung, of all the scans, on the disk."""

    def __init__(self, scans: Sequence[PreparedScan], size_pixels: int, job: TrainingJob) -> None:
        self._compute = job.compute
        shown = tqdm(scans, desc="Extracting lungs", unit="scan", disable=not job.compute.is_first)
        files = [_extracted(scan, size_pixels) for scan in shown]
        self._places = [(file, index) for file in files for index in range(len(np.load(file, mmap_mode="r")))]

    def __len__(self) -> int:
        return len(self._places)

    def batch(self, indices: np.ndarray) -> Batch:
        places = (self._places[index] for index in indices)
        slices = self._compute.tensor([np.array(np.load(file, mmap_mode="r")[index]) for file, index in places])
        hu, labels = slices[:, :1], slices[:, 1:]
        return Batch(windowed(hu, _WINDOW), (labels == TUMOUR).float(), (labels != IGNORED).float())


def _extracted(scan: PreparedScan, size_pixels: int) -> Path:
    """A file of int16 [slice, HU or label, row, column]."""
    file = scan.folder / f"lung_slices_{size_pixels}.npy"
    if not file.is_file():
        hu, lungs = lung_slices(scan.ct, lung_mask(scan.chest, scan.given_lungs), size_pixels)
        labels = resample(scan.labels, hu.grid, "nearest").array * lungs.array
        slices = np.stack([np.rint(hu.array), labels], axis=1).astype(np.int16)
        with staged_file(file) as staged:
            np.save(staged, slices[lungs.array.any(axis=(1, 2))])
    return file
