"""The nnU-Net configurations (2d, 3d_fullres, 3d_lowres and the cascade), with their patches and augmentation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch.nn import functional
from tqdm import tqdm

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.patients import divided_by_patient
from lungcancerseg_training.engine import Batch, NetworkTask
from lungcancerseg_training.job import Trained, TrainingJob
from lungcancerseg_training.methods.losses import deeply_supervised_loss
from lungcancerseg_training.methods.patches import (
    HU,
    IS_IGNORED,
    IS_INSIDE,
    IS_TUMOUR,
    PatchSource,
    Warp,
    cut,
    patch_sources,
    sampled,
    smoothed,
    turning,
)
from lungcancerseg_training.methods.planning import DatasetFingerprint, batch_size, plan
from lungcancerseg_training.model_folder import networks_of
from lungcancerseg_training.settings import NnUNetSettings
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.networks.architectures import build_network
from LungCancerSegLib.networks.inputs import windowed
from LungCancerSegLib.networks.manifest import Architecture, Manifest, NetworkSpec, WholeScan, Window
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.pipeline.recipes.whole_scan import ANISOTROPY_LIMIT
from LungCancerSegLib.pipeline.segmenter import Segmenter

LUNG_MARGIN_MM = 20.0
_TRAINING_BATCHES_PER_VALIDATION_BATCH = 5


_SHARE_ON_TUMOUR = 0.33


@dataclass(frozen=True)
class _Stage:
    """One stage's network. `initial_names` are the initial model's members that its folds start from, in turn."""

    name: str
    member: NetworkSpec
    initial_names: tuple[str, ...] = ("",)


@dataclass(frozen=True)
class _TrainingRun:
    """One network's training. `monitored` scans only give the curves. `length` is a share of the full schedule."""

    name: str
    stage: _Stage
    training: Sequence[PatchSource]
    monitored: Sequence[PatchSource]
    length: float = 1.0


def train_nnunet(settings: NnUNetSettings, job: TrainingJob) -> Trained:
    fingerprint = DatasetFingerprint.of(job.planned_from or job.training)
    if job.initial:
        stages, axes = _stages_of_initial(settings, job.initial.manifest)
    else:
        names = ["3d_lowres", "cascade"] if settings.configuration == "cascade" else [settings.configuration]
        stages, axes = [_Stage(name, plan(fingerprint, settings, name)) for name in names], "SPL"
    sources = patch_sources([*job.training, *job.validation, *(job.fold.held_out if job.fold else ())], job.compute)
    training, monitored = sources[: len(job.training)], sources[len(job.training) :]
    suffix, turn = (f"fold{job.fold.number}", job.fold.number - 1) if job.fold else ("all", 0)
    *earlier, last = kept = [_TrainingRun(f"{stage.name}_{suffix}", stage, training, monitored) for stage in stages]
    first_stages = [run for first in earlier for run in (first, *_halves(first, job.seed))]
    total_length = sum(run.length for run in (*first_stages, last))
    networks: dict[str, torch.nn.Module] = {}
    priors: dict[Path, Path] = {}
    for run in (*first_stages, last):
        stage = run.stage
        network = networks[run.name] = job.network(stage.member, stage.initial_names[turn % len(stage.initial_names)])
        size = settings.batch_size or batch_size(fingerprint, stage.member)
        task = _task(run, network, size, priors if run is last else {}, settings, job)
        job.fit(task, run.length / total_length)
        network.load_state_dict({key: task.network.state_dict()[key] for key in network.state_dict()})
        if run is not last:
            priors |= _earlier_masks(run, networks, job)
    recipe = WholeScan((last.name,), tuple(run.name for run in earlier), axes, LUNG_MARGIN_MM)
    members = {run.name: run.stage.member for run in kept}
    return Trained(_manifest(settings.configuration, recipe, members), networks, tuple(map(_plan_sentence, stages)))


def averaged_folds(settings: NnUNetSettings, folds: Sequence[Model]) -> Trained:
    """The whole model, which as in nnU-Net is the mean of its folds' logits."""
    recipes = [recipe for fold in folds if isinstance(recipe := fold.manifest.recipe, WholeScan)]
    recipe = replace(
        recipes[0],
        folds=tuple(name for own in recipes for name in own.folds),
        earlier_folds=tuple(name for own in recipes for name in own.earlier_folds),
    )
    members = {name: member for fold in folds for name, member in fold.manifest.members.items()}
    networks = {name: network for fold in folds for name, network in networks_of(fold).items()}
    return Trained(_manifest(settings.configuration, recipe, members), networks)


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


