"""One lesion under correction, in one window. Each training step adds a prompt, so the simulation costs no pass."""

import numpy as np
import torch

from lungcancerseg_training.compute import Compute
from lungcancerseg_training.methods.corrector.lesions import CERTAIN, TrainingLesion
from lungcancerseg_training.methods.corrector.prompting import next_mark
from lungcancerseg_training.methods.corrector.spoiling import lump_beside, smooth_noise, spoiled, with_collapse
from lungcancerseg_training.methods.default_batches import other_scanners
from lungcancerseg_training.methods.patches import KNOTS_SHAPE, Warp, sampled, turning
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.smoothing import blurred
from LungCancerSegLib.networks.guidance import Guidance, Mark, PlaneMark
from LungCancerSegLib.networks.manifest import NetworkSpec
from LungCancerSegLib.pipeline.correction.proposing import accepted_change

_PROMPTS = (2, 3, 3, 4, 5, 6, 8, 11)
_STARTS = {
    "nothing, framed blindly": 0.12,
    "nothing": 0.08,
    "fragment": 0.05,
    "guess": 0.22,
    "spoiled guess": 0.25,
    "spoiled truth": 0.05,
    "other truth": 0.16,
    "collapse": 0.07,
}
_GOOD_ENOUGH_ERROR = 0.04
_CLOSE_UP_SHARE = 0.1
_TILTED_SHARE = 0.2
_BLIND_SIDE_MM = (80, 150)


class Episode:
    """One lesion's window. `tumour` is each voxel's true share of tumour, and `known` where that is known."""

    def __init__(self, lesion: TrainingLesion, member: NetworkSpec, compute: Compute, rng: np.random.Generator) -> None:
        start = rng.choice(list(_STARTS), p=list(_STARTS.values()))
        warp, self.spacing_mm = _window(lesion, member, start, rng)
        hu, tumour, ignored, guess, inside = _cut(lesion, warp, compute, rng)
        self.in_scan = inside > 0.5
        level = rng.uniform(0.15, 0.8) + 0.1 * smooth_noise(hu.shape, 4, rng)
        contour = tumour > 0.5 if start == "spoiled truth" else guess > level.clip(0.04, 0.96)
        if start.startswith("nothing"):
            contour[:] = False
        elif start == "fragment" and contour.any():
            contour &= lump_beside(contour, (0.4, 1.2), rng, away=-0.2)
        elif start == "other truth":
            other = spoiled(tumour > 0.5, hu, rng)
            tumour = blurred(other, 1.2) if other.sum() > 0.3 * tumour.sum() else tumour
        elif start == "collapse" and contour.any():
            lump = lump_beside(contour, (0.7, 2), rng)
            hu = with_collapse(hu, lump, rng)
            dense = blurred(lump & (hu > -100), 2) > 0.5
            contour, tumour = (contour | dense, tumour) if rng.random() < 0.75 else (contour, np.maximum(tumour, dense))
        elif start != "guess":
            for _ in range(rng.integers(1, 4)):
                contour = spoiled(contour, hu, rng)
        self.known = self.in_scan & (ignored < 0.5)
        self.tumour, self.contour = tumour * self.known, contour & self.known
        self.hu = other_scanners(compute.tensor(hu)[None, None], rng, compute)[0, 0].cpu().numpy()
        self.prompts_wanted = 1 if start == "nothing, framed blindly" else rng.choice(_PROMPTS)
        self.marks: list[Mark] = []

    @property
    def guidance(self) -> Guidance:
        return Guidance(self.contour, self.in_scan, self.spacing_mm, self.marks)

    @property
    def is_over(self) -> bool:
        truth = self.tumour > 0.5
        wrong, allowed = np.count_nonzero(truth != self.contour), _GOOD_ENOUGH_ERROR * np.count_nonzero(truth)
        if not self.marks:
            return bool(wrong == 0)
        return len(self.marks) >= self.prompts_wanted or bool(wrong <= allowed)

    def prompt(self, rng: np.random.Generator) -> None:
        self.marks.append(next_mark(self.contour, self.tumour > 0.5, self.spacing_mm, not self.marks, rng))

    def follow(self, answer: np.ndarray) -> None:
        """Applies the mask as inference does: only what touches the prompt changes, and every prompt holds."""
        contour = self.contour ^ accepted_change(self.guidance, answer)
        for mark in self.marks:
            if isinstance(mark, PlaneMark):
                nearest = np.abs(mark.distance)
                np.copyto(contour, mark.side > 0, where=nearest == nearest.min())
            else:
                contour[*np.rint(mark.voxels).astype(int).clip(0, np.array(contour.shape) - 1).T] = mark.include
        self.contour = contour & self.known


