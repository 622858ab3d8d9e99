"""Training as in "LuCa: A Novel Method for Lung Cancer Delineation", with options for when patients are few."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from tqdm import tqdm

from lungcancerseg_training.data.prepared import IGNORED, TUMOUR, PreparedScan
from lungcancerseg_training.engine import Batch, NetworkTask, TrainingState, warm_up_and_decay
from lungcancerseg_training.job import Trained, TrainingJob
from lungcancerseg_training.methods.default_batches import DefaultBatches, LungMasks, PatchSampling
from lungcancerseg_training.methods.losses import dice_loss, lesion_loss
from lungcancerseg_training.methods.muon import Muon
from lungcancerseg_training.methods.patches import patch_sources
from lungcancerseg_training.methods.sampling_sites import SamplingSites
from lungcancerseg_training.settings import LucaSettings
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.inputs import windowed
from LungCancerSegLib.networks.manifest import Architecture, LungSlices, Manifest, NetworkSpec, Tiling, Window
from LungCancerSegLib.pipeline.recipes.luca import lung_mask, lung_slices

_MEMBER = "luca"
_SLICES_A_PASS = 8
_TYPICAL_SPACING_MM = (1.0, 1.0, 1.0)
_TYPICAL_CROP_MM = (225, 290)
"""Rows and columns."""
_SLICES_A_PATCH, _SLICE_STEP_MM = 3, 6.0
_STEPS_PER_MINED_BATCH = 5
WINDOW = Window(-1000.0, 1000.0, subtract=-1000.0, divide=2000.0)
_FEWEST_VALIDATION_SLICES = 32


def require_lungs(scan: PreparedScan) -> None:
    if not shows_lungs(scan):
        raise InputError("It shows too little of the lungs to extract them.")


def train_luca(settings: LucaSettings, job: TrainingJob) -> Trained:
    member, recipe = _starting_point(settings, job)
    network = job.network(member, recipe.member)
    whole_slices = partial(WholeSlices, size_pixels=recipe.size_pixels, batch_size=settings.batch_size, job=job)
    if settings.blend:
        patches = _blended_patches(member, recipe, settings, job)
        mine = partial(patches.mine, batches=max(1, settings.batches_per_epoch // _STEPS_PER_MINED_BATCH))
        batches_per_epoch = settings.batches_per_epoch
    else:
        slices, mine = whole_slices(job.training), None
        batches_per_epoch = slices.batches_per_epoch
    job.fit(
        NetworkTask(
            name=recipe.member,
            network=network,
            dimensions=2,
            make_optimiser=Muon if settings.optimiser == "muon" else partial(torch.optim.Adam, fused=True),
            learning_rate=partial(_halved if settings.stop_early else warm_up_and_decay, settings.learning_rate),
            loss=lesion_loss if settings.balance_sizes else dice_loss,
            draw=(lambda _, rng: patches.draw(rng)) if settings.blend else slices.draw,
            validation=whole_slices(list(filter(shows_lungs, job.validation))).all_batches,
            epochs=settings.epochs,
            batches_per_epoch=batches_per_epoch,
            plateau_epochs=settings.plateau_epochs if settings.stop_early else None,
            patience_epochs=settings.patience_epochs if settings.stop_early else None,
            before_epoch=mine,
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
    return Trained(manifest, {recipe.member: network}, _cut_off_paragraphs([*job.training, *job.validation]))


def tumour_cut_off(scan: PreparedScan) -> float:
    """The share of the tumour that lies outside the lung mask."""
    tumour, lungs = scan.mask(TUMOUR), lung_mask(scan.chest, scan.given_lungs)
    kept = resample(lungs.with_array(lungs.array.astype(np.float32)), tumour.grid, "linear").array > 0.5
    return float(1 - kept[tumour.array].mean())


def _halved(first: float, state: TrainingState, _done: float) -> float:
    return first * 0.5**state.plateaus


def _blended_patches(
    member: NetworkSpec, recipe: LungSlices, settings: LucaSettings, job: TrainingJob
) -> DefaultBatches:
    """Patches at about the scale of the resized slices. They stay nearly upright, as one slice shows little else."""
    sources = patch_sources(job.training, job.compute)
    lungs = LungMasks(sources, job.compute)
    sites = SamplingSites(sources, job.compute, np.random.default_rng(job.seed), lungs.of)
    if not sites.chests:
        raise InputError("None of the training scans shows the lungs. Add some whole chests to blend the others into.")
    row_mm, column_mm = (side_mm / recipe.size_pixels for side_mm in _TYPICAL_CROP_MM)
    multiple = 2 ** (len(member.architecture.options["filters"]) - 1)
    scaled = replace(
        member,
        spacing_mm=(_SLICE_STEP_MM, row_mm, column_mm),
        tiling=replace(member.tiling, multiple=(1, multiple, multiple)),
    )
    sampling = PatchSampling(
        (_SLICES_A_PATCH * _SLICE_STEP_MM, settings.patch_pixels * row_mm, settings.patch_pixels * column_mm),
        tumour_share=0.42,
        pasted_share=1.0,
        jitter=0.35,
        nodule_share=0.1,
        any_pose_share=0.1,
        slice_step_mm=_SLICE_STEP_MM,
    )
    patches = max(1, settings.batch_size // _SLICES_A_PATCH)
    return DefaultBatches(sites, scaled, sampling, patches, job.compute, lungs)


def _cut_off_paragraphs(scans: Sequence[PreparedScan]) -> tuple[str, ...]:
    shares = np.array([tumour_cut_off(scan) for scan in scans if len(scan.tumour_voxels) and shows_lungs(scan)])
    if not len(shares):
        return ()
    return (
        f"On the {len(shares)} training and validation scans that show lungs and a tumour, the lung mask cuts off "
        f"{shares.mean():.1%} of it on average and {shares.max():.1%} at most; "
        f"{np.count_nonzero(shares > 0.05)} lose more than 5%.",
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
        channels=(WINDOW,),
        tiling=Tiling((1, size, size), (_SLICES_A_PASS, size, size), (0, 0, 0)),
    )
    return member, LungSlices(_MEMBER, size)


class WholeSlices:
    """The paper's batches: whole slices of the extracted lungs, each once in an epoch, without augmentation."""

    def __init__(self, scans: Sequence[PreparedScan], size_pixels: int, batch_size: int, job: TrainingJob) -> None:
        self._job, self._batch_size = job, batch_size
        with job.compute.first_goes_first():
            shown = tqdm(scans, desc="Extracting lungs", unit="scan", disable=not job.compute.is_first)
            files = [_extracted(scan, size_pixels) for scan in shown]
        self._places = [(file, index) for file in files for index in range(len(np.load(file, mmap_mode="r")))]
        self.batches_per_epoch = math.ceil(len(self._places) / (batch_size * job.compute.processes))

    def draw(self, step: int, _: np.random.Generator) -> Batch:
        epoch, position = divmod(step, self.batches_per_epoch)
        order = np.random.default_rng([self._job.seed, epoch]).permutation(len(self._places))
        start = (position * self._job.compute.processes + self._job.compute.rank) * self._batch_size
        return self._batch(order.take(range(start, start + self._batch_size), mode="wrap"))

    def all_batches(self) -> Iterator[Batch]:
        # Shuffled, since the Dice loss of a batch without tumour says nothing.
        order = np.random.default_rng(self._job.seed).permutation(len(self._places))
        count = math.ceil(len(order) / max(self._batch_size, _FEWEST_VALIDATION_SLICES))
        if count:
            yield from map(self._batch, np.array_split(order, count))

    def _batch(self, indices: np.ndarray) -> Batch:
        places = (self._places[index] for index in indices)
        slices = self._job.compute.tensor([np.array(np.load(file, mmap_mode="r")[index]) for file, index in places])
        hu, labels = slices[:, :1], slices[:, 1:]
        return Batch(windowed(hu, WINDOW), (labels == TUMOUR).float(), (labels != IGNORED).float())


def shows_lungs(scan: PreparedScan) -> bool:
    return bool(scan.source.lungs or scan.chest)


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
