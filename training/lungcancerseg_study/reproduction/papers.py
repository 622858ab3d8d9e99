"""The steps that repeat each paper, and where its tables and figures then are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lungcancerseg_study.evaluation.report import HISTOGRAM_HEADING
from lungcancerseg_study.evaluation.strata import OVERLAP_HEADING, SLICES_HEADING, SURFACES_HEADING, VOLUMES_HEADING
from lungcancerseg_study.output import AUTOMATIC_FILE, CASES_FILE, MANIFEST_FILE, MANUAL_FILE, REPORT_FILE
from lungcancerseg_study.radiomics.report import FAMILY_HEADING
from lungcancerseg_study.reproduction.collections import RADIOGENOMICS, CaseList, Collection
from lungcancerseg_study.reproduction.steps import Argument, PaperStep
from LungCancerSegLib.cohort.batch.batch_record import RECORD_FILE
from LungCancerSegLib.networks import catalogue

MODELS_HEADING, CONTOURS_HEADING = "Models and patients", "Contours on each test set"

_Arguments = tuple[Argument, ...]

_TRAINED, _TEST = ("training", "validation"), ("test",)
_SPLIT_FILE = "patients.csv"
_NNUNET_SETTINGS = ("folds=5", "test_share=0.2")


@dataclass(frozen=True)
class PaperRequest:
    """What to repeat a paper on.

    The models train on `radiomics` alone, since the Decathlon's patients are among NSCLC-Radiogenomics'. `settings` are
    those of `train --set`.
    """

    output: Path
    radiomics: Collection
    external: Sequence[Collection]
    settings: Sequence[str]
    train_options: Sequence[str]
    device: str
    jobs: int


@dataclass(frozen=True)
class RadiomicsRequest:
    features_options: Sequence[str]
    weights_sha256: str
    clinical: Sequence[Path]
    survival_options: Sequence[str]


@dataclass(frozen=True)
class PaperFigure:
    """A table or figure of a paper. Ours is under `heading` in the step's report, or in the index without a step."""

    name: str
    shows: str
    step: PaperStep | None
    heading: str
    table: str = ""


@dataclass(frozen=True)
class Plan:
    """A paper's steps and figures. `evaluations` are by collection; `published` is what it reports of contours."""

    title: str
    steps: list[PaperStep]
    trainings: list[PaperStep]
    evaluations: dict[str, PaperStep]
    figures: list[PaperFigure]
    published: str


def split_file(training: PaperStep) -> Path:
    return training.folder / _SPLIT_FILE


def luca_plan(request: PaperRequest) -> Plan:
    steps = _Steps(request)
    model = steps.train("luca", "--lungs", "given")
    used = steps.part("used", model, _TRAINED + _TEST)
    own = steps.evaluate(used, {"luca": steps.batch(model, used)})
    evaluations = {request.radiomics.name: own}
    for cases in map(steps.whole, request.external):
        contours = steps.batch(model, cases, "--lungs", "computed")
        evaluations[cases.collection.name] = steps.evaluate(cases, {"luca": contours})
    figures = [
        PaperFigure(
            "Table 1", "Dice, IoU, sensitivity and PPV by partition and size", own, OVERLAP_HEADING, "strata.csv"
        ),
        PaperFigure("Figure 2", "Example slices of each subgroup", own, SLICES_HEADING),
        PaperFigure("Figure 3", "Bland-Altman plots of the volumes", own, VOLUMES_HEADING, "strata.csv"),
        PaperFigure("Figure 4", "Correlation of the volumes", own, VOLUMES_HEADING, "strata.csv"),
        PaperFigure("Figure 5", "Prediction and reference in 3-D", own, SURFACES_HEADING),
    ]
    published = "The paper's Table 1 gives a Dice of 0.885 ± 0.124 on 79 test patients of NSCLC-Radiomics."
    return Plan("LuCa", steps.in_order, [model], evaluations, figures, published)


def nnunet_plan(request: PaperRequest, radiomics: RadiomicsRequest) -> Plan:
    steps = _Steps(request, _NNUNET_SETTINGS)
    trainings = flat, full, cascade = [steps.train(preset) for preset in ("2d", "3d_fullres", "cascade")]
    best, other = steps.ensemble(flat, full), steps.ensemble(cascade, full)
    used, test = steps.part("used", flat, _TRAINED + _TEST), steps.part("test", flat, _TEST)
    featured, contours = [used], [steps.batch(best, steps.part("training", flat, _TRAINED))]
    evaluations = {}
    for cases in (test, *map(steps.whole, request.external)):
        runs = {model.output.name: steps.batch(model, cases) for model in (best, other)}
        evaluations[cases.collection.name] = steps.evaluate(cases, runs)
        if cases is test or cases.collection.name == RADIOGENOMICS:
            contours.append(runs[best.output.name])
        if cases.collection.name == RADIOGENOMICS:
            featured.append(cases)
    features = steps.features(featured, contours, radiomics)
    survival = steps.survival(features, radiomics)
    own = evaluations[request.radiomics.name]
    figures = [
        PaperFigure("Table 1", "The models, and their training and test patients", None, MODELS_HEADING),
        PaperFigure("Table 2", "Dice of each model on each test set", None, CONTOURS_HEADING, "contours.csv"),
        PaperFigure("Figure 4", "Dice after the simulated radiologist", own, HISTOGRAM_HEADING, "cases.csv"),
        PaperFigure(
            "In the text", "The share of features in each band of ICC", features, "Agreement:", "icc_bands.csv"
        ),
        PaperFigure("Figure S1", "ICC by feature family and Dice", features, FAMILY_HEADING, "icc_families.csv"),
        PaperFigure("Table 3", "Accuracy of the six survival models", survival, "Arm or baseline", "arms.csv"),
        PaperFigure("With Table 3", "t-tests between those models", survival, "p-values of accuracy", "p_values.csv"),
    ]
    published = (
        "On NSCLC-Radiomics the paper gives a Dice of 0.68 ± 0.33 over the 86 % that were found. Its other test sets "
        "are private, and its survival models are of other patients."
    )
    return Plan("The nnU-Net study", steps.in_order, trainings, evaluations, figures, published)


