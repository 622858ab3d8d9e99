"""One run, from raw files to a model folder with its card."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from tqdm import tqdm

from lungcancerseg_training import card
from lungcancerseg_training.budget import Limits, results_in_time
from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.cohort import Cohort, Datasets, gather
from lungcancerseg_training.data.patients import folds_of
from lungcancerseg_training.data.prepared import PreparedScan
from lungcancerseg_training.job import Trained, TrainingJob, is_known_to
from lungcancerseg_training.methods.default import train_default
from lungcancerseg_training.methods.luca import require_lungs, train_luca
from lungcancerseg_training.methods.nnunet import averaged_folds, train_nnunet
from lungcancerseg_training.model_folder import UNSTATED_LICENCE, require_free, write_model
from lungcancerseg_training.scoring import ScanFigures, ScoredScan, figures_of
from lungcancerseg_training.settings import DefaultSettings, LucaSettings, NnUNetSettings, Settings
from LungCancerSegLib import __version__
from LungCancerSegLib.atomic import staged_file
from LungCancerSegLib.cohort.finding import short_hash
from LungCancerSegLib.cohort.splits import TRAINED_ON, lists_every_patient, split_of, with_patients_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.catalogue import CARD_FILE, MANIFEST_FILE
from LungCancerSegLib.networks.manifest import Ensemble, FindAndRefine, LungSlices, Manifest, WholeScan
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

PATIENTS_FILE = "patients.csv"

_NSCLC_RADIOMICS_PREFIX = "LUNG1-"
_NON_COMMERCIAL = "CC-BY-NC-4.0"
_PRESETS_FOR = {
    FindAndRefine: (DefaultSettings, "Use the preset default."),
    LungSlices: (LucaSettings, "Use the preset luca."),
    WholeScan: (NnUNetSettings, "Use the preset 2d, 3d_fullres, 3d_lowres or cascade."),
    Ensemble: (None, "Fine-tune the ensemble's models one by one, and combine them again."),
}
_RUN_FILE = "run.json"
_FREE_TO_CHANGE = ("name", "licence", "epochs", "tune", "workers")


@dataclass(frozen=True)
class TrainingRequest:
    """What `train` was asked for. `command` is quoted in the model card."""

    settings: Settings
    datasets: Datasets
    output: Path
    initial: Model | None = None
    limits: Limits = field(default_factory=Limits)
    command: str = ""


def train(request: TrainingRequest, compute: Compute) -> None:
    """Trains, writes and scores a model. Raises `Paused` when the time for this call is up."""
    # This folder lets the training resume. It holds scans, so it lies beside the model and not in it.
    folder = Path(f"{request.output.resolve()}.training")
    if not (folder / _RUN_FILE).is_file():
        require_free(request.output)
    _require_compatible(request)
    cohort = compute.from_first(compute.by_first(partial(_cohort, request, folder)))
    assert cohort
    settings = request.settings
    averages_folds = bool(cohort.folds) and isinstance(settings, NnUNetSettings)
    trainings = len(cohort.folds) if averages_folds else len(cohort.folds) + 1
    limits = changed(request.limits, budget_s=request.limits.budget_s / trainings)
    training, validation = cohort.used["training"], cohort.used["validation"]
    job = TrainingJob(training, validation, compute, folder, limits, settings.seed, request.initial)
    fold_folders = [_train_fold(request, cohort, job.for_fold(fold)) for fold in cohort.folds]
    trained = None if averages_folds else _run_method(settings, job)
    if compute.is_first:
        folds = list(map(load_model, fold_folders))
        if trained is None:
            assert isinstance(settings, NnUNetSettings)
            trained = averaged_folds(settings, folds)
        _publish(trained, folds, request, cohort, job)


def _train_fold(request: TrainingRequest, cohort: Cohort, job: TrainingJob) -> Path:
    """Trains one fold, and gives its model's folder, which is kept so that a resumed run does not tune it again."""
    assert job.fold
    scans = [scan.folder.name for scan in (*job.training, *job.validation)]
    made_from = (request.settings, job.limits.budget_s, job.initial and job.initial.sha256, scans)
    folder = job.folder / f"model-{short_hash(repr(made_from))}"
    if job.compute.from_first((folder / MANIFEST_FILE).is_file()):
        return folder
    if job.compute.is_first:
        tqdm.write(f"Fold {job.fold.number} of {len(cohort.folds)}.")
    trained = _run_method(request.settings, job)
    if job.compute.is_first:
        manifest = _labelled(trained.manifest, request, cohort, job)
        manifest = replace(manifest, name=f"{manifest.name}, fold {job.fold.number}")
        sections = {"Figures": ["See the whole model's card."], "Training": _origin(trained, request, job)}
        write_model(folder, manifest, trained.networks, card.model_card(manifest, sections))
    return folder


