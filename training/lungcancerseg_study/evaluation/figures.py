"""The plots and pictures in the report of `evaluate`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter
from PIL import Image

from lungcancerseg_study import plots
from lungcancerseg_study.evaluation.groups import ALL
from lungcancerseg_study.evaluation.runs import PLAIN, SIMULATED, metrics_of, needs_ct, read_masks
from lungcancerseg_study.evaluation.statistics import VolumeAgreement, volume_agreement
from lungcancerseg_study.evaluation.surfaces import surface_picture
from lungcancerseg_study.evaluation.tables import Group
from lungcancerseg_study.wording import number, p_equation
from LungCancerSegLib.analysis.measurements import centroid_lps_mm
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.outputs.pictures import contour_picture

_GREEN, _YELLOW = (0.2, 0.9, 0.35), (1.0, 0.75, 0.1)
_BLUE = (0.35, 0.6, 1.0)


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
