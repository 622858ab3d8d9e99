"""The step Compare: scores against reference contours, how observers agree, and the change since another CT."""

from dataclasses import replace
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.review.comparison import REFERENCE_COLUMNS, Comparison, ReferenceUse
from LungCancerSegLib.slicer_ui.mrml import reference_nodes
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.mrml.review_node import ReviewNode
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_MOST_SEGMENT_ROWS = 5
_FILE = "file:"
_HEADLINES = ("dice", "hd95_mm", "surface_dice", "prediction_volume_cm3", "reference_volume_cm3")
_GROUPINGS = {"auto": _("Group by overlap"), "observers": _("All one tumour"), "lesions": _("Separate lesions")}
_METHODS = {"majority": _("Majority"), "staple": _("STAPLE")}
_TITLES = (_("Reference"), _("cm³"), _("Others"), _("Model"), _("Reviewed"))
"""Short for the first of `REFERENCE_COLUMNS`."""


class CompareStep(Section):
    def __init__(self, panel: PanelContext) -> None:
        follows = Changed.RECORD | Changed.SELECTION | Changed.SCENE | Changed.JOB | Changed.REFERENCE | Changed.PHASES
        super().__init__(panel, follows)
        self._segment_ids: list[str] = []
        self._shown: object = None
        self._wants_step = False
        self._reference = self.combo("reference", self._choose_node)
        self._reference.toolTip = _("A segmentation in the scene, or one of this CT's own structure sets.")
        self._segments = widgets.table("referenceSegments")
        self._segments.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._segments.connect("cellChanged(int,int)", self._choose_segments)
        self._metrics = widgets.table("metrics", [_("Metric"), _("Model"), _("Reviewed")])
        self._metrics.alternatingRowColors = True
        self._metrics.horizontalHeaderItem(1).setToolTip(_("All that the newest run found, untouched."))
        self._metrics.horizontalHeaderItem(2).setToolTip(_("All accepted contours together."))
        self._all = widgets.check_box("allMetrics", _("All metrics"), _("Point at a metric for its definition."))
        self._all.connect("clicked()", lambda: self.redraw())
        self._failure = panel.steps.message("compareFailure")
        open_files = panel.logic.references.open_files
        self._open = widgets.narrow(self.button("openReference", open_files, self._ask))
        self.opener = self.button(
            "compareWithFile", open_files.shown_as(_("Compare with a file…"), open_files.tip), self._ask
        )
        self._take_up = self.combo("takeUp", self._take)
        self._take_up.toolTip = _("Copies a contour into the list, for you to correct and accept.")
        choice = widgets.row(widgets.label(_("Reference")), (self._reference, 1), self._open)
        self._options = widgets.row((self._take_up, 1), self._all)
        parts = (self._segments, self._metrics, self._options, ObserversPart(panel).widget)
        self.widget = widgets.column(choice, *parts, OtherScanPart(panel).widget)
        self.widget.layout().setContentsMargins(0, 4, 0, 0)

    def refresh(self, opened: OpenReview | None) -> None:
        if opened is None:
            self._steps.offer("compare", False)
            return
        reference = opened.reference
        nodes = [n for n in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if n is not opened.segmentation_node]
        names = {"": _("None")} | {n.GetID(): n.GetName() or "" for n in nodes if not n.GetHideFromEditors()}
        names |= {_FILE + file.path: file.label for file in opened.contour_files}
        widgets.fill_combo(self._reference, names, reference.node.GetID() if reference.node else "")
        reviewed = {review.linked("segmentation") for review in ReviewNode.all()}
        has_contours = opened.contour_files or any(node.GetID() in names and node not in reviewed for node in nodes)
        self._steps.offer("compare", bool(has_contours or reference.node or self._logic.other_scans.volumes))
        if self._wants_step and not (self._logic.activity or self._logic.references.is_busy):
            self._wants_step = False
            if reference.node:
                self._steps.show("compare")
        self._list_segments(reference.node, reference.segment_ids)
        self._metrics.visible = self._all.visible = bool(reference.segment_ids) and not reference.failure
        shown = (reference.comparison, self._all.checked)
        if shown != self._shown:
            self._shown = shown
            self._list_metrics(reference.comparison)
        widgets.show_banner(self._failure, reference.failure, "error")

    def _list_segments(self, node: Node, chosen: list[str]) -> None:
        self._segment_ids = list(node.GetSegmentation().GetSegmentIDs()) if node else []
        self._segments.visible = self._options.visible = bool(self._segment_ids)
        names = {key: node.GetSegmentation().GetSegment(key).GetName() or key for key in self._segment_ids}
        widgets.fill_combo(self._take_up, {"": _("Copy a contour to edit…")} | names, "")
        with widgets.silenced(self._segments):
            self._segments.setRowCount(len(self._segment_ids))
            for row, key in enumerate(self._segment_ids):
                item = widgets.cell(self._segments, row, 0, names[key])
                item.setCheckState(qt.Qt.Checked if key in chosen else qt.Qt.Unchecked)
                item.setIcon(widgets.swatch(reference_nodes.colour_of(key, chosen)) if key in chosen else qt.QIcon())
        widgets.fit_rows(self._segments, min(len(self._segment_ids), _MOST_SEGMENT_ROWS))

    def _list_metrics(self, comparison: Comparison | None) -> None:
        """Fills the table of scores. While new ones are on their way, the old ones are not shown."""
        rows = (comparison or Comparison(None, None, {})).rows()
        rows = [row for row in rows if self._all.checked or row.key in _HEADLINES]
        self._metrics.setRowCount(len(rows))
        for index, row in enumerate(rows):
            for column, text in enumerate((row.label, row.raw, row.reviewed)):
                item = widgets.cell(self._metrics, index, column, text if comparison or not column else "…")
                item.setToolTip(row.definition)
        widgets.fit_rows(self._metrics, len(rows))

    def _ask(self) -> None:
        opened = self._logic.current
        start = (opened and dicom_folder(opened.dicom_node)) or ""
        paths = qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), _("Open contours of this CT"), str(start))
        if paths and opened is self._logic.current:
            self._logic.references.open_files(paths)
            self._wants_step = True

    def _take(self, segment_id: str) -> None:
        if segment_id and self._logic.current:
            self._logic.references.take_up(self._logic.current.reference.node, segment_id)

    def _choose_node(self, node_id: str) -> None:
        """Makes the file or the node the reference. A segmentation's only segment needs no tick."""
        if node_id.startswith(_FILE):
            self._logic.references.open_files([node_id.removeprefix(_FILE)])
            return
        node = slicer.mrmlScene.GetNodeByID(node_id) if node_id else None
        segment_ids = node.GetSegmentation().GetSegmentIDs() if node else ()
        self._logic.compare_with(node, segment_ids if len(segment_ids) == 1 else ())

    def _choose_segments(self) -> None:
        items = (self._segments.item(row, 0) for row in range(len(self._segment_ids)))
        chosen = [k for k, item in zip(self._segment_ids, items, strict=True) if item.checkState() == qt.Qt.Checked]
        if self._logic.current:
            self._logic.compare_with(self._logic.current.reference.node, chosen)
            self.redraw()


