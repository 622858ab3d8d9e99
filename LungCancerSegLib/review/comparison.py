"""Scoring a review against reference segments."""

from collections.abc import Sequence
from dataclasses import dataclass

from LungCancerSegLib.analysis.metrics import Metrics, compare, dice, metric_rows
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.review.listing import Listing

_NOT_SCORED = "–"


@dataclass(frozen=True)
class ComparisonRow:
    key: str
    label: str
    raw: str
    reviewed: str
    definition: str


@dataclass(frozen=True)
class Comparison:
    """Scoring after rejection flatters the model, so its raw output is scored apart.

    `raw` is all that the newest search found, and `reviewed` all that is accepted, each against all the references
    as one; None if there was no search or nothing is accepted. `dice` is each entry's, against its best reference.
    """

    raw: Metrics | None
    reviewed: Metrics | None
    dice: dict[str, float]

    def rows(self) -> list[ComparisonRow]:
        columns = [{row.key: row.text for row in metric_rows(m)} if m else {} for m in (self.raw, self.reviewed)]
        raw, reviewed = columns
        return [
            ComparisonRow(r.key, r.label, raw.get(r.key, _NOT_SCORED), reviewed.get(r.key, _NOT_SCORED), r.definition)
            for r in metric_rows(Metrics())
        ]


def compare_review(listing: Listing, references: Sequence[Segment]) -> Comparison:
    lattice, search, accepted = listing.grid, listing.last_search, listing.in_state("accepted")
    parts = [union([reference.mask], lattice) for reference in references]
    whole = union(parts, lattice)
    return Comparison(
        raw=compare(union([found.mask for found in search.candidates], lattice), whole) if search else None,
        reviewed=compare(union([entry.mask for entry in accepted], lattice), whole) if accepted else None,
        dice={entry.key: max(dice(entry.mask, part) for part in parts) for entry in listing.listed},
    )
