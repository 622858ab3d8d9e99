"""Fitting the verifier to mined candidates, and saying how far its chances can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import get_args

import numpy as np
from scipy import optimize, special

from lungcancerseg_training.card import markdown_table
from lungcancerseg_training.methods.mining import MinedScan, Truth
from LungCancerSegLib.networks.manifest import Evidence, Verifier

EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)
LIKELY_CHANCE, LEAST_CHANCE_OF_THE_BEST = 0.3, 0.02

_LESIONS_A_SCAN: dict[Truth, float] = {"tumour": 0.9, "nodule": 0.3}
"""The patients that the chance is calibrated for: most have one tumour, and some a small second lesion."""
_FEWEST_OF_EACH_KIND = 10
_SHRINKAGE = 2.0
_CHANCE_BINS = (0, 0.05, 0.2, 0.5, 0.8, 0.95, 1)
_LISTING_CHANCES = (0, 0.05, 0.2, LIKELY_CHANCE, 0.5, 0.8)


@dataclass(frozen=True)
class Examples:
    """One row a candidate. `weights` make them as common as they would be in whole scans."""

    evidence: np.ndarray
    truths: np.ndarray
    weights: np.ndarray
    patients: np.ndarray
    whole_chests: int

    @property
    def is_lesion(self) -> np.ndarray:
        return np.asarray(self.truths != "false")

    @classmethod
    def of(cls, scans: Sequence[MinedScan]) -> "Examples":
        # A crop's false candidates are mostly lesions that nobody outlined, and it has too little anatomy to count.
        rows = [
            (scan, each) for scan in scans for each in scan.candidates if scan.is_whole_chest or each.truth != "false"
        ]
        truths = np.array([each.truth for _, each in rows])
        chests = sum(scan.is_whole_chest for scan in scans)
        weights = np.ones(len(rows))
        for truth, a_scan in _LESIONS_A_SCAN.items():
            weights[truths == truth] = a_scan * chests / max(int(np.count_nonzero(truths == truth)), 1)
        facts = np.array([[each.evidence[name] for name in EVIDENCE] for _, each in rows])
        return cls(facts, truths, weights, np.array([scan.patient for scan, _ in rows]), chests)


def fitted_verifier(examples: Examples) -> Verifier | None:
    """Fits the verifier. None if there are too few lesions or false alarms to learn from."""
    if min(np.count_nonzero(examples.is_lesion == kind) for kind in (True, False)) < _FEWEST_OF_EACH_KIND:
        return None
    bias, *weights = _fitted(examples, np.ones(len(examples.weights), bool)).round(4).tolist()
    return Verifier(dict(zip(EVIDENCE, weights, strict=True)), bias, LIKELY_CHANCE, LEAST_CHANCE_OF_THE_BEST)


def reliability_section(examples: Examples) -> list[str]:
    """Paragraphs for the model card."""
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