class ObserversPart(Section):
    """A row for each reference, their agreement beside ours, and the places where they differ most."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.REFERENCE)
        self._use = ReferenceUse()
        self._comparison: Comparison | None = None
        self._grouping = self.combo("grouping", lambda value: self._set(grouping=value))
        self._grouping.toolTip = _("Contours that mostly overlap are taken as several observers' of one tumour.")
        self._method = self.combo("consensus", lambda value: self._set(consensus=value))
        self._method.toolTip = _("How the observers' contours are combined for the scores above.")
        self._table = widgets.table("observers", _TITLES)
        for index in range(len(_TITLES)):
            self._table.horizontalHeaderItem(index).setToolTip(REFERENCE_COLUMNS[index])
        self._table.connect("cellClicked(int,int)", self._jump_to_row)
        self._agreement = widgets.small(widgets.paragraph("agreement"))
        self._choices = widgets.row((self._grouping, 1), (self._method, 1))
        self._several = widgets.column(self._choices, self._table, self._agreement)
        ours_tip = _("Goes to the slice where our contours differ most from the reference.")
        self._ours = widgets.button("worstSlice", _("Where we differ most"), ours_tip, self._jump_to_ours)
        theirs_tip = _("Goes to the slice where the observers differ most from each other.")
        self._theirs = widgets.button("worstObservers", _("Where they differ most"), theirs_tip, self._jump_to_theirs)
        self.widget = widgets.column(self._several, widgets.row((self._ours, 1), (self._theirs, 1)))

    def refresh(self, opened: OpenReview | None) -> None:
        if opened is None:
            return
        reference = opened.reference
        comparison, self._use = reference.comparison, reference.use
        self.widget.visible = bool(reference.segment_ids) and not reference.failure
        self._several.visible = len(reference.segment_ids) > 1
        widgets.fill_combo(self._grouping, _GROUPINGS, self._use.grouping)
        widgets.fill_combo(self._method, _METHODS, self._use.consensus)
        self._ours.enabled = bool(comparison and comparison.worst_lps_mm)
        self._theirs.enabled = bool(comparison and any(group.worst_lps_mm for group in comparison.observers))
        if comparison:
            self._method.visible = self._theirs.visible = bool(comparison.observers)
        if comparison is not self._comparison:
            self._comparison = comparison
            self._list(comparison, len(reference.segment_ids))

    def _list(self, comparison: Comparison | None, count: int) -> None:
        rows = [score.cells() for score in comparison.references] if comparison else [["…"] * len(_TITLES)] * count
        self._table.setRowCount(len(rows))
        for index, cells in enumerate(rows):
            facts = [f"{title}: {text}" for title, text in zip(REFERENCE_COLUMNS[1:], cells[1:], strict=False)]
            tip = "\n".join([*facts, _("Click for the slice where we differ most from it.")])
            for column, text in enumerate(cells[: len(_TITLES)]):
                widgets.cell(self._table, index, column, text).setToolTip(tip)
        widgets.fit_rows(self._table, len(rows))
        self._agreement.text = " ".join(comparison.observer_sentences()) if comparison else ""
        self._agreement.visible = bool(self._agreement.text)

    def _set(self, **change: Any) -> None:
        self._logic.references.set_use(replace(self._use, **change))

    def _jump_to_row(self, row: int) -> None:
        if self._comparison:
            self._logic.look_at(self._comparison.references[row].worst_lps_mm)

    def _jump_to_ours(self) -> None:
        if self._comparison:
            self._logic.look_at(self._comparison.worst_lps_mm)

    def _jump_to_theirs(self) -> None:
        """Goes to where the observers differ most, in the lesion that they agree on least."""
        if self._comparison:
            self._logic.look_at(min(self._comparison.observers, key=lambda group: group.mean_dice).worst_lps_mm)


class OtherScanPart(Section):
    """The choice of another CT to carry to, if the scene has one, and a carried contour's change in size."""

    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.RECORD | Changed.SELECTION | Changed.SCENE | Changed.JOB | Changed.PHASES)
        self._chosen = ""
        self._scans = widgets.combo("otherScan", lambda node_id: setattr(self, "_chosen", node_id))
        self._carry = self.button("carryToScan", panel.logic.other_scans.carry_to, self._start)
        self._change = panel.steps.message("sizeChange")
        self.widget = widgets.group(
            _("Earlier or later CT"), widgets.row(self._carry, (self._scans, 1)), name="otherScans"
        )

    def refresh(self, opened: OpenReview | None) -> None:
        changes = [entry.size_change_text for entry in opened.selected_entries if entry.size_change] if opened else []
        widgets.show_banner(self._change, " ".join(changes), "plain")
        entry = self._logic.other_scans.to_carry
        names = {node.GetID(): node.GetName() for node in self._logic.other_scans.volumes}
        self.widget.visible = bool(names)
        self._chosen = self._chosen if self._chosen in names else next(iter(names), "")
        widgets.fill_combo(self._scans, names, self._chosen)
        self._carry.text = _("Carry {name} to").format(name=entry.label if entry else _("the accepted GTV"))
        if entry is None:
            self._carry.enabled = False

    def _start(self) -> None:
        if node := slicer.mrmlScene.GetNodeByID(self._chosen):
            self._logic.other_scans.carry_to(node)
