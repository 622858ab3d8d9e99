"""The report of `features`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from lungcancerseg_study import plots, radiologist
from lungcancerseg_study.radiomics.agreement import BAND_EDGES, BANDS, MIN_CASES, Agreement, band_counts, median_icc
from lungcancerseg_study.radiomics.deep import SPACING_MM, WINDOW_HU
from lungcancerseg_study.radiomics.extraction import CohortFeatures, Extraction, FeatureRow
from lungcancerseg_study.radiomics.families import DEEP, DROPPED, HYBRID, family, feature_families, feature_sets
from lungcancerseg_study.wording import list_left_out, number, share
from LungCancerSegLib.cohort.splits import TRAINED_ON, UNKNOWN
from LungCancerSegLib.outputs.page import Page

FAMILY_HEADING = "Agreement by family and Dice"

_FORM = "ICC(2,1): two-way random effects, absolute agreement, single measurement"
_BAND_COLOURS = ("#c0442e", "#e8b04a", "#8bb8e0", plots.BLUE)
_FEW_CASES = 10


def features_report(cohort: CohortFeatures, extraction: Extraction) -> Page:
    page = Page("Radiomic features of manual and automatic contours")
    page.paragraph("Research use only.")
    _contours(page, cohort.entries)
    if cohort.agreements:
        _agreement(page, cohort.agreements, cohort.features)
    page.heading("Cases that lack features")
    list_left_out(page, [(entry.name, entry.reason) for entry in cohort.entries if entry.reason])
    if warned := [(entry.name, warning) for entry in cohort.entries for warning in entry.warnings]:
        page.heading("Warnings")
        list_left_out(page, warned)
    _method(page, extraction, cohort.features)
    return page


def _contours(page: Page, entries: Sequence[FeatureRow]) -> None:
    page.heading("Contours")
    page.paragraph(f"{sum(bool(e.features.manual) for e in entries)} of {len(entries)} cases have manual features.")
    groups = defaultdict(list)
    for entry in entries:
        if entry.prediction and entry.features.manual:
            groups[entry.split, f"{entry.prediction.model} {entry.prediction.model_sha256[:12]}"].append(entry)
    if not groups:
        return
    rows = []
    for (split, model), group in sorted(groups.items()):
        kept = [entry.dice for entry in group if entry.features.automatic]
        means = number(np.mean([entry.dice for entry in group])), number(np.mean(kept) if kept else None)
        rows.append((split, model, len(group), means[0], share(len(group) - len(kept), len(group)), means[1]))
    page.table(
        ("Patients", "Model", "Cases", "Best candidate's Dice, misses as 0", "Dropped", "Dice of the kept"), rows
    )
    page.paragraph(radiologist.CAVEAT)


def _agreement(page: Page, results: Sequence[Agreement], features: Sequence[str]) -> None:
    headline, sets = results[0], feature_sets(features)
    page.heading(f"Agreement: {headline.cases} patients ({headline.split})")
    if headline.split == TRAINED_ON:
        page.notice("The model trained on all these patients, so the agreement is better than on new ones.")
    elif UNKNOWN in headline.split:
        page.notice(
            "It is not known whether the model trained on these patients. If it did, the agreement is optimistic."
        )
    page.paragraph(f"{_FORM}. It is undefined for a constant feature, and under {MIN_CASES} cases.")
    families = feature_families(features)
    indented = [(f"· {name}", columns) for name, columns in families.items() if name != DEEP]
    first, *others = sets.items()
    rows = [(name, *_bands(headline.values[columns])) for name, columns in (first, *indented, *others)]
    page.table(("Features", *BANDS, "Undefined", "Median ICC"), rows)
    if DEEP in sets:
        page.paragraph(
            "Deep features depend on a contour only through its centre. Where the cut reaches beyond the scan, they "
            "also see the scan's edge move, which lowers their agreement: on cropped scans, choose a --cut that fits."
        )

    page.heading("Agreement by Dice")
    ranges = [result for result in results[1:] if result.split == headline.split]
    plotted = {name: columns for name, columns in sets.items() if name != HYBRID}
    page.picture(_band_plot(ranges, plotted), f"ICC bands within each range of Dice ({headline.split}).")
    if any(result.cases < _FEW_CASES for result in ranges):
        page.notice(f"A range with under {_FEW_CASES} cases gives only a rough ICC.")
    for name, columns in plotted.items():
        page.heading(name.capitalize(), 3)
        rows = [(r.split, r.dice_range, r.cases, *_bands(r.values[columns])) for r in results if r.cases]
        page.table(("Patients", "Dice", "Cases", *BANDS, "Undefined", "Median ICC"), rows)
    _families_by_dice(page, ranges, families)


def _families_by_dice(page: Page, ranges: Sequence[Agreement], families: dict[str, list[int]]) -> None:
    page.heading(FAMILY_HEADING)
    if drawn := [result for result in ranges if result.cases >= MIN_CASES]:
        caption = "The ICCs of each family's features: median, quartiles and extremes. An ICC under 0 is drawn as 0."
        page.picture(_family_plot(drawn, families), caption)
    header = ("Median ICC", *(f"Dice {result.dice_range}, n = {result.cases}" for result in ranges))
    rows = [(name, *(number(median_icc(r.values[columns]), 2) for r in ranges)) for name, columns in families.items()]
    page.table(header, rows)


def _family_plot(ranges: Sequence[Agreement], families: dict[str, list[int]]) -> bytes:
    figure, row = plots.panels(len(ranges), 1.4 + 0.3 * len(families))
    for axes, result in zip(row, ranges, strict=True):
        for low, high, colour in zip((0, *BAND_EDGES), (*BAND_EDGES, 1), _BAND_COLOURS, strict=True):
            axes.axvspan(low, high, color=colour, alpha=0.2, linewidth=0)
        for place, columns in enumerate(families.values()):
            if (defined := result.values[columns][np.isfinite(result.values[columns])]).size:
                lowest, lower, median, upper, highest = np.percentile(defined.clip(min=0), (0, 25, 50, 75, 100))
                axes.hlines([place] * 2, (lowest, lower), (highest, upper), plots.GREY, linewidths=(1, 7))
                axes.plot(median, place, "|", color="black", markersize=12, markeredgewidth=2)
        axes.set(xlabel="ICC", xlim=(-0.03, 1.03), ylim=(len(families) - 0.5, -0.5), xticks=(0, 0.5, 1))
        axes.set_yticks(range(len(families)), list(families) if axes is row[0] else [""] * len(families))
        axes.set_title(f"Dice {result.dice_range}\nn = {result.cases}", size="medium")
    return plots.png(figure)


def _bands(values: np.ndarray) -> tuple[object, ...]:
    counts = band_counts(values)
    shares = [share(count, counts.sum()) for count in counts]
    return (*shares, values.size - counts.sum(), number(median_icc(values), 2))


def _band_plot(ranges: Sequence[Agreement], sets: dict[str, list[int]]) -> bytes:
    figure, row = plots.panels(len(sets), 3.8)
    labels = [f"{result.dice_range}\nn = {result.cases}" for result in ranges]
    for axes, (name, columns) in zip(row, sets.items(), strict=True):
        counts = np.array([band_counts(result.values[columns]) for result in ranges])
        shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        for band, (label, colour) in enumerate(zip(BANDS, _BAND_COLOURS, strict=True)):
            axes.bar(labels, shares[:, band], bottom=shares[:, :band].sum(axis=1), color=colour, label=label)
        axes.set(title=name.capitalize(), xlabel="Dice", ylabel="Features, %", ylim=(0, 100))
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(BANDS), frameon=False)
    return plots.png(figure)


def _method(page: Page, extraction: Extraction, features: Sequence[str]) -> None:
    page.heading("Method")
    settings, counts = extraction.handcrafted, Counter(map(family, features))
    listing = ", ".join(f"{count} {name}" for name, count in counts.items() if name != DEEP)
    within = "Intensities from {:g} to {:g} HU only. ".format(*settings.hu_range) if settings.hu_range else ""
    page.paragraph(
        f"Hand-crafted ({listing}): unfiltered image, cubic B-spline resampling to {settings.pixel_mm:g} mm in the "
        f"axial plane, bins of {settings.bin_width_hu:g} HU. {within}Textures are computed in each slice and direction "
        "and averaged. Names and definitions are the IBSI's."
    )
    if deep := extraction.deep:
        size, spacing = (" × ".join(f"{part:g}" for part in triple[::-1]) for triple in (deep.shape, SPACING_MM))
        page.paragraph(
            f"Deep ({counts[DEEP]}): a cut of {size} voxels of {spacing} mm around the contour's centre, windowed to "
            f"{WINDOW_HU[0]}..{WINDOW_HU[1]} HU, through {deep.weights} (SHA-256 {deep.weights_sha256[:12]}) "
            "with ACS convolutions, to its last average pool. Hybrid is both sets joined."
        )
    page.heading("Dropped features", 3)
    reasons = dict.fromkeys(DROPPED.values())
    rows = [(", ".join(name for name in DROPPED if DROPPED[name] == reason), reason) for reason in reasons]
    page.table(("Features", "Reason"), rows)
