"""Mining the trained networks' true and false candidates, fitting the verifier to them, and saying how far it holds.

Whole chests are few, so each is searched in several poses and with nodules moved into it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, get_args

import msgspec
import numpy as np
from scipy import optimize, special

from lungcancerseg_training.budget import Limits, results_in_time
from lungcancerseg_training.card import markdown_table
from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.prepared import IGNORED, TUMOUR
from lungcancerseg_training.job import TrainingJob
from lungcancerseg_training.methods.pasting import Transplant, is_tight_cube, transplanted
from lungcancerseg_training.methods.patches import HU, IS_TUMOUR, PatchSource, Warp, cut, turning
from lungcancerseg_training.methods.sampling_sites import SamplingSites, pointed_at_mm
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.anatomy import find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.networks.manifest import Evidence, FindAndRefine, Verifier
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.pipeline.close_up import CloseUp
from LungCancerSegLib.pipeline.inference import Inference
from LungCancerSegLib.pipeline.ranking import evidence
from LungCancerSegLib.pipeline.recipes.find_and_refine import find_and_refine

Truth = Literal["tumour", "nodule", "false"]

_CHESTS_SEARCHED, _CROPS_SEARCHED = 64, 200
_FEWEST_HELD_OUT_TUMOURS, _FEWEST_CHESTS = 20, 16
_MOST_POSES = 4
_NODULES_A_CHEST = 4
_NODULE_BOX_MM = 56
_MOVED = 3
"""The label of a nodule that was moved into a chest."""
_LEAST_SHARE_ON_A_LESION = 0.1
_SMALLEST_SHARE_OF_A_TUMOUR = 0.1

EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)
LIKELY_CHANCE, LEAST_CHANCE_OF_THE_BEST = 0.3, 0.02

_LESIONS_A_SCAN: dict[Truth, float] = {"tumour": 0.9, "nodule": 0.3}
"""The patients that the chance is calibrated for: most have one tumour, and some a small second lesion."""
_FEWEST_OF_EACH_KIND = 10
_SHRINKAGE = 2.0
_HELD_OUT = (
    f"The lesions are those of validation patients. If these have fewer than {_FEWEST_CHESTS} whole chests, training "
    "chests make up the number, and the count of false candidates is then optimistic."
)
_CHANCE_BINS = (0, 0.05, 0.2, 0.5, 0.8, 0.95, 1)
_LISTING_CHANCES = (0, 0.05, 0.2, LIKELY_CHANCE, 0.5, 0.8)


class MinedCandidate(msgspec.Struct, frozen=True):
    truth: Truth
    evidence: dict[Evidence, float]


class MinedScan(msgspec.Struct, frozen=True):
    """One search. `patient` is the scan's own, whatever nodules were moved into it."""

    patient: str
    is_whole_chest: bool
    candidates: list[MinedCandidate]


def has_enough_lesions(held_out: Sequence[PatchSource]) -> bool:
    """Whether the verifier can do without the lesions that the networks were trained on."""
    usable = [each for each in held_out if _is_whole_chest(each) or not (each.scan.chest or is_tight_cube(each))]
    return sum(len(each.tumour_mm) > 0 for each in usable) >= _FEWEST_HELD_OUT_TUMOURS


def mined(
    model: Model, training: Sequence[PatchSource], held_out: Sequence[PatchSource], job: TrainingJob, limits: Limits
) -> list[MinedScan]:
    """Searches chests and crops for candidates, in a random order, until the time is up.

    If the held-out scans have enough lesions, training chests only make up the number of chests. They give their
    false alarms, and the held-out nodules that are moved into them.
    """
    lent: list[PatchSource] = []
    if has_enough_lesions(held_out):
        lent = list(filter(_is_whole_chest, training))[: max(0, _FEWEST_CHESTS - sum(map(_is_whole_chest, held_out)))]
        training = lent
    sites = SamplingSites([*training, *held_out], job.compute, np.random.default_rng(job.seed))
    chests = list(filter(_is_whole_chest, sites.chests))
    if not chests:
        return []
    crops = [block.source for block in sites.tumours if not block.source.scan.chest]
    searched = _in_poses(chests, _CHESTS_SEARCHED) + _in_poses(crops, _CROPS_SEARCHED)
    loaded_model = LoadedModel(model, job.compute.backend)

    def search(number: int) -> MinedScan:
        source = searched[number]
        ct, labels = _varied(source, sites, job.compute, np.random.default_rng([job.seed, number]))
        found = [each for each in _candidates(loaded_model, ct, labels) if each.truth != "tumour" or source not in lent]
        return MinedScan(source.scan.source.patient, source in chests, found)

    order = np.random.default_rng(job.seed).permutation(len(searched)).tolist()
    files = {job.folder / "mined" / model.sha256[:16] / f"{number}.json": number for number in order}
    return results_in_time(search, files, MinedScan, limits, "Mining candidates")