def _window(
    lesion: TrainingLesion, member: NetworkSpec, start: str, rng: np.random.Generator
) -> tuple[Warp, np.ndarray]:
    """A window on the lesion, and the spacing that the network is told.

    It is off centre and of any tightness, or it would give the lesion's extent away. The lesion is often said to be
    larger or smaller than it is, since crops hold no very large or small ones.
    """
    shape, finest_mm = np.array(member.tiling.max_size), np.array(member.spacing_mm)
    keeps_slices = rng.random() > _TILTED_SHARE  # Contours are drawn slice by slice, and so go wrong slice by slice.
    tilt = rng.normal(0, 0.3, 2)
    if keeps_slices:
        tilt[:] = 0
    axes = turning([rng.uniform(-np.pi, np.pi), 0, 0]) @ turning([0, *tilt]) * rng.choice([-1, 1], 3)
    axes = axes * rng.lognormal(0, 0.1, 3)
    points = lesion.points_mm @ np.linalg.inv(axes).T
    low, high = points.min(axis=0), points.max(axis=0)
    extent_mm = (high - low).max() + 2
    enlarged = rng.choice([rng.lognormal(0, 0.12), rng.uniform(1.3, 2), rng.uniform(0.5, 0.8)], p=(0.82, 0.11, 0.07))
    roomy = start == "collapse" or rng.random() < (0.6 if start in ("nothing", "fragment") else 0.15)
    side_mm = extent_mm * (rng.uniform(1.4, 2.4) if roomy else rng.uniform(1.05, 1.6)) + 8
    if start == "nothing, framed blindly":
        side_mm = rng.uniform(*_BLIND_SIDE_MM) / enlarged
    slack_mm = (side_mm - (high - low)).clip(0.15 * side_mm, 0.5 * side_mm)
    centre = (low + high) / 2 + slack_mm * rng.uniform(-0.45, 0.45, 3)
    if extent_mm > 30 and not roomy and rng.random() < _CLOSE_UP_SHARE:
        side_mm, centre = side_mm * rng.uniform(0.45, 0.75), rng.choice(points)
    spacing_mm = finest_mm * max(1, enlarged * side_mm / (shape * finest_mm).max())
    bend_mm = rng.uniform(-1, 1, KNOTS_SHAPE) * 0.04 * side_mm * [not keeps_slices, 1, 1]
    return Warp.of(shape.tolist(), axes * spacing_mm / enlarged, axes @ centre, bend_mm=bend_mm), spacing_mm


def _cut(lesion: TrainingLesion, warp: Warp, compute: Compute, rng: np.random.Generator) -> np.ndarray:
    """The window's channels: HU, tumour, ignored, one network's guess, and inside the scan."""
    source = lesion.source
    values, knots = source.channels(warp, None)
    guess = lesion.guesses[rng.integers(len(lesion.guesses))]
    guessed = resample(guess, source.scan.grid.crop(source.box(warp)), "nearest").array
    values = torch.cat([values, compute.tensor(guessed)[None] / CERTAIN])
    return np.asarray(sampled([(values, knots)], warp.shape, compute)[0].cpu().numpy())
