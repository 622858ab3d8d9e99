"""The nnU-Net configurations: 2d, 3d_fullres, 3d_lowres and the cascade of the last two."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from tqdm import tqdm

from lungcancerseg_training.data.patients import patient_key, shuffled
from lungcancerseg_training.data.prepared import PreparedScan
from lungcancerseg_training.engine import Batch, NetworkTask
from lungcancerseg_training.job import Trained, TrainingJob
from lungcancerseg_training.methods.losses import deeply_supervised_loss
from lungcancerseg_training.methods.nnunet_batches import NnUNetBatches
from lungcancerseg_training.methods.patches import PatchSource, patch_sources
from lungcancerseg_training.methods.planning import DatasetFingerprint, batch_size, plan
from lungcancerseg_training.settings import NnUNetSettings
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.networks.architectures import build_network
from LungCancerSegLib.networks.manifest import Architecture, Manifest, NetworkSpec, WholeScan, Window
from LungCancerSegLib.pipeline.segmenter import Segmenter

LUNG_MARGIN_MM = 20.0
_TRAINING_BATCHES_PER_VALIDATION_BATCH = 5


@dataclass(frozen=True)
class _Fold:
    name: str
    training: list[PatchSource]
    held_out: list[PatchSource]


@dataclass(frozen=True)
class _Stage:
    """`initial_names` are the initial model's members that its folds start from, in turn."""

    name: str
    member: NetworkSpec
    initial_names: tuple[str, ...] = ("",)

    def member_name(self, fold: _Fold) -> str:
        return f"{self.name}_{fold.name}"


def train_nnunet(settings: NnUNetSettings, job: TrainingJob) -> Trained:
    fingerprint = DatasetFingerprint.of(job.training)
    stages, axes = _stages_of_initial(settings, job) if job.initial else (_planned(fingerprint, settings), "SPL")
    folds = _folds(settings, job)
    networks: dict[str, torch.nn.Module] = {}
    priors: dict[Path, Path] = {}
    for stage in stages:
        size = settings.batch_size or batch_size(fingerprint, stage.member)
        for index, fold in enumerate(folds):
            network = job.network(stage.member, stage.initial_names[index % len(stage.initial_names)])
            task = _task(stage, fold, network, size, priors, settings, job)
            job.fit(task, 1 / (len(stages) * len(folds)))
            network.load_state_dict({key: task.network.state_dict()[key] for key in network.state_dict()})
            networks[task.name] = network
        if stage is not stages[-1]:
            priors = _earlier_masks(stage, folds, networks, job)
    *earlier, last = (tuple(stage.member_name(fold) for fold in folds) for stage in stages)
    members = {stage.member_name(fold): stage.member for stage in stages for fold in folds}
    recipe = WholeScan(last, earlier[0] if earlier else (), axes, LUNG_MARGIN_MM)
    return Trained(_manifest(settings.configuration, recipe, members), networks, tuple(map(_plan_remark, stages)))


def _manifest(configuration: str, recipe: WholeScan, members: dict[str, NetworkSpec]) -> Manifest:
    return Manifest(
        name=configuration,
        description=f"The {configuration} configuration in the style of nnU-Net, with {len(recipe.folds)} fold(s).",
        licence="",
        recipe=recipe,
        threshold=0.5,
        min_volume_cm3=0.05,
        members=members,
        training_patients=(),
    )


def _planned(fingerprint: DatasetFingerprint, settings: NnUNetSettings) -> list[_Stage]:
    names = ["3d_lowres", "cascade"] if settings.configuration == "cascade" else [settings.configuration]
    return [_Stage(name, plan(fingerprint, settings, name)) for name in names]


def _stages_of_initial(settings: NnUNetSettings, job: TrainingJob) -> tuple[list[_Stage], str]:
    """Fine-tuning keeps the initial model's plans."""
    assert job.initial
    manifest, recipe = job.initial.manifest, job.initial.manifest.recipe
    assert isinstance(recipe, WholeScan)
    member = manifest.members[recipe.folds[0]]
    if recipe.axes.translate(str.maketrans("RAI", "LPS")) != "SPL" or not isinstance(member.channels[0], Window):
        raise InputError("The initial model has transposed axes or lacks CT normalisation, and cannot be fine-tuned.")
    fitting = ["cascade"] if recipe.earlier_folds else ["2d"] if member.dimensions == 2 else ["3d_fullres", "3d_lowres"]
    if settings.configuration not in fitting:
        raise InputError(f"The initial model is fine-tuned with the preset {' or '.join(fitting)}. Use that.")
    stages = {"3d_lowres": recipe.earlier_folds} | {settings.configuration: recipe.folds}
    return [_Stage(name, manifest.members[folds[0]], folds) for name, folds in stages.items() if folds], recipe.axes


