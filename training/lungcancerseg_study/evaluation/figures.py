"""The plots and pictures in the report of `evaluate`."""

from matplotlib.ticker import MaxNLocator, NullFormatter
from PIL import Image

from lungcancerseg_study import plots
from lungcancerseg_study.evaluation.runs import PLAIN, metrics_of
from lungcancerseg_study.evaluation.scores import read_masks
from lungcancerseg_study.evaluation.statistics import VolumeAgreement
from lungcancerseg_study.evaluation.tables import Group
from LungCancerSegLib.analysis.measurements import centroid_lps_mm
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.reports.pictures import contour_picture

_GREEN, _YELLOW = (0.2, 0.9, 0.35), (1.0, 0.75, 0.1)


def dice_plot(group: Group) -> bytes:
    figure, (histogram, scatter) = plots.panels(2)
    dice = [metrics.dice for metrics in metrics_of(group.cases, PLAIN)]
    histogram.hist(dice, 20, range=(0, 1), color=plots.BLUE, edgecolor="white")
    histogram.set(xlabel="Dice", ylabel="Cases", xlim=(0, 1))
    histogram.yaxis.set_major_locator(MaxNLocator(integer=True))
    scatter.scatter(group.volumes_cm3(PLAIN)[1], dice, 16, plots.BLUE, alpha=0.7)
    scatter.set(xlabel="Manual volume, cm³", ylabel="Dice", xscale="log", ylim=(-0.03, 1.03))
    scatter.xaxis.set_major_formatter("{x:g}")
    scatter.xaxis.set_minor_formatter(NullFormatter())
    return plots.png(figure)


def volume_plot(group: Group, agreement: VolumeAgreement) -> bytes:
    figure, (scatter, bland_altman) = plots.panels(2, 3.8)
    automatic, manual = group.volumes_cm3(PLAIN)
    scatter.scatter(manual, automatic, 16, plots.BLUE, alpha=0.7)
    scatter.axline((0, 0), slope=1, color=plots.GREY, linestyle="--", label="equal")
    scatter.axline((0, agreement.intercept_cm3), slope=agreement.slope, color=plots.ORANGE, label="fitted")
    scatter.set(xlabel="Manual, cm³", ylabel="Automatic, cm³")
    scatter.legend(frameon=False)
    bland_altman.scatter((automatic + manual) / 2, automatic - manual, 16, plots.BLUE, alpha=0.7)
    bland_altman.axhline(agreement.bias_cm3, color=plots.ORANGE)
    for limit in (agreement.lower_limit_cm3, agreement.upper_limit_cm3):
        bland_altman.axhline(limit, color=plots.GREY, linestyle="--")
    bland_altman.set(xlabel="Mean of both, cm³", ylabel="Automatic − manual, cm³")
    return plots.png(figure)


def case_picture(case: Case) -> Image.Image:
    """Through the reference's centre: the reference in green, and every candidate in yellow."""
    scan = case.read()
    reference, candidates = read_masks(case, scan)
    outlines = [Segment("", reference.tumour, _GREEN), *(Segment("", mask, _YELLOW) for mask in candidates)]
    return contour_picture(scan.ct, outlines, centroid_lps_mm(reference.tumour).tolist())
