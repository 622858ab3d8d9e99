"""The list of contours, with the unlikely findings below it."""

from functools import partial
from weakref import WeakKeyDictionary

import qt
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.analysis.measurements import Measurements, inner_point_lps_mm, short_axis_mm
from LungCancerSegLib.cautions import NO_NODE_SEARCH
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.unsure import graded_candidate
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.contour_row import ContourRow, RowContent
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.reviewing.searches import RING
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_SIDES = {"left": _("Left"), "right": _("Right"), "midline": _("Midline"), "unknown": ""}
_STATES = {"pending": _("To review"), "accepted": _("Accepted"), "rejected": _("Rejected")}
_SHORT_WARNINGS = {
    "possible_leak": _("May leak"),
    "cut_off": _("Cut off"),
    "uncertain_border": _("Unsure border"),
    "outside_chest": _("Outside the lungs"),
    "outside_body": _("Outside the body"),
    "at_scan_edge": _("At the scan's edge"),
    "metal_nearby": _("Near metal"),
    "faint_finding": _("Faint finding"),
    "unlikely": _("Very unlikely"),
    "both_lungs": _("In both lungs"),
    "detached_part": _("Detached part"),
    "specks": _("Stray specks"),
    "skipped_slices": _("Skips a slice"),
    "overlap": _("Overlaps another"),
}
_CHANCE = _("'Likely' is the model's chance that this is a lesion. It says nothing about the border.")
_GRADE = _(
    "The border's grade is an estimate: a Dice of about {dice:.2f} against an expert's contour.\n"
    "U steps through the stretches that the model is unsure of, which are violet."
)
_SCORE = _("The score is the model's mean probability inside its contour. It is not the chance of being a lesion.")
_SOLID_THROUGHOUT_MM = 3
"""A solid part that is within this of the whole length differs only by the contour's rim, and the row leaves it out."""

_short_axes_mm: WeakKeyDictionary[Volume, float] = WeakKeyDictionary()


class ContourList(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.REFERENCE | Changed.PET | Changed.EXPORT)
        self._keys: list[str] = []
        self._ranks: list[int] = []
        self._selected: list[str] = []
        self._rows: list[ContourRow] = []
        self._finding_rows: list[ContourRow] = []
        self._contours, self._findings = widgets.column(name="candidates"), widgets.column(name="unlikelyFindings")
        self._unlikely = widgets.group(_("Unlikely findings"), self._findings, name="unlikely")
        self._unlikely.toolTip = _("The model takes these for no tumours. They need no decision, and are not exported.")
        for rows in (self._contours, self._findings):
            rows.layout().setSpacing(1)
        self._nodes = self._theme.quiet(widgets.small(widgets.label(NO_NODE_SEARCH, "noNodeSearch")))
        self._nodes.toolTip = _("Look for them yourself. Add outlines one from a click.")
        self.widget = widgets.column(self._contours, self._nodes, self._unlikely)
        self._scroll_timer = qt.QTimer(self.widget)
        self._scroll_timer.setSingleShot(True)
        self._scroll_timer.connect("timeout()", self._scroll_to_selected)

    def refresh(self, opened: OpenReview | None) -> None:
        entries, findings = (opened.listing.rows, opened.listing.unlikely) if opened else ([], [])
        self._keys, self._ranks = [entry.key for entry in entries], [found.rank for found in findings]
        self._unlikely.visible = bool(findings)
        self._nodes.visible = bool(opened and (entries or opened.listing.runs))
        self._add_rows(len(entries), len(findings))
        for row in (*self._rows[len(entries) :], *self._finding_rows[len(findings) :]):
            row.show(None)
        if opened is None:
            return
        for row, entry in zip(self._rows, entries, strict=False):
            row.show(self._content(opened, entry), opened.review.ct, entry.key in opened.selected)
        if opened.selected != self._selected:
            self._selected = list(opened.selected)
            self._scroll_timer.start(0)  # a new row has no place until Qt has laid it out
        for row, found in zip(self._finding_rows, findings, strict=False):
            content = _finding_content(found, opened.listing.last_search)
            row.show(content, opened.review.ct, found.rank == self._logic.unlikely.rank)

    def _scroll_to_selected(self) -> None:
        if len(self._selected) == 1 and self._selected[0] in self._keys:
            self._steps.scroll_to("review", self._rows[self._keys.index(self._selected[0])].widget)

    def _add_rows(self, contours: int, findings: int) -> None:
        for index in range(len(self._rows), contours):
            select = self.then_redraw(partial(self._select, index))
            self._rows.append(ContourRow(self._theme, select, partial(self._go_to_warning, index)))
            self._contours.layout().addWidget(self._rows[-1].widget)
        for index in range(len(self._finding_rows), findings):
            look = self.then_redraw(partial(self._look_at_finding, index))
            self._finding_rows.append(ContourRow(self._theme, look, partial(self._list_finding, index)))
            self._findings.layout().addWidget(self._finding_rows[-1].widget)

    def _content(self, opened: OpenReview, entry: Entry) -> RowContent:
        listing, concerns = opened.listing, self._concerns(opened, entry)
        run = listing.runs[entry.sources[0][0]] if entry.sources else None
        likelihood, tip = _likelihood(listing.confidence(entry), run)
        facts = [*_place_and_size(entry.measurements, _short_axis_mm(entry)), likelihood]
        # A measured Dice says more than an expected one, and takes its place in the row.
        graded = None if opened.reference.comparison else graded_candidate(listing, entry)
        if graded:
            tip += "\n" + _GRADE.format(dice=graded.expected_dice)
        if listing.origin(entry) == "earlier search":
            tip += "\n" + _("It was kept from an earlier run.")
        return RowContent(
            entry.label,
            entry.mask,
            entry.measurements,
            entry.as_segment().colour,
            " · ".join(filter(None, facts)) if entry.measurements.volume_cm3 else _("Empty so far"),
            tip,
            entry.state,
            _STATES[entry.state],
            _scores(opened, entry),
            _SHORT_WARNINGS.get(concerns[0].kind, _("Look at this")) if concerns else "",
            link_tip="\n".join(concern.text for concern in concerns),
            grade=graded.grade if graded else None,
        )

    def _concerns(self, opened: OpenReview, entry: Entry) -> list[Concern]:
        """The warnings about a contour: those of the check before export, which know their spots, and its own."""
        if entry.state == "rejected":
            return []
        shown = opened.listing.image_key
        exported = opened.record.planning_key or shown
        found = (each for each in self._logic.concerns if entry.key in each.keys and each.kind != "pending")
        own = opened.listing.doubts(entry)
        if uptake := opened.pet and opened.pet.uptake(entry.mask):
            own += uptake.warnings(entry.label)
        by_text = {each.text: each for each in found if (each.image_key or exported) == shown}
        return [*by_text.values(), *(Concern(each.kind, str(each)) for each in own if str(each) not in by_text)]

    def _select(self, index: int, adds: bool) -> None:
        key, selected = self._keys[index], self._logic.current.selected if self._logic.current else []
        self._logic.select(list({*selected} ^ {key}) if adds else [key])

    def _go_to_warning(self, index: int) -> None:
        if opened := self._logic.current:
            entry = opened.listing.rows[index]
            concern = self._concerns(opened, entry)[0]
            self._logic.select([entry.key])
            if entry.mask.array.any():
                self._logic.look_at(concern.point_lps_mm or inner_point_lps_mm(entry.mask).tolist())
            if concern.text not in map(str, opened.listing.doubts(entry)):
                self._logic.say(concern.text, "warning")

    def _look_at_finding(self, index: int, _adds: bool) -> None:
        self._logic.leave_tools()  # or a click on the finding would correct the selected contour
        self._logic.unlikely.show(self._ranks[index])

    def _list_finding(self, index: int) -> None:
        self._logic.leave_tools()
        self._logic.take_up(self._ranks[index])


