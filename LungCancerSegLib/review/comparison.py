"""Scoring a review against reference segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from LungCancerSegLib.analysis.contours import overlaps
from LungCancerSegLib.analysis.metrics import Metrics, compare, dice, metric_rows
from LungCancerSegLib.analysis.observers import (
    ConsensusMethod,
    ObserverAgreement,
    consensus,
    lesion_groups,
    worst_disagreement_lps_mm,
)
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.listing import Listing

_NOT_SCORED = "–"


@dataclass(frozen=True)
class ReferenceUse:
    """How several references are read: as observers of one tumour, as separate lesions, or by how they overlap."""

    grouping: Literal["auto", "observers", "lesions"] = "auto"
    consensus: ConsensusMethod = "majority"


@dataclass(frozen=True)
class ComparisonRow:
    """One metric as text, for the model's `raw` output and for the `reviewed` contours."""

    key: str
    label: str
    raw: str
    reviewed: str
    definition: str


@dataclass(frozen=True)
class ReferenceScore:
    """The metrics against one reference. Of several lesions, only the contours that touch its own count.

    `dice_with_others` is its mean Dice with the other observers of its lesion, if there are any.
    """

    name: str
    raw: Metrics | None
    reviewed: Metrics | None
    dice_with_others: float | None
    worst_lps_mm: tuple[float, ...] | None

    def cells(self) -> list[str]:
        """The texts of its table row, in the order of `REFERENCE_COLUMNS`."""
        shown = self.reviewed or self.raw
        return [
            self.name,
            _formatted(shown.reference_volume_cm3 if shown else None, 2),
            _formatted(self.dice_with_others, 3),
            *(_formatted(metrics.dice if metrics else None, 3) for metrics in (self.raw, self.reviewed)),
            *(_formatted(metrics.hd95_mm if metrics else None, 1) for metrics in (self.raw, self.reviewed)),
        ]


REFERENCE_COLUMNS = (
    *("Reference", "Volume (cm³)", "Dice with the other observers"),
    *("Model's Dice", "Reviewed Dice", "Model's HD95 (mm)", "Reviewed HD95 (mm)"),
)


@dataclass(frozen=True)
class Comparison:
    """A review's scores. The model's raw output is scored apart, since scoring after rejection flatters it.

    `raw` is all that the newest search found, and `reviewed` all that is accepted; None if there was no search or
    nothing is accepted. Both are scored against all the lesions together, each as its observers' consensus.
    `dice` is each entry's, against its best lesion. `references` is empty if there is only one. `observers` has an item
    for each lesion that several drew. `worst_lps_mm` is where the reviewed contours, or else the raw, differ most.
    """

    raw: Metrics | None
    reviewed: Metrics | None
    dice: dict[str, float]
    references: tuple[ReferenceScore, ...] = ()
    observers: tuple[ObserverAgreement, ...] = ()
    consensus: ConsensusMethod | None = None
    worst_lps_mm: tuple[float, ...] | None = None

    def rows(self) -> list[ComparisonRow]:
        columns = [{row.key: row.text for row in metric_rows(m)} if m else {} for m in (self.raw, self.reviewed)]
        raw, reviewed = columns
        return [
            ComparisonRow(r.key, r.label, raw.get(r.key, _NOT_SCORED), reviewed.get(r.key, _NOT_SCORED), r.definition)
            for r in metric_rows(Metrics())
        ]

    def observer_sentences(self) -> list[str]:
        """A sentence for each lesion that several drew: their agreement with each other, and ours with them."""
        sentences = []
        for group in self.observers:
            sentence = f"{len(group.names)} observers agree with each other at a mean Dice of {group.mean_dice:.3f}."
            scores = [score for score in self.references if score.name in group.names]
            columns = {"model's output": [s.raw for s in scores], "reviewed result": [s.reviewed for s in scores]}
            for subject, column in columns.items():
                if dices := [metrics.dice for metrics in column if metrics]:
                    sentence += f" The {subject} agrees with them at {sum(dices) / len(dices):.3f}."
            sentences.append(sentence)
        return sentences


def compare_review(listing: Listing, references: Sequence[Segment], use: ReferenceUse | None = None) -> Comparison:
    search = listing.last_search
    raw = [found.mask for found in search.candidates] if search else None
    reviewed = [entry.mask for entry in listing.in_state("accepted")] or None
    listed = {entry.key: entry.mask for entry in listing.listed}
    return compare_contours(raw, reviewed, references, listing.grid, use or ReferenceUse(), listed)


def compare_contours(
    raw: Sequence[Volume] | None,
    reviewed: Sequence[Volume] | None,
    references: Sequence[Segment],
    lattice: Grid,
    use: ReferenceUse,
    listed: Mapping[str, Volume] | None = None,
) -> Comparison:
    """Scores the `raw` and `reviewed` masks against the references, on `lattice`. Each of `listed` gets a Dice too."""
    names, masks = [each.name for each in references], [union([each.mask], lattice) for each in references]
    groups = _grouped_by_lesion(masks, use)
    lesions = [consensus([masks[index] for index in group], use.consensus) for group in groups]
    scores, observers = {}, []
    for group in groups:
        own = [masks[index] for index in group]
        agreement = ObserverAgreement.of([names[index] for index in group], own) if len(group) > 1 else None
        if agreement:
            observers.append(agreement)
        if len(masks) > 1:  # a single reference's score would repeat the overall one
            lesion = union(own, lattice) if len(groups) > 1 else None
            ours = [_union_touching(parts, lattice, lesion) for parts in (raw, reviewed)]
            for place, index in enumerate(group):
                metrics_raw, metrics_reviewed, worst = _metrics_and_worst_point(ours[0], ours[1], masks[index])
                with_others = agreement.dice_with_others(place) if agreement else None
                scores[index] = ReferenceScore(names[index], metrics_raw, metrics_reviewed, with_others, worst)
    ours = [_union_touching(parts, lattice) for parts in (raw, reviewed)]
    metrics_raw, metrics_reviewed, worst = _metrics_and_worst_point(ours[0], ours[1], union(lesions, lattice))
    return Comparison(
        raw=metrics_raw,
        reviewed=metrics_reviewed,
        dice={key: max(dice(mask, lesion) for lesion in lesions) for key, mask in (listed or {}).items()},
        references=tuple(scores[index] for index in sorted(scores)),
        observers=tuple(observers),
        consensus=use.consensus if observers else None,
        worst_lps_mm=worst,
    )


def _grouped_by_lesion(masks: Sequence[Volume], use: ReferenceUse) -> list[list[int]]:
    """The indices of the masks that show each lesion."""
    if use.grouping == "auto":
        return lesion_groups(masks)
    return [list(range(len(masks)))] if use.grouping == "observers" else [[index] for index in range(len(masks))]


def _union_touching(parts: Sequence[Volume] | None, lattice: Grid, touching: Volume | None = None) -> Volume | None:
    if parts is None:
        return None
    return union([part for part in parts if touching is None or overlaps(part, touching)], lattice)


def _metrics_and_worst_point(
    raw: Volume | None, reviewed: Volume | None, reference: Volume
) -> tuple[Metrics | None, Metrics | None, tuple[float, ...] | None]:
    shown = reviewed or raw
    worst = worst_disagreement_lps_mm([reference, shown]) if shown else None
    return compare(raw, reference) if raw else None, compare(reviewed, reference) if reviewed else None, worst


def _formatted(value: float | None, decimals: int) -> str:
    return _NOT_SCORED if value is None else f"{value:.{decimals}f}"
