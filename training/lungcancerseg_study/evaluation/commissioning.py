"""What a batch's reviews say about the tool: time, corrections, ratings, rejections, and what an upgrade changes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from lungcancerseg_study.evaluation.runs import ScoredCase, ScoredRun
from lungcancerseg_study.output import Row
from lungcancerseg_study.wording import list_left_out, number, share
from LungCancerSegLib.analysis.metrics import Metrics, compare
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.cohort.scoring import score_candidates
from LungCancerSegLib.cohort.splits import TRAINED_ON
from LungCancerSegLib.outputs.page import Page
from LungCancerSegLib.review.effort import IDLE_AFTER_S, Corrections
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.record import RATINGS, REASONS
from LungCancerSegLib.review.reviewed_batch import CaseReview, reviewed_reference, was_proposed

_NOTABLE_DICE_CHANGE = 0.05
_RAW_METRICS = {"dice": "Dice", "hd95_mm": "HD95, mm", "added_path_length_mm": "Added path length, mm"}


class ReviewFigures:
    """One review's figures. `raw` scores the candidates that were shown against the accepted tumour, if any."""

    def __init__(self, review: CaseReview, listing: Listing) -> None:
        search = listing.last_search
        self.case, self.reviewer = review.case.name, review.reviewer
        self.model_sha256 = search.model_sha256 if search else ""
        self.active_s, self.rating = listing.image.active_s or None, listing.image.rating
        self.corrections = Corrections.of(listing)
        self.accepted = len(listing.in_state("accepted"))
        dismissed = (entry for entry in listing.entries if entry.state in ("rejected", "deleted"))
        self.rejections = [entry.reason for entry in dismissed if was_proposed(listing, entry)]
        self.raw, self.false_candidates = None, None
        if listing.is_decided:
            reference, masks = reviewed_reference(listing), [each.mask for each in search.candidates] if search else []
            self.false_candidates = score_candidates(masks, reference).false_candidates
            self.raw = compare(reference.counted(masks), reference.tumour) if reference.tumour.array.any() else None

    def row(self) -> Row:
        return {
            "case": self.case,
            "reviewer": self.reviewer,
            "model_sha256": self.model_sha256,
            "active_time_s": self.active_s,
            "rating": self.rating,
            "accepted": self.accepted,
            "rejected": len(self.rejections),
            "reasons": ", ".join(reason or "not given" for reason in self.rejections),
            "corrections": self.corrections.total,
            **asdict(self.corrections),
            **{f"raw_{name}": getattr(self.raw, name, None) for name in asdict(Metrics())},
        }


@dataclass(frozen=True)
class CaseChange:
    """One case of a run, beside the output that was reviewed. Dice is None for a scan without tumour."""

    run: str
    case: str
    split: str
    dice_before: float | None
    dice_now: float | None
    false_candidates_before: int
    false_candidates_now: int

    @property
    def dice_gain(self) -> float:
        return (self.dice_now or 0) - (self.dice_before or 0)

    @property
    def is_worse(self) -> bool:
        return self.dice_gain < -_NOTABLE_DICE_CHANGE or self.false_candidates_now > self.false_candidates_before