class _Steps:
    """Builds a plan's steps in order. Each method adds a step, or names a list of cases."""

    def __init__(self, request: PaperRequest, settings: Sequence[str] = ()) -> None:
        self.in_order: list[PaperStep] = []
        self._request, self._settings = request, [*settings, *request.settings]
        self._device, self._jobs = ("--device", request.device), ("--jobs", str(request.jobs))

    def whole(self, collection: Collection) -> CaseList:
        return CaseList(self._request.output / "lists" / f"{collection.name}.csv", collection)

    def part(self, name: str, training: PaperStep, statuses: tuple[str, ...]) -> CaseList:
        collection = self._request.radiomics
        path = self._request.output / "lists" / f"{collection.name}-{name}.csv"
        return CaseList(path, collection, split_file(training), statuses)

    def train(self, preset: str, *options: str) -> PaperStep:
        request, folder = self._request, self._request.output / f"train-{preset}"
        settings = ("--set", *self._settings) if self._settings else ()
        cases = self.whole(request.radiomics)
        words: _Arguments = ("train", preset, "--data", cases, *options, *settings, *request.train_options)
        results = (folder / preset / catalogue.MANIFEST_FILE, folder / _SPLIT_FILE)
        kept = (folder / f"{preset}.training" / _SPLIT_FILE,)
        return self._add(PaperStep(folder, folder / preset, words, results, run_options=self._device, kept=kept))

    def ensemble(self, *models: PaperStep) -> PaperStep:
        name = "+".join(model.output.name for model in models)
        folder = self._request.output / f"ensemble-{name}"
        words: _Arguments = ("ensemble", *(model.output for model in models))
        results = (folder / name / catalogue.MANIFEST_FILE,)
        return self._add(PaperStep(folder, folder / name, words, results, models, resumes=False))

    def batch(self, model: PaperStep, cases: CaseList, *options: str) -> PaperStep:
        folder = self._request.output / f"contour-{cases.path.stem}-{model.output.name}"
        words: _Arguments = ("batch", cases, "--model", model.output, *options)
        return self._add(
            PaperStep(folder, folder / "batch", words, (folder / "batch" / RECORD_FILE,), (model,), self._device)
        )

    def evaluate(self, cases: CaseList, runs: dict[str, PaperStep]) -> PaperStep:
        predictions = (run.output for run in runs.values())
        words: _Arguments = ("evaluate", *predictions, "--name", *runs, "--reference", cases, "--images", cases)
        return self._study(f"evaluate-{cases.collection.name}", words, ["runs.csv"], list(runs.values()))

    def features(
        self, cases: Sequence[CaseList], contours: Sequence[PaperStep], request: RadiomicsRequest
    ) -> PaperStep:
        predictions = (step.output for step in contours)
        inputs: _Arguments = (*cases, "--reference", *cases, "--predictions", *predictions)
        words = ("features", *inputs, *request.features_options)
        tables = (CASES_FILE, MANUAL_FILE, AUTOMATIC_FILE)
        return self._study("features", words, tables, contours, self._device, request.weights_sha256)

    def survival(self, features: PaperStep, request: RadiomicsRequest) -> PaperStep:
        words: _Arguments = ("survival", features.output, "--clinical", *request.clinical, *request.survival_options)
        return self._study("survival", words, ["arms.csv"], [features])

    def _study(
        self,
        name: str,
        words: _Arguments,
        tables: Sequence[str],
        after: Sequence[PaperStep],
        run_options: Sequence[str] = (),
        also_depends_on: str = "",
    ) -> PaperStep:
        folder = self._request.output / name
        results = tuple(folder / file for file in (MANIFEST_FILE, REPORT_FILE, *tables))
        options = (*self._jobs, *run_options)
        return self._add(PaperStep(folder, folder, words, results, tuple(after), options, also_depends_on))

    def _add(self, step: PaperStep) -> PaperStep:
        self.in_order.append(step)
        return step
