"""Choosing reference segments, and the scores against them."""

import qt
import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.slicer_ui.mrml import reference_nodes
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_folder
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.panel import widgets
from LungCancerSegLib.slicer_ui.panel.observers import ObserversPart
from LungCancerSegLib.slicer_ui.panel.section import PanelContext, Section
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview

_MOST_SEGMENT_ROWS = 5
_FILE = "file:"
_HEADLINES = ("dice", "hd95_mm", "surface_dice", "prediction_volume_cm3", "reference_volume_cm3")


class CompareSection(Section):
    def __init__(self, panel: PanelContext) -> None:
        super().__init__(panel, Changed.SCENE | Changed.JOB | Changed.REFERENCE)
        self._segment_ids: list[str] = []
        self._shown: object = None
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
        self._failure = widgets.paragraph("compareFailure")
        self._open = widgets.narrow(self.button("openReference", panel.logic.references.open_files, self._ask))
        self._take_up = self.combo("takeUp", self._take)
        self._take_up.toolTip = _("Copies a contour into the list above, for you to correct and accept.")
        choice = widgets.row(widgets.label(_("Reference")), (self._reference, 1), self._open)
        self._options = widgets.row((self._take_up, 1), self._all)
        parts = (self._segments, self._options, self._metrics, ObserversPart(panel).widget, self._failure)
        body = widgets.column(choice, *parts)
        self.widget = widgets.section("compare", _("Compare"), body)

    def refresh(self, opened: OpenReview | None) -> None:
        self.widget.visible = opened is not None
        if opened is None:
            return
        reference = opened.reference
        nodes = (n for n in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if n is not opened.segmentation_node)
        names = {"": _("None")} | {n.GetID(): n.GetName() or "" for n in nodes if not n.GetHideFromEditors()}
        names |= {_FILE + file.path: file.label for file in opened.contour_files}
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
