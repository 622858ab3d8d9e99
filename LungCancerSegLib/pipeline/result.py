"""What one run gives."""

from collections.abc import Callable
from dataclasses import dataclass

from LungCancerSegLib.analysis.candidates import Candidate

Progress = Callable[[str, float], None]
"""Told the stage's name and the share of the run that is done. It may raise to cancel the run."""


@dataclass(frozen=True)
class Result:
    """`hidden_specks` counts the components under `min_volume_cm3`; masks are probabilities above `threshold`."""

    candidates: tuple[Candidate, ...]
    hidden_specks: int
    min_volume_cm3: float
    threshold: float
    midline_x_mm: float | None
    model_name: str
    model_sha256: str
    device: str
    warnings: tuple[str, ...]
    timings_s: dict[str, float]