def _folds(settings: NnUNetSettings, job: TrainingJob) -> list[_Fold]:
    sources = patch_sources([*job.training, *job.validation], job.compute)
    training, validation = sources[: len(job.training)], sources[len(job.training) :]
    if settings.folds == "all":
        return [_Fold("all", training, validation)]
    patients = shuffled((patient_key(scan.source.patient) for scan in job.training), job.seed)
    if len(patients) < settings.folds:
        raise InputError(f"{len(patients)} patients cannot fill {settings.folds} folds. Add --set folds=all.")
    fold_of = {key: index % settings.folds for index, key in enumerate(patients)}
    numbers = [fold_of[patient_key(scan.source.patient)] for scan in job.training]
    return [
        _Fold(
            f"fold{fold}",
            [source for source, number in zip(training, numbers, strict=True) if number != fold],
            [source for source, number in zip(training, numbers, strict=True) if number == fold] + validation,
        )
        for fold in range(settings.folds)
    ]


def _task(
    stage: _Stage,
    fold: _Fold,
    network: torch.nn.Module,
    size: int,
    priors: Mapping[Path, Path],
    settings: NnUNetSettings,
    job: TrainingJob,
) -> NetworkTask:
    training = NnUNetBatches(fold.training, stage.member, size, job.compute, priors, augmented=True)
    held_out = NnUNetBatches(fold.held_out, stage.member, size, job.compute, priors, augmented=False)

    def validation() -> Iterator[Batch]:
        rng = np.random.default_rng(job.seed)
        count = max(1, settings.batches_per_epoch // _TRAINING_BATCHES_PER_VALIDATION_BATCH)
        return (held_out.draw(rng) for _ in range(count if fold.held_out else 0))

    return NetworkTask(
        name=stage.member_name(fold),
        network=_with_deep_supervision(network, stage.member),
        dimensions=stage.member.dimensions,
        make_optimiser=partial(torch.optim.SGD, momentum=0.99, nesterov=True, weight_decay=3e-5),
        learning_rate=lambda _, done: settings.learning_rate * (1 - done) ** 0.9,
        loss=deeply_supervised_loss,
        draw=lambda _, rng: training.draw(rng),
        validation=validation,
        epochs=settings.epochs,
        batches_per_epoch=settings.batches_per_epoch,
        max_gradient_norm=12,
    )


def _with_deep_supervision(network: torch.nn.Module, member: NetworkSpec) -> torch.nn.Module:
    """A copy with a head on each decoder stage but the coarsest. Imported networks have lost their heads."""
    options = member.architecture.options
    if member.architecture.kind != "dynunet":
        return network
    heads = {"deep_supervision": True, "deep_supr_num": max(1, len(options["strides"]) - 3)}
    supervised = build_network(replace(member, architecture=Architecture("dynunet", options | heads)))
    supervised.load_state_dict(network.state_dict(), strict=False)
    return supervised


def _earlier_masks(
    stage: _Stage, folds: list[_Fold], networks: dict[str, torch.nn.Module], job: TrainingJob
) -> dict[Path, Path]:
    """Each scan is predicted by the fold that held it out, so that the second stage meets realistic mistakes."""
    files: dict[Path, Path] = {}
    with job.compute.first_goes_first():
        for fold in folds:
            name = stage.member_name(fold)
            scans = [source.scan for source in (fold.held_out if len(folds) > 1 else fold.training + fold.held_out)]
            folder = job.folder / "earlier_masks" / f"{name}-{job.states[name].step}"
            own = {scan.folder: folder / f"{scan.folder.name}.npy" for scan in scans}
            if missing := [scan for scan in scans if not own[scan.folder].is_file()]:
                manifest = _manifest(stage.name, WholeScan((name,), (), "SPL", LUNG_MARGIN_MM), {name: stage.member})
                draft = Trained(replace(manifest, min_volume_cm3=0), networks).as_model(folder / "model")
                segmenter = Segmenter(draft, job.compute.backend)
                for scan in tqdm(missing, desc=f"Masks of {name}", unit="scan"):
                    _write_mask(segmenter, scan, own[scan.folder])
            files |= own
    return files


def _write_mask(segmenter: Segmenter, scan: PreparedScan, file: Path) -> None:
    mask = union([candidate.mask for candidate in segmenter.segment(scan.ct).candidates], scan.grid)
    with staged_file(file) as staged:
        np.save(staged, resample(mask, scan.grid, "nearest").array)


def _plan_remark(stage: _Stage) -> str:
    member = stage.member
    spacing = " x ".join(f"{mm:.2f}" for mm in member.spacing_mm[-member.dimensions :])
    patch = " x ".join(map(str, member.tiling.multiple[-member.dimensions :]))
    return f"The {stage.name} network sees patches of {patch} voxels at {spacing} mm."
