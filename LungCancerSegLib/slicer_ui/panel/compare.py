"""Choosing reference segments, and the scores against them."""

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.open_review import OpenReview
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.scene import Node

_MOST_SEGMENT_ROWS = 4
_HEADLINES = ("dice", "hd95_mm", "surface_dice", "prediction_volume_cm3", "reference_volume_cm3")


class CompareSection:
    def __init__(self, logic: LungCancerSegLogic) -> None:
        self._logic = logic
        self._segment_ids: list[str] = []
        self._shown: object = None
        self._reference = widgets.combo("reference", self._choose_node)
        self._segments = widgets.table("referenceSegments", [""])
        self._segments.horizontalHeader().hide()
        self._segments.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._segments.connect("cellChanged(int,int)", self._choose_segments)
        self._metrics = widgets.table("metrics", [_("Metric"), _("Model"), _("Reviewed")])
        self._metrics.alternatingRowColors = True
        self._metrics.horizontalHeaderItem(1).setToolTip(_("All that the newest run found, untouched."))
        self._metrics.horizontalHeaderItem(2).setToolTip(_("All accepted contours together."))
        self._all = widgets.check_box("allMetrics", _("All metrics"), _("Point at a metric for its definition."))
        self._all.connect("clicked()", lambda: self.refresh(logic.current))
        self._failure = widgets.paragraph("compareFailure")
        choice = widgets.row(widgets.label(_("Reference")), (self._reference, 1), self._all)
        body = widgets.column(choice, self._segments, self._metrics, self._failure)
        self.widget = widgets.section("compare", _("Compare"), body)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.visible = opened is not None
        if opened is None:
            return
        reference = opened.reference
        nodes = (n for n in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if n is not opened.segmentation_node)
        names = {"": _("None")} | {n.GetID(): n.GetName() or "" for n in nodes if not n.GetHideFromEditors()}
        widgets.fill_combo(self._reference, names, reference.node.GetID() if reference.node else "")
        self._list_segments(reference.node, reference.segment_ids)
        self._metrics.visible = self._all.visible = bool(reference.segment_ids) and not reference.failure
        shown = (reference.comparison, self._all.checked)
        if shown != self._shown:
            self._shown = shown
            self._list_metrics(reference.comparison)
        widgets.show_banner(self._failure, reference.failure, "error")

    def _list_segments(self, node: Node, chosen: list[str]) -> None:
        self._segment_ids = list(node.GetSegmentation().GetSegmentIDs()) if node else []
        self._segments.visible = bool(self._segment_ids)
        with widgets.silenced(self._segments):
            self._segments.setRowCount(len(self._segment_ids))
            for row, key in enumerate(self._segment_ids):
                item = widgets.cell(self._segments, row, 0, node.GetSegmentation().GetSegment(key).GetName() or key)
                item.setCheckState(qt.Qt.Checked if key in chosen else qt.Qt.Unchecked)
        widgets.fit_rows(self._segments, min(len(self._segment_ids), _MOST_SEGMENT_ROWS))

    def _list_metrics(self, comparison: Comparison | None) -> None:
        """While new scores are on their way, the old ones are not shown."""
        rows = (comparison or Comparison(None, None, {})).rows()
        rows = [row for row in rows if self._all.checked or row.key in _HEADLINES]
        self._metrics.setRowCount(len(rows))
        for index, row in enumerate(rows):
            for column, text in enumerate((row.label, row.raw, row.reviewed)):
                item = widgets.cell(self._metrics, index, column, text if comparison or not column else "…")
                item.setToolTip(row.definition)
        widgets.fit_rows(self._metrics, len(rows))

    def _choose_node(self, node_id: str) -> None:
        """A segmentation's only segment needs no tick."""
        node = slicer.mrmlScene.GetNodeByID(node_id) if node_id else None
        segment_ids = node.GetSegmentation().GetSegmentIDs() if node else ()
        self._logic.compare_with(node, segment_ids if len(segment_ids) == 1 else ())

    def _choose_segments(self) -> None:
        items = (self._segments.item(row, 0) for row in range(len(self._segment_ids)))
        chosen = [k for k, item in zip(self._segment_ids, items, strict=True) if item.checkState() == qt.Qt.Checked]
        if self._logic.current:
            self._logic.compare_with(self._logic.current.reference.node, chosen)