def _stages_of_initial(settings: NnUNetSettings, manifest: Manifest) -> tuple[list[_Stage], str]:
    """The initial model's stages and axes, which fine-tuning keeps."""
    recipe = manifest.recipe
    assert isinstance(recipe, WholeScan)
    member = manifest.members[recipe.folds[0]]
    if recipe.axes.translate(str.maketrans("RAI", "LPS")) != "SPL" or not isinstance(member.channels[0], Window):
        raise InputError("The initial model has transposed axes or lacks CT normalisation, and cannot be fine-tuned.")
    fitting = ["cascade"] if recipe.earlier_folds else ["2d"] if member.dimensions == 2 else ["3d_fullres", "3d_lowres"]
    if settings.configuration not in fitting:
        raise InputError(f"The initial model is fine-tuned with the preset {' or '.join(fitting)}. Use that.")
    stages = {"3d_lowres": recipe.earlier_folds} | {settings.configuration: recipe.folds}
    return [_Stage(name, manifest.members[folds[0]], folds) for name, folds in stages.items() if folds], recipe.axes


def _halves(first: _TrainingRun, seed: int) -> list[_TrainingRun]:
    """Two more first stages, each for the masks of the patients that the other trains on.

    So the second stage meets realistic mistakes. The other folds' first stages would do that too, but they have
    learnt from the patients that this fold holds out.
    """
    source_of = {source.scan.folder: source for source in first.training}
    scans = [source.scan for source in first.training]
    one, other = ([source_of[scan.folder] for scan in half] for half in divided_by_patient([scans], 2, seed))
    if not other:
        raise InputError("A cascade needs at least two patients to train on, in each fold. Add data.")
    return [
        _TrainingRun(f"{first.name}_half{number}", first.stage, training, monitored, length=0.5)
        for number, (training, monitored) in enumerate([(one, other), (other, one)], 1)
    ]