def _finding_content(found: Candidate, run: Result | None) -> RowContent:
    likelihood, tip = _likelihood(found.confidence, run)
    red, green, blue = (channel / 255 for channel in RING)
    return RowContent(
        _("Finding {rank}").format(rank=found.rank),
        found.mask,
        found.measurements,
        (red, green, blue),
        " · ".join(filter(None, [*_place_and_size(found.measurements), likelihood])),
        tip,
        link=_("Add to list"),
        link_icon="add",
        link_tip=_("Lists it as a candidate, for you to accept or reject."),
    )


def _place_and_size(size: Measurements, short_mm: float | None = None) -> tuple[str, str]:
    """The side, and the size as it is staged: a node's two axial axes, or else the longest in any plane."""
    if short_mm:
        return _SIDES[size.side], f"{size.diameter_mm:.0f} × {short_mm:.0f} mm"
    longest_mm = size.longest_mm or size.diameter_mm
    if size.solid_mm is None or longest_mm - size.solid_mm < _SOLID_THROUGHOUT_MM:
        return _SIDES[size.side], f"{longest_mm:.0f} mm"
    solid = _("solid {mm:.0f}").format(mm=size.solid_mm) if size.solid_mm else _("not solid")
    return _SIDES[size.side], f"{longest_mm:.0f} mm, {solid}"


def _likelihood(confidence: float | None, run: Result | None) -> tuple[str, str]:
    """The model's confidence in words, and what it means. It is a chance only if the model is calibrated."""
    if confidence is None or run is None:
        return "", ""
    if not run.is_calibrated:
        return _("score {score:.2f}").format(score=confidence), _SCORE
    return _("{percent} % likely").format(percent=min(max(round(100 * confidence), 1), 99)), _CHANCE


def _scores(opened: OpenReview, entry: Entry) -> str:
    scores, comparison = [], opened.reference.comparison
    if (uptake := opened.pet and opened.pet.uptake(entry.mask)) and uptake.suv_max is not None:
        scores.append(_("SUVmax {suv:.1f}").format(suv=uptake.suv_max))
    if comparison and (dice := comparison.dice.get(entry.key)) is not None:
        scores.append(_("Dice {dice:.2f}").format(dice=dice))
    return " · ".join(scores)


def _short_axis_mm(entry: Entry) -> float | None:
    if entry.role != "node":
        return None
    if entry.mask not in _short_axes_mm:
        _short_axes_mm[entry.mask] = short_axis_mm(entry.mask)
    return _short_axes_mm[entry.mask]
