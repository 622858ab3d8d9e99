"""The two axial views of our layout, which show the same slice of the same CT in two windows."""

from functools import partial

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW, MEDIASTINAL_WINDOW
from LungCancerSegLib.slicer_ui.mrml import layouts, views
from LungCancerSegLib.slicer_ui.mrml.captions import Caption
from LungCancerSegLib.slicer_ui.mrml.scene import Node, single_shot_timer
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView
from LungCancerSegLib.slicer_ui.state.scene_watcher import is_usable

_BEFORE_CAPTIONS = 1.0
_SAME_MM = 1e-6


class AxialPair:
    """Keeps the second view with the first until it is closed.

    Both show the CT's own node, so all of Slicer's tools work in either. Each view draws with a private copy of the
    volume's display node, and only the second view's copy gets the other window, just before each drawing.
    """

    def __init__(self, first: SliceView, second: SliceView) -> None:
        self.views = first, second
        self._is_following = False
        self._layers = [views.composite_of(name) for name in (first.name, second.name, layouts.CORONAL)]
        self._observers = slicer.util.VTKObservationMixin()
        for view in self.views:
            self._observers.addObserver(view.node, "ModifiedEvent", self._follow)
        for composite in self._layers:
            self._observers.addObserver(composite, "ModifiedEvent", self._follow)
        self._observers.addObserver(slicer.mrmlScene, slicer.vtkMRMLScene.EndBatchProcessEvent, self._follow)
        self._observers.addObserver(second.renderer, "StartEvent", self._set_second_window, priority=_BEFORE_CAPTIONS)
        self._captions = [Caption(view, partial(_window_text, view)) for view in self.views]
        # A new view's slider puts it back to 0 mm on the next turn of the event loop. Until then it must not lead.
        self._settling = single_shot_timer(lambda: None)
        self._settling.start(0)
        self._pointed_at = first
        self._putting_back = single_shot_timer(lambda: self._follow(self._pointed_at.node))
        self._follow(None)

    def close(self) -> None:
        self._observers.removeObservers()
        self._putting_back.stop()
        for caption in self._captions:
            caption.remove()
        second = self._layers[1]
        with slicer.util.NodeModify(second):
            second.SetBackgroundVolumeID(None)
            second.SetForegroundVolumeID(None)
            second.SetLabelVolumeID(None)

    def _follow(self, changed: Node, _event: str = "") -> None:
        if self._is_following or slicer.mrmlScene.IsBatchProcessing():
            return
        first, second = self.views
        self._is_following = True
        try:
            if changed is first.node or changed is second.node:
                moved, other = self.views if changed is first.node else self.views[::-1]
                if other.interactor.GetShiftKey() and other.cursor_pixel:
                    # Slicer is centring the other views on the mouse. The one under it must not run away, and the one
                    # that moved cannot be put back from within its own event.
                    self._pointed_at = other
                    self._putting_back.start(0)
                    return
                is_held = moved is second and self._settling.isActive()
                _copy_place(*((other.node, moved.node) if is_held else (moved.node, other.node)))
            elif changed is self._layers[1]:
                self._layers[0].SetBackgroundVolumeID(changed.GetBackgroundVolumeID())
            else:
                self._copy_layers()
                _copy_place(first.node, second.node)
        finally:
            self._is_following = False

    def _copy_layers(self) -> None:
        """Gives the second view the first one's volumes, and a PET that the coronal view has over the same CT."""
        first, second, coronal = self._layers
        is_same_ct = coronal.GetBackgroundVolumeID() == first.GetBackgroundVolumeID()
        fused = coronal if is_same_ct and not first.GetForegroundVolumeID() else first
        with slicer.util.NodeModify(second):
            second.SetBackgroundVolumeID(first.GetBackgroundVolumeID())
            second.SetLabelVolumeID(first.GetLabelVolumeID())
            second.SetForegroundVolumeID(fused.GetForegroundVolumeID())
            second.SetForegroundOpacity(fused.GetForegroundOpacity())

    def _set_second_window(self, *_event: object) -> None:
        layer = self.views[1].background
        volume, drawn_with = layer.GetVolumeNode(), layer.GetVolumeDisplayNode()
        if drawn_with and is_usable(volume) and volume.GetDisplayNode():
            is_swapped = views.window_of(volume.GetDisplayNode()) == MEDIASTINAL_WINDOW
            drawn_with.SetWindowLevel(*(LUNG_WINDOW if is_swapped else MEDIASTINAL_WINDOW))


def _copy_place(source: Node, target: Node) -> None:
    """Copies the slice, the pan and the zoom. Slicer keeps a view's height in mm when it resizes it, so that counts."""
    height_mm, (width, height, depth) = source.GetFieldOfView()[1], target.GetFieldOfView()
    is_same_plane = slicer.vtkAddonMathUtilities.MatrixAreEqual(
        source.GetSliceToRAS(), target.GetSliceToRAS(), _SAME_MM
    )
    if is_same_plane and height == height_mm and source.GetXYZOrigin() == target.GetXYZOrigin():
        return
    with slicer.util.NodeModify(target):
        target.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
        target.SetXYZOrigin(*source.GetXYZOrigin())
        target.SetFieldOfView(width * height_mm / height, height_mm, depth)
        target.UpdateMatrices()


def _window_text(view: SliceView) -> str:
    layer = view.background
    if not (is_usable(layer.GetVolumeNode()) and layer.GetVolumeDisplayNode()):
        return ""
    width, level = window = views.window_of(layer.GetVolumeDisplayNode())
    name = {LUNG_WINDOW: _("Lung"), MEDIASTINAL_WINDOW: _("Mediastinum")}.get(window, "")
    return _("{name}   W {width:.0f}  L {level:.0f}").format(name=name, width=width, level=level).strip()