class Commissioning:
    def __init__(self, reviews: Sequence[CaseReview], runs: Sequence[ScoredRun]) -> None:
        self.figures = [ReviewFigures(review, review.listing) for review in reviews if review.listing]
        self._left_out = [(review.case.name, review.error) for review in reviews if review.error]
        by_key = {patient_key(each.case): each for each in self.figures if each.false_candidates is not None}
        self._changes: dict[str, list[CaseChange]] = {}
        for run in runs:
            pairs = [(by_key[scored.case.key], scored) for scored in run.scored if scored.case.key in by_key]
            changes = [_change(run.name, *pair) for pair in pairs]
            is_another_model = any(old.model_sha256 not in ("", new.prediction.model_sha256) for old, new in pairs)
            if is_another_model or any(change.is_worse or abs(change.dice_gain) > 1e-6 for change in changes):
                for change in changes:
                    self._changes.setdefault(f"{run.name} ({change.split})", []).append(change)

    def tables(self) -> dict[str, list[Row]]:
        return {
            "reviews.csv": [each.row() for each in self.figures],
            "upgrade.csv": [asdict(change) for changes in self._changes.values() for change in changes],
        }

    def lines(self) -> list[str]:
        """A summary for the terminal."""
        times = [each.active_s for each in self.figures if each.active_s]
        time = f"a median of {np.median(times):.0f} s each" if times else "with no time recorded"
        lines = [f"{len(self.figures)} cases are reviewed, {time}."] if self.figures else []
        return lines + [f"{run}: {_verdict(changes)}" for run, changes in self._changes.items()]

    def add_sections(self, page: Page) -> None:
        if self.figures:
            self._reviews(page)
        for run, changes in self._changes.items():
            page.heading(f"{run}: change from the output that was reviewed")
            page.paragraph(_verdict(changes))
            if changes[0].split == TRAINED_ON:
                page.notice("The model trained on these patients, so they cannot show that it is better.")
            page.notice(
                "The reviewed contours began as the earlier output, so they favour it. Look at each case below."
            )
            rows = [
                (c.case, number(c.dice_before), number(c.dice_now), c.false_candidates_before, c.false_candidates_now)
                for c in sorted(changes, key=lambda change: change.dice_gain)
                if c.is_worse
            ]
            if rows:
                page.table(("Case", "Dice before", "Dice now", "False candidates before", "Now"), rows)

    def _reviews(self, page: Page) -> None:
        figures = self.figures
        page.heading(f"Reviews: {len(figures)} cases")
        page.notice(
            "Reviewers started from the model's contours, so these agree with the model better than independent "
            "contours would."
        )
        columns: dict[str, list[float | None]] = {
            "Active review time, s": [each.active_s for each in figures],
            "Corrections": [each.corrections.total for each in figures],
            "Rejected candidates": [len(each.rejections) for each in figures],
        }
        for name, label in _RAW_METRICS.items():
            columns[f"Raw against reviewed: {label}"] = [getattr(each.raw, name, None) for each in figures]
        rows = [(label, *_spread(values, 3 if "Dice" in label else 1)) for label, values in columns.items()]
        page.table(("Per case", "Cases", "Median", "Lower quartile", "Upper quartile", "Lowest", "Highest"), rows)
        untouched = sum(bool(each.accepted) and not each.corrections.total for each in figures)
        page.paragraph(
            f"Accepted with no correction: {share(untouched, len(figures))}. "
            f"A pause of more than {IDLE_AFTER_S} s does not count as review time."
        )
        ratings = Counter(each.rating for each in figures)
        rated = {**{label: ratings[key] for key, label in RATINGS.items()}, "Not rated": ratings[None]}
        page.table(("Rating", "Cases"), [(label, share(count, len(figures))) for label, count in rated.items()])
        if reasons := Counter(reason for each in figures for reason in each.rejections):
            page.table(
                ("Reason for rejection", "Candidates"),
                [(REASONS[key] if key else "Not given", share(n, reasons.total())) for key, n in reasons.most_common()],
            )
        page.heading("Cases with no reviewed contours to score against", 3)
        list_left_out(page, self._left_out)


def _change(run: str, reviewed: ReviewFigures, scored: ScoredCase) -> CaseChange:
    before = reviewed.raw.dice if reviewed.raw else None
    counts = reviewed.false_candidates or 0, scored.score.false_candidates
    return CaseChange(run, scored.case.name, scored.split, before, scored.score.dice, *counts)


def _verdict(changes: Sequence[CaseChange]) -> str:
    lower = sum(change.dice_gain < -_NOTABLE_DICE_CHANGE for change in changes)
    higher = sum(change.dice_gain > _NOTABLE_DICE_CHANGE for change in changes)
    before = sum(change.false_candidates_before for change in changes)
    return (
        f"Of {len(changes)} cases, Dice fell by more than {_NOTABLE_DICE_CHANGE} in {lower} and rose by as much in "
        f"{higher}. False candidates went from {before} to {sum(change.false_candidates_now for change in changes)}."
    )


def _spread(values: Sequence[float | None], digits: int) -> list[object]:
    known = [value for value in values if value is not None]
    percentiles = np.percentile(known, (50, 25, 75, 0, 100)).tolist() if known else [None] * 5
    return [len(known), *(number(value, digits) for value in percentiles)]
