"""The plots, slices and shaded 3-D views in the report of `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lungcancerseg_study import plots
from lungcancerseg_study.evaluation.groups import ALL
from lungcancerseg_study.evaluation.runs import PLAIN, SIMULATED, metrics_of, needs_ct, read_masks
from lungcancerseg_study.evaluation.statistics import VolumeAgreement, volume_agreement
from lungcancerseg_study.evaluation.tables import Group
from lungcancerseg_study.wording import number, p_equation
from LungCancerSegLib.analysis.measurements import centroid_lps_mm
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import padded, resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.outputs.pictures import contour_picture

_GREEN, _YELLOW = (0.2, 0.9, 0.35), (1.0, 0.75, 0.1)
_BLUE = (0.35, 0.6, 1.0)


_SAMPLES, _VIEW_PIXELS = 96, 255
_MARGIN = 1.35
_TOWARDS_LIGHT = np.array([-0.8, -0.45, -0.4]) / np.linalg.norm([0.8, 0.45, 0.4])
_AMBIENT = 0.25
_SCALE_BARS_MM = (100, 50, 20, 10, 5, 2, 1)
# The LPS directions of the front view's depth, rows and columns.
_FRONT = ((0, 1, 0), (0, 0, -1), (1, 0, 0))


def dice_plot(group: Group) -> bytes:
    figure, (plain, simulated, scatter) = plots.panels(3)
    values = {contour: [one.dice for one in metrics_of(group.cases, contour)] for contour in (PLAIN, SIMULATED)}
    simulated.sharey(plain)
    for axes, contour, colour in ((plain, PLAIN, plots.BLUE), (simulated, SIMULATED, plots.ORANGE)):
        axes.hist(values[contour], [edge / 20 for edge in range(21)], color=colour, edgecolor="white")
        axes.set(xlabel="Dice", ylabel="Cases", xlim=(0, 1))
        axes.set_title(f"{contour.capitalize()}, n = {len(values[contour])}", size="medium")
    plain.yaxis.set_major_locator(MaxNLocator(integer=True))
    scatter.scatter(group.volumes_cm3(PLAIN)[1], values[PLAIN], 16, plots.BLUE, alpha=0.7)
    scatter.set(xlabel="Manual volume, cm³", ylabel="Dice", xscale="log", ylim=(-0.03, 1.03))
    scatter.set_title(PLAIN.capitalize(), size="medium")
    scatter.xaxis.set_major_formatter("{x:g}")
    scatter.xaxis.set_minor_formatter(NullFormatter())
    return plots.png(figure)


def volume_plot(groups: Sequence[Group]) -> bytes | None:
    """Plots a column for each large enough group: the correlation above, and the Bland-Altman plot below."""
    drawn = [(group, fit) for group in groups if (fit := volume_agreement(*group.volumes_cm3(PLAIN)))]
    if not drawn:
        return None
    figure, panels = plots.panels(len(drawn), 5.6, rows=2)
    for (group, agreement), above, below in zip(drawn, panels, panels[len(drawn) :], strict=False):
        name = "All sizes" if group.size == ALL else group.size.capitalize()
        automatic, manual = group.volumes_cm3(PLAIN)
        _correlation(above, automatic, manual, agreement, name)
        _bland_altman(below, automatic, manual, agreement)
    panels[0].set_ylabel("Automatic, cm³")
    panels[len(drawn)].set_ylabel("Automatic − manual, cm³")
    return plots.png(figure)


def _correlation(axes: Axes, automatic: np.ndarray, manual: np.ndarray, fit: VolumeAgreement, name: str) -> None:
    ends = np.array([manual.min(), manual.max()])
    axes.scatter(manual, automatic, 14, plots.BLUE, alpha=0.7)
    axes.plot(ends, ends, color=plots.GREY, linestyle="--")
    axes.plot(ends, fit.intercept_cm3 + fit.slope * ends, color=plots.ORANGE)
    axes.set_title(f"{name}, n = {fit.cases}\nρ = {number(fit.pearson, 2)}, {p_equation(fit.pearson_p)}", size="medium")
    axes.set_xlabel("Manual, cm³")


def _bland_altman(axes: Axes, automatic: np.ndarray, manual: np.ndarray, fit: VolumeAgreement) -> None:
    axes.scatter((automatic + manual) / 2, automatic - manual, 14, plots.BLUE, alpha=0.7)
    axes.axhline(fit.bias_cm3, color=plots.ORANGE)
    for limit in (fit.lower_limit_cm3, fit.upper_limit_cm3):
        axes.axhline(limit, color=plots.GREY, linestyle="--")
    axes.set_title(f"{fit.bias_cm3:z.1f} ({fit.lower_limit_cm3:z.1f} to {fit.upper_limit_cm3:z.1f})", size="medium")
    axes.set_xlabel("Mean of both, cm³")


def case_picture(case: Case) -> Image.Image:
    """Slices through the reference's centre, with the reference in green and every candidate in yellow."""
    scan = case.read()
    reference, candidates = read_masks(case, scan)
    outlines = [Segment("", reference.tumour, _GREEN), *(Segment("", mask, _YELLOW) for mask in candidates)]
    return contour_picture(scan.ct, outlines, centroid_lps_mm(reference.tumour).tolist())