def _is_whole_chest(source: PatchSource) -> bool:
    return bool(source.scan.chest and not source.scan.chest.lungs_are_cut_off)


def _in_poses(sources: list[PatchSource], wanted: int) -> list[PatchSource]:
    return sources * min(_MOST_POSES, -(-wanted // max(len(sources), 1)))


def _varied(
    source: PatchSource, sites: SamplingSites, compute: Compute, rng: np.random.Generator
) -> tuple[Volume, Volume]:
    """The CT and its labels as another patient might show them. The networks know the scan itself too well."""
    hu, labels = source.scan.ct.array.copy(), source.scan.labels.array.copy()
    if source.scan.chest and sites.nodules:
        for _ in range(_NODULES_A_CHEST):
            _move_nodule_in(hu, labels, source, sites, compute, rng)
    hu += rng.normal(rng.uniform(-15, 15), rng.uniform(0, 20), hu.shape).astype(np.int16)
    affine = source.scan.grid.affine.copy()
    affine[:3, :3] *= np.exp(rng.normal(0, 0.07, 3)) * (1, 1, rng.choice([-1, 1]))
    if not source.scan.chest:
        affine[:3, :3] = turning(rng.normal(0, (0.2, 0.2, 2))) @ affine[:3, :3] * np.exp(rng.normal(0, 0.15))
    grid = Grid(hu.shape, affine)
    return Volume(hu, grid).canonical(), Volume(labels, grid)


def _move_nodule_in(
    hu: np.ndarray,
    labels: np.ndarray,
    chest: PatchSource,
    sites: SamplingSites,
    compute: Compute,
    rng: np.random.Generator,
) -> None:
    nodule, spacing_mm = sites.nodule(rng), chest.spacing_mm
    shape = np.minimum(np.rint(_NODULE_BOX_MM / spacing_mm).astype(int), hu.shape)
    corner = (np.rint(sites.clear_lung_of(chest, rng) / spacing_mm).astype(int) - shape // 2).clip(0, hu.shape - shape)
    box = tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))
    if labels[box].any():
        return
    own = Warp.of(shape.tolist(), np.diag(spacing_mm), pointed_at_mm(nodule.source, rng))
    host = Warp.of(shape.tolist(), np.diag(spacing_mm), corner * spacing_mm, voxel=np.zeros(3))
    patch, host_patch = cut([(nodule.source, own), (chest, host)], compute)
    joined = transplanted(patch, Transplant.of(nodule, chest, host.point_mm(shape // 2)), host_patch).cpu().numpy()
    hu[box], labels[box] = np.rint(joined[HU]), _MOVED * (joined[IS_TUMOUR] > 0.5)


def _candidates(loaded_model: LoadedModel, ct: Volume, labels: Volume) -> Iterator[MinedCandidate]:
    manifest = loaded_model.model.manifest
    assert isinstance(manifest.recipe, FindAndRefine)
    inference, chest = Inference(ct, loaded_model, None), find_chest(ct)
    for outline in find_and_refine(inference, manifest.recipe, chest):
        for mask in (outline.core(part, manifest.core_threshold) for part in outline.parts(manifest.core_threshold)):
            under = resample(labels, mask.grid, "nearest").array[mask.array]
            shares = np.bincount(under, minlength=_MOVED + 1) / len(under)
            touches = shares >= _LEAST_SHARE_ON_A_LESION
            is_small = volume_cm3(mask) < manifest.min_volume_cm3
            is_fragment = chest is None and len(under) < _SMALLEST_SHARE_OF_A_TUMOUR * np.count_nonzero(labels.array)
            if is_small or touches[IGNORED] or is_fragment:
                continue
            truth: Truth = "tumour" if touches[TUMOUR] else "nodule" if touches[_MOVED] else "false"
            yield MinedCandidate(truth, evidence(CloseUp(inference, mask), manifest.recipe))


class Examples:
    """One row a candidate. `weights` make them as common as they would be in whole scans."""

    def __init__(self, scans: Sequence[MinedScan]) -> None:
        # A crop's false candidates are mostly lesions that nobody outlined, and it has too little anatomy to count.
        rows = [
            (scan, each) for scan in scans for each in scan.candidates if scan.is_whole_chest or each.truth != "false"
        ]
        self.evidence = np.array([[each.evidence[name] for name in EVIDENCE] for _, each in rows])
        self.truths = np.array([each.truth for _, each in rows])
        self.is_lesion = np.asarray(self.truths != "false")
        self.patients = np.array([scan.patient for scan, _ in rows])
        self.whole_chests = sum(scan.is_whole_chest for scan in scans)
        self.weights = np.ones(len(rows))
        for truth, a_scan in _LESIONS_A_SCAN.items():
            same = self.truths == truth
            self.weights[same] = a_scan * self.whole_chests / max(int(np.count_nonzero(same)), 1)


def fitted_verifier(examples: Examples) -> Verifier | None:
    """Fits the verifier. None if there are too few lesions or false alarms to learn from."""
    if min(np.count_nonzero(examples.is_lesion == kind) for kind in (True, False)) < _FEWEST_OF_EACH_KIND:
        return None
    bias, *weights = _fitted(examples, np.ones(len(examples.weights), bool)).round(4).tolist()
    return Verifier(dict(zip(EVIDENCE, weights, strict=True)), bias, LIKELY_CHANCE, LEAST_CHANCE_OF_THE_BEST)


def reliability_section(examples: Examples, lesions_are_held_out: bool = False) -> list[str]:
    chances, weights = chances_without_each_patient(examples), examples.weights
    bins = [(low, high, (chances >= low) & (chances <= high)) for low, high in pairwise(_CHANCE_BINS)]
    reliability = [
        [
            f"{low:.2f} to {high:.2f}",
            str(np.count_nonzero(within)),
            *(f"{np.average(values[within], weights=weights[within]):.2f}" for values in (chances, examples.is_lesion)),
        ]
        for low, high, within in bins
        if within.any()
    ]

    def listed(truth: Truth, least: float) -> int:
        return int(np.count_nonzero((examples.truths == truth) & (chances >= least)))

    trade = [
        [
            f"{least:.2f}",
            *(f"{listed(truth, least)} of {listed(truth, 0)}" for truth in _LESIONS_A_SCAN),
            f"{listed('false', least) / examples.whole_chests:.2f}",
        ]
        for least in _LISTING_CHANCES
    ]
    return [
        f"The verifier was fitted to {len(chances)} candidates, from scans that were mirrored at random, scaled and "
        f"made noisier; the false ones come from {examples.whole_chests} searches of whole chests. In these tables, "
        "each candidate is judged by a verifier that was fitted without its scan. "
        + (
            _HELD_OUT
            if lesions_are_held_out
            else "The networks have trained on these scans, so the figures are optimistic."
        ),
        markdown_table(["Confidence", "Candidates", "Mean confidence", "Share that are lesions"], reliability),
        markdown_table(
            ["Listed from a confidence of", "Tumours kept", "Nodules kept", "False candidates per scan"], trade
        ),
    ]


def chances_without_each_patient(examples: Examples, folds: int = 8) -> np.ndarray:
    """Each candidate's chance, from a verifier that was fitted without its scan's patient."""
    fold_of = np.unique(examples.patients, return_inverse=True)[1] % folds
    chances = np.zeros(len(fold_of))
    for fold in np.unique(fold_of):
        coefficients = _fitted(examples, fold_of != fold)
        chances[fold_of == fold] = special.expit(
            coefficients[0] + examples.evidence[fold_of == fold] @ coefficients[1:]
        )
    return chances


def _fitted(examples: Examples, used: np.ndarray) -> np.ndarray:
    """The bias and the weights of a logistic regression, with the weights shrunk a little."""
    facts, is_lesion, weights = examples.evidence[used], examples.is_lesion[used], examples.weights[used]
    mean, spread = facts.mean(axis=0), facts.std(axis=0) + 1e-6
    design = np.c_[np.ones(len(facts)), (facts - mean) / spread]
    shrinkage = np.r_[0, np.full(len(mean), _SHRINKAGE)]

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ coefficients
        loss = weights @ (np.logaddexp(0, logits) - is_lesion * logits) + shrinkage @ coefficients**2 / 2
        return loss, design.T @ (weights * (special.expit(logits) - is_lesion)) + shrinkage * coefficients

    bias, *scaled = optimize.minimize(loss_and_gradient, np.zeros(design.shape[1]), jac=True).x
    return np.r_[bias - np.dot(scaled, mean / spread), scaled / spread]