def _require_compatible(request: TrainingRequest) -> None:
    if request.datasets.lungs and not isinstance(request.settings, LucaSettings):
        raise InputError("Only LuCa uses a lung mask. Leave --lungs out, or use the preset luca.")
    if request.initial:
        kind, remedy = _PRESETS_FOR[type(request.initial.manifest.recipe)]
        if type(request.settings) is not kind:
            raise InputError(f"This preset cannot fine-tune the model '{request.initial.name}'. {remedy}")
        if request.initial.folder == request.output.resolve():
            raise InputError("The new model would replace the one that it starts from. Choose another -o.")


def _cohort(request: TrainingRequest, folder: Path) -> Cohort:
    whole_slices = isinstance(request.settings, LucaSettings) and not request.settings.blend
    check = require_lungs if whole_slices else lambda _: None
    seen = request.initial.manifest.training_patients if request.initial else ()
    lungs = request.datasets.lungs or (request.initial.manifest.lungs if request.initial else None)
    datasets = changed(request.datasets, lungs=lungs)
    cohort = gather(datasets, request.settings, folder / "scans", check, seen, request.limits.pause_at)
    begin_or_resume(folder, request.settings, cohort, request.initial)
    has_tumour = any(len(scan.tumour_voxels) for scan in cohort.used["training"])
    if has_tumour:
        training, validation = cohort.used["training"], cohort.used["validation"]
        cohort.folds = folds_of(training, validation, request.datasets.training, request.settings)
    cohort.write_table(folder / PATIENTS_FILE)
    counts = ", ".join(f"{len(scans)} {part}" for part, scans in cohort.used.items())
    tqdm.write(f"Scans: {counts}, {len(cohort.left_out)} left out. See {folder / PATIENTS_FILE}.")
    if request.datasets.exclude and request.initial and not lists_every_patient(request.initial.manifest):
        tqdm.write("The initial model's training patients are unknown, so excluded patients may be among them.")
    if cohort.unmatched_exclusions:
        tqdm.write(f"{cohort.unmatched_exclusions} entries of the exclusion list are in none of the datasets.")
    if known := [scan for fold in cohort.folds for scan in fold.held_out if is_known_to(request.initial, scan)]:
        tqdm.write(f"The initial model was trained on the patients of {len(known)} scans, so no fold holds them out.")
    if not has_tumour:
        example = f" For example: {cohort.left_out[0][1]}" if cohort.left_out else ""
        raise InputError(f"No scan with a tumour is left to train on. Add data, or check --label.{example}")
    return cohort


def _run_method(settings: Settings, job: TrainingJob) -> Trained:
    if isinstance(settings, LucaSettings):
        return train_luca(settings, job)
    if isinstance(settings, NnUNetSettings):
        return train_nnunet(settings, job)
    assert isinstance(settings, DefaultSettings)
    return train_default(settings, job)


def _publish(
    trained: Trained, folds: Sequence[Model], request: TrainingRequest, cohort: Cohort, job: TrainingJob
) -> None:
    """Writes the model, and then scores it for its card. It is usable during the scoring, which can take long."""
    manifest = _labelled(trained.manifest, request, cohort, job)
    sections = {
        "Figures": [card.NO_FIGURES],
        "Data": card.data_section(cohort),
        "Training": _origin(trained, request, job),
    }
    write_model(request.output, manifest, trained.networks, card.model_card(manifest, sections), folds)
    model = load_model(request.output)
    scores = {str(part): _scores(model, cohort.used[part], job, f"Scoring {part}") for part in ("validation", "test")}
    scores["out of fold"] = _out_of_fold_scores(folds, cohort, job)
    figures = card.figures_section(scores)
    if job.validation:
        figures.append("The validation scans guided training or tuning, so their figures are optimistic.")
    if not lists_every_patient(manifest):
        figures.append("The initial model's training patients are unknown. The scored patients may be among them.")
    failures = card.failures_section(scores["test"] or scores["out of fold"] or scores["validation"])
    sections |= {"Figures": figures, "Failures": failures}
    with staged_file(request.output / CARD_FILE) as file:
        file.write_text(card.model_card(manifest, sections), encoding="utf-8")
    tqdm.write(figures[0])


