"""Mining the trained networks' true and false candidates, fitting the verifier to them, and saying how far it holds.

Whole chests are few, so each is searched in several poses and with nodules moved into it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args

import msgspec
import numpy as np
from scipy import optimize, special
from tqdm import tqdm

from lungcancerseg_training.card import markdown_table
from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.prepared import IGNORED, TUMOUR
from lungcancerseg_training.methods.pasting import transplanted
from lungcancerseg_training.methods.patches import HU, IS_TUMOUR, PatchSource, Warp, cut, turning
from lungcancerseg_training.methods.sampling_sites import SamplingSites, pointed_at_mm
from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.atomic import staged_file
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

_CHESTS_SEARCHED = 64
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


def mined(model: Model, sites: SamplingSites, compute: Compute, folder: Path, seed: int) -> list[MinedScan]:
    """Searches the chests and crops for candidates. Each search is kept in `folder`, so that a run resumes."""
    chests = [chest for chest in sites.chests if chest.scan.chest and not chest.scan.chest.lungs_are_cut_off]
    if not chests:
        return []
    poses = min(_MOST_POSES, -(-_CHESTS_SEARCHED // len(chests)))
    crops = [block.source for block in sites.tumours if not block.source.scan.chest]
    loaded_model, scans = LoadedModel(model, compute.backend), []
    for number, source in enumerate(tqdm(chests * poses + crops, "Mining candidates", unit="scan")):
        file = folder / model.sha256[:16] / f"{number}.json"
        if not file.is_file():
            ct, labels = _varied(source, sites, compute, np.random.default_rng([seed, number]))
            scan = MinedScan(source.scan.source.patient, source in chests, list(_candidates(loaded_model, ct, labels)))
            with staged_file(file) as path:
                path.write_bytes(msgspec.json.encode(scan))
        scans.append(msgspec.json.decode(file.read_bytes(), type=MinedScan))
    return scans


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
    joined = transplanted(patch, nodule, host_patch).cpu().numpy()
    hu[box], labels[box] = np.rint(joined[HU]), _MOVED * (joined[IS_TUMOUR] > 0.5)


def _candidates(loaded_model: LoadedModel, ct: Volume, labels: Volume) -> Iterator[MinedCandidate]:
    manifest = loaded_model.model.manifest
    assert isinstance(manifest.recipe, FindAndRefine)
    inference, chest = Inference(ct, loaded_model, None), find_chest(ct)
    for outline in find_and_refine(inference, manifest.recipe, chest):
        for mask in components(outline.mask):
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


def reliability_section(examples: Examples) -> list[str]:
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
        f"The verifier was fitted to {len(chances)} candidates from the training scans, each mirrored at random, "
        f"scaled and made noisier; the false ones come from {examples.whole_chests} searches of whole chests. "
        "In these tables, each candidate is judged by a verifier that was fitted without its scan. The networks have "
        "trained on these scans, so the figures are optimistic.",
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
