"""A person at the panel, with a mouse and a keyboard. Widgets are used as PythonQt gives them."""

import re
import time
from contextlib import contextmanager, suppress

import qt
import slicer

from driving import dialogs
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.mrml.repeats import SECOND_LOOK_S
from LungCancerSegLib.slicer_ui.state.events import ANYTHING

_PATIENCE_S = 120
_STEPS = ("review", "motion", "pet", "compare", "check", "options")
_ROW_PARTS = ("rowName", "rowState", "rowVolume", "rowFacts", "rowScores", "rowLink")
_FACTS = ("enabled", "toolTip", "text", "checked", "currentText", "count", "value")
_STATES = {"To review": "pending", "Accepted": "accepted", "Rejected": "rejected"}


def _text(widget):
    return (widget.accessibleName or widget.text) if widget.visible else ""


def _step_of(widget):
    """The step whose page or messages hold the widget, or "contourBar"."""
    while widget is not None:
        name = widget.objectName
        if name == "contourBar" or name in [step + part for step in _STEPS for part in ("Page", "Messages")]:
            return name.removesuffix("Page").removesuffix("Messages")
        widget = widget.parent()
    return ""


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

    @property
    def panel(self):
        return self.application.widget.panel.widget

    def widget(self, name):
        """A widget or a menu's item. If it belongs to another step that applies, that step is turned to."""
        found = self.panel.findChild(qt.QWidget, name) or self.panel.findChild(qt.QAction, name)
        assert found is not None, f"There is no widget {name}"
        step = _step_of(found)
        if step == "contourBar":
            step = "review" if self.step == "options" else ""
        if step and step != self.step and self.panel.findChild(qt.QWidget, f"{step}Tab").visible:
            self.turn_to(step)
        return found

    @property
    def step(self):
        return next(step for step in _STEPS if self.panel.findChild(qt.QWidget, f"{step}Tab").checked)

    def steps(self):
        return [step for step in _STEPS if self.panel.findChild(qt.QWidget, f"{step}Tab").visible]

    def turn_to(self, step):
        self.application.click(self._usable(f"{step}Tab"), 8, 8, False)

    def can_use(self, name):
        widget = self.widget(name)
        opener = widget.parent().parent() if isinstance(widget, qt.QAction) else widget
        return widget.visible and widget.enabled and opener.visible and opener.enabled

    def text(self, name):
        """Empty if it is not shown."""
        return _text(self.widget(name))

    def rows(self, name="candidates"):
        """The texts of each row. A contour's are its name, state, volume, facts, scores and warning."""
        table = self.widget(name)
        if isinstance(table, qt.QTableWidget):
            count = table.rowCount if table.visible else 0
            return [[table.item(row, at).text().strip() for at in range(table.columnCount)] for row in range(count)]
        parts = ("concern",) if name == "concerns" else _ROW_PARTS
        return [[_text(row.findChild(qt.QWidget, part)) for part in parts] for row in self.row_widgets(name)]

    def row_widgets(self, name="candidates"):
        return [row for row in self.widget(name).findChildren(qt.QWidget, "row") if row.visible]

    def states(self):
        return {row[0]: _STATES[row[1]] for row in self.rows()}

    def score(self, row, title):
        """A row's "Dice" or "SUVmax", or None."""
        found = re.search(rf"{title} ([\d.]+)", self.rows()[row][4])
        return found and float(found[1])

    def selected(self):
        return [row.accessibleName for row in self.row_widgets() if row.checked]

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
        if isinstance(widget, qt.QAction):  # an open menu would block the test
            widget.trigger()
            self._done()
        else:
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

    def double_click(self, name, clicks=2, widget=None):
        """As Qt delivers it. All that the first click has begun is done before the second, as on a fast computer."""
        is_in_editor = self.application.selected_module == "SegmentEditor"
        widget = widget or (self.application.editor.findChild(qt.QWidget, name) if is_in_editor else self._usable(name))
        at = qt.QPointF(8, widget.height // 2)
        press, left = qt.QEvent.MouseButtonPress, qt.Qt.LeftButton
        for count, down in enumerate((press, qt.QEvent.MouseButtonDblClick, press)[:clicks]):
            for kind, held in ((down, left), (qt.QEvent.MouseButtonRelease, qt.Qt.NoButton)):
                qt.QApplication.sendEvent(widget, qt.QMouseEvent(kind, at, at, left, held, qt.Qt.NoModifier))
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

    def click_row(self, label, add=False, name="candidates"):
        row = next(row for row in self.row_widgets(name) if row.accessibleName == label)
        self._click(row, 20, 20, add)

    def click_in_row(self, name, index, button):
        self._click(self.row_widgets(name)[index].findChild(qt.QWidget, button), 8, 8)

    def act(self, action, *arguments):
        """Runs an action that has no button."""
        action(*arguments)
        self._done()

    def rename(self, name):
        self.click("rename", name)

    def click_in_table(self, name, row, add=False, column=0):
        table = self._usable(name)
        item = table.item(row, column)
        table.scrollToItem(item)
        centre = table.visualItemRect(item).center()
        self._click(table.viewport(), centre.x(), centre.y(), add)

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
        """Chooses the item with this text. A CT's is followed by its patient."""
        self._done()
        box = self._usable(name)
        offered = [box.itemText(index) for index in range(box.count)]
        index = next((at for at, each in enumerate(offered) if text in (each, each.partition(" · ")[0])), None)
        assert index is not None, f"{name} does not offer {text}, but {offered}"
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
            self.application.press(self._usable("threshold"), "PageDown" if pages > 0 else "PageUp")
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
        assert after == before

    def _what_is_shown(self):
        panel = getattr(self.panel, "_native", self.panel)  # the stand-in's proxies would take most of a test's time
        return {"idle": self.logic.is_idle, **dict(_facts_within(panel, ""))}


def _facts_within(parent, path):
    """What each named widget and action says that is shown, or would be on its own step."""
    for number, child in enumerate(parent.children()):
        if not (child.isWidgetType() or child.inherits("QAction")):
            continue
        name = child.property("objectName")
        if (
            child.isWidgetType()
            and child.isHidden()
            and not (name.endswith(("Page", "Messages")) or child.inherits("QMenu"))
        ):
            continue
        own_path = f"{path}/{number} {name}"
        if name and not name.startswith("qt_"):
            facts = [value for key in _FACTS if isinstance(value := child.property(key), str | int)]
            if child.inherits("QTableWidget"):
                rows, columns = range(child.property("rowCount")), range(child.property("columnCount"))
                facts += [cell and cell.text() for cell in (child.item(r, c) for r in rows for c in columns)]
            yield own_path, facts
        yield from _facts_within(child, own_path)