def _scores(model: Model, scans: Sequence[PreparedScan], job: TrainingJob, label: str) -> list[ScoredScan]:
    """Scores all the scans, however long that takes, since figures of only some would mislead. It can pause."""
    work = partial(figures_of, Segmenter(model, job.compute.backend), with_click=model.manifest.click is not None)
    files = {job.folder / "scores" / model.sha256[:16] / f"{scan.folder.name}.json": scan for scan in scans}
    results = results_in_time(work, files, ScanFigures, Limits(pause_at=job.limits.pause_at), label)
    return [ScoredScan(scan, *figures) for scan, figures in zip(files.values(), results, strict=True)]


def _out_of_fold_scores(models: Sequence[Model], cohort: Cohort, job: TrainingJob) -> list[ScoredScan]:
    scores = []
    for model, fold in zip(models, cohort.folds, strict=True):
        unseen = [scan for scan in fold.held_out if split_of(scan.source, model.manifest) != TRAINED_ON]
        scores += _scores(model, unseen, job, f"Scoring fold {fold.number}")
    return scores


def _labelled(manifest: Manifest, request: TrainingRequest, cohort: Cohort, job: TrainingJob) -> Manifest:
    """The manifest with its name, licence, lung masks and every patient who shaped it, by all their names."""

    def names(scans: Sequence[PreparedScan]) -> tuple[str, ...]:
        return tuple(sorted({name for scan in scans for name in scan.source.shown_names}))

    # The initial model may list them under other names than `batch` will meet.
    known = [scan for scan in job.fold.held_out if is_known_to(request.initial, scan)] if job.fold else []
    own = replace(
        manifest,
        training_patients=names([*job.training, *job.validation, *known]),
        validation_patients=names(job.validation),
    )
    manifest = with_patients_of(own, [own, request.initial.manifest]) if request.initial else own
    inherited = request.initial.manifest.licence if request.initial else UNSTATED_LICENCE
    restricted = any(patient.upper().startswith(_NSCLC_RADIOMICS_PREFIX) for patient in manifest.training_patients)
    return replace(
        manifest,
        name=request.settings.name or request.output.resolve().name,
        licence=request.settings.licence or (_NON_COMMERCIAL if restricted else inherited),
        recipe=replace(manifest.recipe, lungs=cohort.lungs) if cohort.lungs else manifest.recipe,
    )


def _origin(trained: Trained, request: TrainingRequest, job: TrainingJob) -> list[str]:
    initial = request.initial
    start = f"the model {card.plain(initial.name)} (SHA-256 {initial.sha256[:12]})" if initial else "random weights"
    efforts = "; ".join(
        f"{name}, {state.step:,} steps in {state.seconds / 60:.1f} min" for name, state in job.states.items()
    )
    has_folds = request.settings.folds != "all" and not job.fold
    efforts = efforts or ("the mean of its folds" if has_folds else "no steps")
    return [
        f"Trained by LungCancerSeg {__version__} from {start}, on {job.compute.description}: {efforts}.",
        f"    {' '.join(request.command.splitlines())}",
        *trained.card_paragraphs,
        *([card.HAS_FOLDS] if has_folds else []),
    ]


def begin_or_resume(folder: Path, settings: Settings, cohort: Cohort, initial: Model | None) -> None:
    """Saves the settings and the split; refuses to mix them with another run's checkpoints."""
    run: dict[str, Any] = {
        "release": __version__,
        "settings": {
            key: value for key, value in json.loads(msgspec.json.encode(settings)).items() if key not in _FREE_TO_CHANGE
        },
        "initial model": initial.sha256 if initial else None,
        "lungs": cohort.lungs,
        "scans": {
            part: [[scan.source.patient, scan.folder.name] for scan in cohort.used[part]]
            for part in ("training", "validation")
        },
    }
    if (folder / _RUN_FILE).is_file() and any(folder.glob("**/checkpoints/*.pt")):
        _require_same(json.loads((folder / _RUN_FILE).read_text(encoding="utf-8")), run, folder)
    with staged_file(folder / _RUN_FILE) as file:
        file.write_text(json.dumps(run, indent=1), encoding="utf-8")


def _require_same(saved: dict[str, Any], run: dict[str, Any], folder: Path) -> None:
    if saved.get("release") != __version__:
        raise InputError(f"Another release began the run in {folder}. Finish it with that one, or choose another -o.")
    differences = [key for key, value in run["settings"].items() if saved["settings"].get(key) != value]
    differences += [key for key in ("initial model", "lungs", "scans") if saved.get(key) != run[key]]
    if differences:
        raise InputError(
            f"{folder} holds a run that differs in: {', '.join(differences)}. "
            "Repeat its command to resume it, or choose another -o."
        )
