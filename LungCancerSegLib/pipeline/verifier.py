"""The chance that a candidate is a lesion: a logistic model of what the networks said and of how it looks."""

import math

import numpy as np

from LungCancerSegLib.networks.manifest import Evidence, FindAndRefine, Verifier
from LungCancerSegLib.pipeline.close_up import CloseUp

_SUREST_LOGIT = 9.0
_AERATED_HU = -500
_MIDDLING_CM3 = 3.0


def evidence(close_up: CloseUp, recipe: FindAndRefine) -> dict[Evidence, float]:
    """What the verifier weighs of a candidate. Stored verifiers depend on these definitions: change none."""
    inside = close_up.inside
    finder = close_up.probability_map(recipe.finder)[inside]
    weights = np.array(list(recipe.outliners.values()))
    outliner_maps = np.array([close_up.probability_map(name)[inside] for name in recipe.outliners])
    size = math.log(close_up.volume_cm3 / _MIDDLING_CM3)
    mean = _logit(float((weights @ outliner_maps).mean() / weights.sum()))
    points = np.argwhere(inside)
    variances = np.linalg.eigvalsh(np.cov(points.T, ddof=0) + np.eye(3) / 12)
    aerated = float((close_up.hu[close_up.shell] < _AERATED_HU).mean())
    return {
        "size": size,
        "size_squared": size**2,
        "finder_mean": _logit(float(finder.mean())),
        "finder_peak": _logit(float(finder.max())),
        "outliners_mean": mean,
        "outliner_peak": _logit(float(outliner_maps[weights.argmax()].max())),
        "agreement": close_up.agreement(list(recipe.outliners)),
        "aerated_border": aerated,
        "density": float(close_up.hu[inside].clip(-1000, 200).mean()) / 1000,
        "elongation": 0.5 * math.log(variances[-1] / variances[0]),
    }


def chance(verifier: Verifier, facts: dict[Evidence, float]) -> float:
    logit = verifier.bias + sum(weight * facts[name] for name, weight in verifier.weights.items())
    return 0.5 + 0.5 * math.tanh(logit / 2)


def _logit(probability: float) -> float:
    odds = max(probability, 1e-9) / max(1 - probability, 1e-9)
    return min(max(math.log(odds), -_SUREST_LOGIT), _SUREST_LOGIT)