def _task(
    run: _TrainingRun,
    network: torch.nn.Module,
    size: int,
    priors: Mapping[Path, Path],
    settings: NnUNetSettings,
    job: TrainingJob,
) -> NetworkTask:
    member = run.stage.member
    training = NnUNetBatches(run.training, member, size, job.compute, priors, augmented=True)
    monitored = NnUNetBatches(run.monitored, member, size, job.compute, priors, augmented=False)

    def validation() -> Iterator[Batch]:
        rng = np.random.default_rng(job.seed)
        count = max(1, settings.batches_per_epoch // _TRAINING_BATCHES_PER_VALIDATION_BATCH)
        if run.monitored:
            yield from (monitored.draw(rng) for _ in range(count))

    return NetworkTask(
        name=run.name,
        network=_with_deep_supervision(network, member),
        dimensions=member.dimensions,
        make_optimiser=partial(torch.optim.SGD, momentum=0.99, nesterov=True, weight_decay=3e-5),
        learning_rate=lambda _, done: settings.learning_rate * (1 - done) ** 0.9,
        loss=deeply_supervised_loss,
        draw=lambda _, rng: training.draw(rng),
        validation=validation,
        epochs=math.ceil(settings.epochs * run.length),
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


def _earlier_masks(run: _TrainingRun, networks: dict[str, torch.nn.Module], job: TrainingJob) -> dict[Path, Path]:
    """The files of a first stage's masks of the scans that it did not train on, by the scans' folders."""
    name, stage, scans = run.name, run.stage, [source.scan for source in run.monitored]
    folder = job.folder / "earlier_masks" / f"{name}-{job.states[name].step}"
    files = {scan.folder: folder / f"{scan.folder.name}.npy" for scan in scans}
    with job.compute.first_goes_first():
        if missing := [scan for scan in scans if not files[scan.folder].is_file()]:
            manifest = _manifest(stage.name, WholeScan((name,), (), "SPL", LUNG_MARGIN_MM), {name: stage.member})
            draft = Trained(replace(manifest, min_volume_cm3=0), networks).as_model(folder / "model")
            segmenter = Segmenter(draft, job.compute.backend)
            for scan in tqdm(missing, desc=f"Masks of {name}", unit="scan"):
                mask = union([candidate.mask for candidate in segmenter.segment(scan.ct).candidates], scan.grid)
                with staged_file(files[scan.folder]) as staged:
                    np.save(staged, resample(mask, scan.grid, "nearest").array)
    return files


def _plan_sentence(stage: _Stage) -> str:
    member = stage.member
    spacing = " x ".join(f"{mm:.2f}" for mm in member.spacing_mm[-member.dimensions :])
    patch = " x ".join(map(str, member.tiling.multiple[-member.dimensions :]))
    return f"The {stage.name} network sees patches of {patch} voxels at {spacing} mm."


@dataclass(frozen=True)
class NnUNetBatches:
    """nnU-Net's batches. In a cascade, `priors` gives the file of each scan's earlier mask, by its folder."""

    sources: Sequence[PatchSource]
    member: NetworkSpec
    size: int
    compute: Compute
    priors: Mapping[Path, Path]
    augmented: bool

    def draw(self, rng: np.random.Generator) -> Batch:
        anywhere = round(self.size * (1 - _SHARE_ON_TUMOUR)) if self.size > 1 else int(rng.random() > _SHARE_ON_TUMOUR)
        samples = [self._sample(rng, on_tumour=index >= anywhere) for index in range(self.size)]
        tensors = (torch.stack(parts) for parts in zip(*samples, strict=True))
        return Batch(*(tensor[:, :, 0] if self.member.dimensions == 2 else tensor for tensor in tensors))

    def _sample(self, rng: np.random.Generator, on_tumour: bool) -> tuple[torch.Tensor, ...]:
        source, window = self.sources[int(rng.integers(len(self.sources)))], self.member.channels[0]
        assert isinstance(window, Window)
        centre = self._centre(source, rng, on_tumour)
        matrix = np.diag(self.member.spacing_mm)
        warp = Warp.of(
            self.member.tiling.multiple, self._distortion(rng) @ matrix if self.augmented else matrix, centre
        )
        (patch,) = cut([(source, warp)], self.compute, window)
        image = windowed(patch[HU], window)
        inputs = [(_other_intensities(image, rng) if self.augmented else image)]
        if self.priors:
            inputs.append(self._prior(source, warp, rng))
        inside = patch[IS_INSIDE]
        return (
            torch.stack(inputs) * inside,
            ((patch[IS_TUMOUR] > 0.5) * inside)[None],
            (patch[IS_IGNORED] * inside < 0.5).float()[None],
        )

    def _centre(self, source: PatchSource, rng: np.random.Generator, on_tumour: bool) -> np.ndarray:
        """A voxel's centre, such that the patch leaves the scan no more than it must."""
        wanted = rng.choice(source.tumour_mm) if on_tumour and len(source.tumour_mm) else rng.random(3) * source.last_mm
        half = np.minimum(np.array(self.member.tiling.multiple) // 2 * self.member.spacing_mm, source.last_mm / 2)
        return np.asarray(np.round(wanted.clip(half, source.last_mm - half) / source.spacing_mm) * source.spacing_mm)

    def _distortion(self, rng: np.random.Generator) -> np.ndarray:
        """A random turn, scale and mirroring. A flat patch is turned and scaled only within its slices."""
        shape = self.member.tiling.multiple
        flat = max(shape) / shape[0] > ANISOTROPY_LIMIT
        angles = rng.uniform(-1, 1, 3) * np.radians([180, 0, 0] if flat else [30, 30, 30]) * (rng.random() < 0.2)
        scale = rng.uniform(0.7, 1.4) if rng.random() < 0.2 else 1
        return np.asarray(turning(angles) * [1 if flat else scale, scale, scale] * rng.choice([-1, 1], 3))

    def _prior(self, source: PatchSource, warp: Warp, rng: np.random.Generator) -> torch.Tensor:
        """The earlier stage's mask, often grown, shrunk or dropped in training, so that it is not merely copied."""
        box = source.box(warp)
        earlier = self.compute.tensor(np.load(self.priors[source.scan.folder], mmap_mode="r")[box])
        prior = (sampled([(earlier[None], source.knots_in(box, warp))], warp.shape, self.compute)[0, :1] >= 0.5).float()
        if self.augmented and rng.random() < 0.4:
            sign = int(rng.choice([-1, 1]))
            for _ in range(rng.integers(1, 4)):
                prior = sign * functional.max_pool3d(sign * prior, 3, 1, 1)
        if self.augmented and rng.random() <= 0.1:
            return torch.zeros_like(prior[0])
        return prior[0]


def _other_intensities(image: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Noise, blur, brightness, contrast, a lower resolution and gamma, each with nnU-Net's chance."""
    if rng.random() < 0.1:
        image = image + torch.randn_like(image) * rng.uniform(0, 0.1)
    if rng.random() < 0.1:
        image = image.lerp(smoothed(image[None, None], (3, 3, 3))[0, 0], rng.uniform(0.4, 1))
    if rng.random() < 0.15:
        image = image * rng.uniform(0.75, 1.25)
    if rng.random() < 0.15:
        image = image.mean().lerp(image, rng.uniform(0.75, 1.25)).clamp(image.min(), image.max())
    if rng.random() < 0.125:
        zoom = rng.uniform(0.5, 1)
        coarse = functional.interpolate(image[None], scale_factor=zoom, mode="nearest-exact")
        image = functional.interpolate(coarse, image.shape[1:], mode="bilinear")[0]
    if rng.random() < 0.1:
        image = -_gamma(-image, rng.uniform(0.7, 1.5))
    return _gamma(image, rng.uniform(0.7, 1.5)) if rng.random() < 0.3 else image


def _gamma(image: torch.Tensor, gamma: float) -> torch.Tensor:
    """A gamma curve that keeps the mean and the standard deviation."""
    curved = (image - image.min()) ** gamma
    return (curved - curved.mean()) / curved.std().clamp(min=1e-6) * image.std() + image.mean()