def case_surfaces(case: Case) -> Image.Image:
    """3-D views of the reference in blue, and of the candidates that touch it in yellow."""
    reference, candidates = read_masks(case, case.read() if needs_ct(case) else None)
    touching = reference.counted([mask for mask in candidates if dice(mask, reference.tumour)])
    prediction = Segment("Prediction" if touching.array.any() else "Missed", touching, _YELLOW)
    return surface_picture(Segment("Reference", reference.tumour, _BLUE), prediction)


@dataclass(frozen=True, eq=False)
class _Surface:
    """One view [row, column]: the depth in samples, infinite beside the shape, and the RGB colour from 0 to 1."""

    depth: np.ndarray
    colour: np.ndarray


def surface_picture(reference: Segment, prediction: Segment) -> Image.Image:
    """Draws each alone from the front, then both from the front and the left. The reference is not empty."""
    masks = [segment.mask.trimmed() for segment in (reference, prediction) if segment.mask.array.any()]
    corners = np.concatenate([mask.grid.corners_lps_mm for mask in masks])
    voxel_mm = max(mask.grid.spacing_mm.max() for mask in masks)
    centre_mm = (corners.min(axis=0) + corners.max(axis=0)) / 2
    width_mm = _MARGIN * (np.ptp(corners, axis=0).max() + voxel_mm)
    grid = _front_view(centre_mm, width_mm)
    front, left = zip(_surfaces(reference, grid), _surfaces(prediction, grid), strict=True)
    views = [(reference.name, front[:1]), (prediction.name, front[1:]), ("Both", front), ("Both, from the left", left)]
    picture = Image.new("RGB", (len(views) * _VIEW_PIXELS, _VIEW_PIXELS))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    for place, (title, surfaces) in enumerate(views):
        start = place * _VIEW_PIXELS
        picture.paste(_nearest(surfaces), (start, 0))
        draw.text((start + _VIEW_PIXELS / 2, 12), title, "white", font, anchor="mm")
    bar_mm = next((mm for mm in _SCALE_BARS_MM if mm < width_mm / 3), _SCALE_BARS_MM[-1])
    bar_end, bar_row = 10 + bar_mm * _VIEW_PIXELS / width_mm, _VIEW_PIXELS - 12
    draw.line((10, bar_row, bar_end, bar_row), "white", 2)
    draw.text((bar_end + 6, bar_row), f"{bar_mm} mm", "white", font, anchor="lm")
    return picture


def _front_view(centre_mm: np.ndarray, width_mm: float) -> Grid:
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(_FRONT) * width_mm / _SAMPLES
    affine[:3, 3] = centre_mm - affine[:3, :3].sum(axis=1) * (_SAMPLES - 1) / 2
    return Grid((_SAMPLES,) * 3, affine)


def _surfaces(segment: Segment, front: Grid) -> tuple[_Surface, _Surface]:
    """The views from the front and the left. Only the shading is smoothed, so that it hides the voxels."""
    mask = segment.mask.trimmed()
    # With a border of background, interpolation rounds the outermost voxels like the others.
    field = resample(padded(mask, 1), front, "linear").array
    smooth = ndimage.gaussian_filter(field, np.clip(mask.grid.spacing_mm.max() / front.spacing_mm[0] / 2, 1, 4))
    return _surface(field, smooth, segment), _surface(field.T[::-1], smooth.T[::-1], segment)


def _surface(field: np.ndarray, smooth: np.ndarray, segment: Segment) -> _Surface:
    """One view, from the mask's share in each sample [depth, row, column]."""
    inside = field >= 0.5
    first, hit = inside.argmax(axis=0), inside.any(axis=0)
    points = np.stack([first, *np.indices(first.shape)], axis=-1)

    def sampled(values: np.ndarray, step: ArrayLike) -> np.ndarray:
        return values[*np.moveaxis((points + step).clip(0, _SAMPLES - 1), -1, 0)]

    inwards = np.stack([sampled(smooth, step) - sampled(smooth, -step) for step in np.eye(3, dtype=int)], axis=-1)
    facing = -(inwards @ _TOWARDS_LIGHT) / np.linalg.norm(inwards, axis=-1).clip(min=1e-9)
    brightness = hit * (_AMBIENT + (1 - _AMBIENT) * facing.clip(0, 1))
    before, at = sampled(field, (-1, 0, 0)), sampled(field, 0)
    depth = np.where(hit, first - (at - 0.5) / (at - before).clip(min=1e-9), np.inf)
    return _Surface(depth, brightness[..., None] * segment.colour)


def _nearest(surfaces: Sequence[_Surface]) -> Image.Image:
    """A picture of the nearest surface at each pixel. Where surfaces coincide, their colours mix."""
    depths = np.array([surface.depth for surface in surfaces])
    shown = (depths <= depths.min(axis=0) + 0.25)[..., None]
    colours = (np.array([surface.colour for surface in surfaces]) * shown).sum(axis=0) / shown.sum(axis=0)
    return Image.fromarray((255 * colours).astype(np.uint8)).resize((_VIEW_PIXELS,) * 2, Image.Resampling.BICUBIC)
