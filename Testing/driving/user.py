"""A person at the panel, with a mouse and a keyboard. Widgets are used as PythonQt gives them."""

import time
from contextlib import contextmanager, suppress

import qt
import slicer

from driving import dialogs
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.mrml.repeats import SECOND_LOOK_S
from LungCancerSegLib.slicer_ui.state.events import ANYTHING

_PATIENCE_S = 120


class User:
    """Widgets go by their object names. Each action waits for its outcome, unless `waits` is off."""

    checks_events = False

    def __init__(self, application):
        self.application = application
        self.waits = True
        self._decided_s = {"A": 0.0, "X": 0.0}

    @classmethod
    def at_panel(cls, application):
        application.open_module()
        user = cls(application)
        user.wait()
        return user

    @property
    def logic(self):
        return self.application.widget.logic

    @property
    def opened(self):
        return self.logic.current

    def widget(self, name):
        found = self.application.widget.panel.widget.findChild(qt.QWidget, name)
        assert found is not None, f"There is no widget {name}"
        return found

    def can_use(self, name):
        return self.widget(name).visible and self.widget(name).enabled

    def text(self, name):
        """Empty if it is not shown."""
        return self.widget(name).text if self.widget(name).visible else ""

    def pixels_below(self, name):
        """How much of the panel's visible height is left under the widget. Negative if it must be scrolled to."""
        viewport, widget = self.application.panel_area.viewport(), self.widget(name)
        return viewport.height - widget.mapTo(viewport, qt.QPoint(0, widget.height)).y()

    def rows(self, name="candidates"):
        table = self.widget(name)
        columns = [column for column in range(table.columnCount) if not table.isColumnHidden(column)]
        count = table.rowCount if table.visible else 0
        return [[table.item(row, column).text().strip() for column in columns] for row in range(count)]

    def states(self):
        return {row[0]: row[1] for row in self.rows()}

    def selected(self):
        table = self.widget("candidates")
        return [cells[0] for row, cells in enumerate(self.rows()) if table.item(row, 0).isSelected()]

    def wait(self):
        slicer.app.processEvents()
        if self.logic:
            with suppress(InputError):  # the panel shows it
                self.logic.wait(_PATIENCE_S)
        slicer.app.processEvents()
        if self.logic and self.checks_events and self.logic.is_idle:
            self._check_that_no_event_was_missed()

    def wait_until(self, condition):
        deadline = time.monotonic() + _PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "Waited in vain"
            slicer.app.processEvents()
            time.sleep(0.01)

    def click(self, name, *answers):
        """`answers` are for the dialogs that follow."""
        dialogs.answers[:] = answers
        widget = self._usable(name)
        self._click(widget, min(8, widget.width // 2), widget.height // 2)
        assert not (self.waits and dialogs.answers), "A dialog did not come"

    @contextmanager
    def hurried(self):
        """Nothing is waited for until the end."""
        waited, self.waits = self.waits, False
        try:
            yield
        finally:
            self.waits = waited
        self._done()

    def pause(self):
        """For so long that the next click is no part of a double click."""
        time.sleep(slicer.app.doubleClickInterval / 1000)

    def double_click(self, name, clicks=2, cell=None):
        """As Qt delivers it. All that the first click has begun is done before the second, as on a fast computer."""
        is_in_editor = self.application.selected_module == "SegmentEditor"
        widget = self.application.editor.findChild(qt.QWidget, name) if is_in_editor else self._usable(name)
        at = widget.visualItemRect(widget.item(*cell)).center() if cell else qt.QPoint(8, widget.height // 2)
        at, receiver = qt.QPointF(at), widget.viewport() if cell else widget
        press, left = qt.QEvent.MouseButtonPress, qt.Qt.LeftButton
        for count, down in enumerate((press, qt.QEvent.MouseButtonDblClick, press)[:clicks]):
            for kind, held in ((down, left), (qt.QEvent.MouseButtonRelease, qt.Qt.NoButton)):
                qt.QApplication.sendEvent(receiver, qt.QMouseEvent(kind, at, at, left, held, qt.Qt.NoModifier))
            if count == 0:
                self.wait()
        self._done()

    def hold_key(self, name, key, repeats=2):
        """With the focus on that widget."""
        code = getattr(qt.Qt, f"Key_{key}")
        self.application.focus(self._usable(name))
        for count in range(1 + repeats):
            event = qt.QKeyEvent(qt.QEvent.KeyPress, code, qt.Qt.NoModifier, "", count > 0)
            qt.QApplication.sendEvent(self.widget(name), event)
            self.wait()

    def export(self, *answers):
        """Acknowledges whatever the check finds."""
        dialogs.answers[:] = answers
        for name in ("export", "acknowledge"):
            if name == "export" or self.can_use(name):
                self._click(self._usable(name), 8, self.widget(name).height // 2)
        assert not dialogs.answers, "A dialog did not come"

    def unfold(self, name):
        self.widget(name).collapsed = False
        self._done()

    def click_row(self, label, add=False):
        self.click_in_table("candidates", [row[0] for row in self.rows()].index(label), add)

    def click_in_table(self, name, row, add=False, column=0):
        table = self._usable(name)
        item = table.item(row, column)
        table.scrollToItem(item)
        centre = table.visualItemRect(item).center()
        self._click(table.viewport(), centre.x(), centre.y(), add)

    def click_heading(self, column):
        header = self._usable("candidates").horizontalHeader()
        x = header.sectionViewportPosition(column) + header.sectionSize(column) // 2
        self._click(header.viewport(), x, header.height // 2)

    def tick_reference(self, label):
        table = self._usable("referenceSegments")
        item = table.item(self.rows("referenceSegments").index([label]), 0)
        table.scrollToItem(item)
        area = table.visualItemRect(item)
        self._click(table.viewport(), area.left() + 10, area.center().y())

    def look_at(self, world_ras):
        slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed").JumpSliceByCentering(*world_ras)
        self.application.draw_axial_view()

    def click_in_slice(self, world_ras, look=True):
        if look:
            self.look_at(world_ras)
        self.application.click_in_axial_view(world_ras)
        self._done()

    def choose(self, name, text):
        widget = self._usable(name)
        box = widget.findChild(qt.QComboBox) or widget
        index = box.findText(text)
        assert index >= 0, f"{name} does not offer {text}"
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(index, 0, box.rootModelIndex()))
        self.application.press(box.view(), "Return")
        self._done()

    def type(self, name, text, enter=True):
        field = self._usable(name)
        self.application.focus(field)
        field.selectAll()
        self.application.type(field, text)
        if enter:
            self.application.press(field, "Return")
        self._done()

    def slide(self, pages):
        """Each page is ten percent; more is tighter."""
        for _ in range(abs(pages)):
            self.application.press(self._usable("threshold"), "PageUp" if pages > 0 else "PageDown")
        self._done()

    def scroll_down_over(self, name):
        self.application.scroll_down(self._usable(name))
        self._done()

    def press(self, key):
        """With the focus in a slice view. `key` is Qt's name for it, such as "A" or "Escape"."""
        if key in self._decided_s:  # a person looks at the next contour before deciding on it
            time.sleep(max(0, self._decided_s[key] + SECOND_LOOK_S - time.monotonic()))
        self.application.press_in_axial_view(key)
        if key in self._decided_s:
            self._decided_s[key] = time.monotonic()
        self._done()

    def go_to(self, module):
        self.application.select_module(module)
        self._done()

    def return_to_panel(self):
        self.go_to("LungCancerSeg")

    def paint(self, mask, erase=False):
        """In Segment Editor, on the segment that is open there."""
        from LungCancerSegLib.slicer_ui.mrml.geometry import labelmap_of, volume_of

        assert self.application.selected_module == "SegmentEditor"
        self.application.stroke(labelmap_of(mask, volume_of(self.application.editor.sourceVolumeNode()).grid), erase)
        self._done()

    def in_editor(self, button):
        """Presses Segment Editor's "undo" or "redo", if it is enabled. Returns whether it was."""
        assert self.application.selected_module == "SegmentEditor"
        pressed = self.application.press_editor_button(button)
        self._done()
        return pressed

    def save_and_reopen(self, bundle):
        self.application.save_scene(bundle)
        self.reopen(bundle)

    def reopen(self, bundle):
        """In a Slicer that has been started anew."""
        self.application.close_module()
        slicer.mrmlScene.Clear(0)
        self.application.load_scene(bundle)
        self.application.open_module()
        self.wait()

    def _usable(self, name):
        assert self.can_use(name), f"{name} is hidden or disabled"
        return self.widget(name)

    def _click(self, widget, x, y, with_control=False):
        self.application.click(widget, x, y, with_control)
        self._done()

    def _done(self):
        if self.waits:
            self.wait()

    def _check_that_no_event_was_missed(self):
        """Telling every feature and widget of every change must make no difference."""
        before = self._what_is_shown()
        self.logic.events.send(ANYTHING)
        after = self._what_is_shown()
        assert {name: (before.get(name), now) for name, now in after.items() if now != before.get(name)} == {}

    def _what_is_shown(self):
        shown = {"idle": self.logic.is_idle}
        for widget in self.application.widget.panel.widget.findChildren(qt.QWidget):
            name = widget.objectName
            if name and not name.startswith("qt_"):
                is_table = isinstance(widget, qt.QTableWidget)
                keys = ("enabled", "toolTip", "text", "checked", "currentText", "count", "value")
                shown[name] = widget.visible and [
                    *(value for key in keys if isinstance(value := getattr(widget, key, None), str | int)),
                    self.rows(name) if is_table else None,
                ]
        return shown
