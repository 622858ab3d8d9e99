"""Our layout of the views while the module is in use, and the user's own at all other times."""

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.slicer_ui.mrml import layouts, views
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.mrml.smooth_outlines import SmoothOutlines
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.scene_watcher import is_usable
from LungCancerSegLib.slicer_ui.viewing.axial_pair import AxialPair
from LungCancerSegLib.slicer_ui.viewing.lungs_in_3d import LungsIn3D

_MODULE, _EDITOR = "LungCancerSeg", "SegmentEditor"
_LAYOUT = slicer.vtkMRMLLayoutNode


class Layout(Feature):
    """The layout of the views: `logic.layout`. Nothing changes until `enter`, so a script keeps its views."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._is_entered = self._is_in_editor = False
        self._users = self._seen = _LAYOUT.SlicerLayoutFourUpView
        self._pair: AxialPair | None = None
        self._in_3d = LungsIn3D(session)
        self._outlines = SmoothOutlines(self._segmentations)
        self._ct_node: Node = None
        self._observers = slicer.util.VTKObservationMixin()
        self._events.on(Changed.REVIEW | Changed.SCENE | Changed.DISPLAY, self._follow)

    @property
    def is_wanted(self) -> bool:
        """Whether the user has our layout in this module, and not their own. It is remembered."""
        return settings.read("Layout") != "users"

    @action(
        _("Two windows"),
        _("Shows the axial slice twice, in the lung and the mediastinal window. Turn it off for your own layout."),
    )
    def use(self, on: bool) -> bool:
        settings.write("Layout", "ours" if on else "users")
        self._events.send(Changed.DISPLAY)
        return True

    def enter(self) -> None:
        self._stop_waiting_for_editor()
        if not self._is_entered and (node := layouts.layout_node()):
            self._is_entered = True
            self._note(node.GetViewArrangement())
            self._observers.addObserver(node, "ModifiedEvent", self._on_layout)
            self._events.send(Changed.DISPLAY)

    def exit(self) -> None:
        """Brings the user's layout back. If the review goes on in Segment Editor, that waits until they leave it."""
        if not self._is_entered or self._is_in_editor:
            return
        opened = self._scene.current
        if opened and opened.segmentation_node and slicer.util.selectedModule() == _EDITOR:
            self._is_in_editor = True
            slicer.util.moduleSelector().connect("moduleSelected(QString)", self._on_module)
        else:
            self.close()

    def close(self) -> None:
        self._stop_waiting_for_editor()
        if self._is_entered:
            self._is_entered = False
            self._observers.removeObservers()
            self._arrange()
            self._events.send()

    def _stop_waiting_for_editor(self) -> None:
        if self._is_in_editor:
            self._is_in_editor = False
            slicer.util.moduleSelector().disconnect("moduleSelected(QString)", self._on_module)

    def _on_module(self, name: str) -> None:
        if name not in (_MODULE, _EDITOR):
            self.close()

    def _note(self, layout: int) -> bool:
        """Whether Slicer has turned to a layout other than ours, which is then the one to go back to."""
        before, self._seen = self._seen, layout
        if layout in (layouts.OURS, layouts.OURS_WITH_3D, _LAYOUT.SlicerLayoutNone):
            return False
        self._users = layout
        return layout != before

    def _on_layout(self, node: Node, _event: str) -> None:
        """A layout from Slicer's toolbar is the user's choice. One that comes with a scene is not."""
        if self._note(node.GetViewArrangement()):
            if not slicer.mrmlScene.IsBatchProcessing():
                settings.write("Layout", "users")
            layouts.keep_ours_unsaved()
            self._events.add(Changed.DISPLAY)
            self._scene.synchronise_soon()

    def _follow(self) -> None:
        if self._is_entered and not slicer.mrmlScene.IsBatchProcessing():
            self._arrange()

    def _arrange(self) -> None:
        is_ours = self._is_entered and self.is_wanted
        opened = self._scene.current
        in_3d = self._is_entered and self._in_3d.is_asked_for(opened)
        if is_ours:
            layouts.show(layouts.OURS_WITH_3D if in_3d else layouts.OURS)
        elif layouts.is_ours():
            layouts.show(self._users)
        self._pair_views(is_ours)
        if self._is_entered:
            self._outlines.show()
        else:
            self._outlines.hide()
        if opened and in_3d:
            self._in_3d.show(opened)
        else:
            self._in_3d.hide()
        self._start_in_lung_window(opened.ct_node if is_ours and opened else None)

    def _segmentations(self) -> list[Node]:
        opened = self._scene.current
        return list(filter(None, [opened.segmentation_node, opened.reference.node])) if opened else []

    def _start_in_lung_window(self, ct_node: Node) -> None:
        """Does so only as a CT comes up, so that Slicer's automatic window can still be chosen."""
        before, self._ct_node = self._ct_node, ct_node
        if ct_node is not before and is_usable(ct_node) and views.users_window(ct_node) is None:
            views.set_window(ct_node, LUNG_WINDOW)

    def _pair_views(self, is_ours: bool) -> None:
        named = {view.name: view for view in SliceView.all()} if is_ours else {}
        axial = (named[layouts.AXIAL], named[layouts.SECOND_AXIAL]) if layouts.SECOND_AXIAL in named else None
        if axial != (self._pair.views if self._pair else None):
            if self._pair:
                self._pair.close()
            self._pair = AxialPair(*axial) if axial else None
            self._events.add(Changed.SCENE)
