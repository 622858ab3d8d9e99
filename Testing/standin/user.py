"""A person at the panel, with a mouse and a keyboard."""

import slicer
from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtTest import QTest

from standin.widgets import QFileDialog

_LEFT = QtCore.Qt.MouseButton.LeftButton
_KEY = QtCore.Qt.Key
_PLAIN, _CONTROL = QtCore.Qt.KeyboardModifier.NoModifier, QtCore.Qt.KeyboardModifier.ControlModifier


class User:
    """Widgets go by their object names. Each action waits for its outcome, unless `waits` is off."""

    def __init__(self, application):
        self.application = application
        self.waits = True

    @property
    def logic(self):
        return self.application.widget.panel.sections.logic

    @property
    def case(self):
        return self.logic.session.case

    def widget(self, name):
        found = self.application.host.findChild(QtWidgets.QWidget, name)
        assert found is not None, f"There is no widget {name}"
        return found

    def can_use(self, name):
        return self.widget(name).isVisible() and self.widget(name).isEnabled()

    def text(self, name):
        """Empty if it is not shown."""
        return self.widget(name).text() if self.widget(name).isVisible() else ""

    def rows(self, name="candidates"):
        table = self.widget(name)
        columns = [column for column in range(table.columnCount()) if not table.isColumnHidden(column)]
        count = table.rowCount() if table.isVisible() else 0
        return [[table.item(row, column).text().strip() for column in columns] for row in range(count)]

    def states(self):
        return {row[0]: row[1] for row in self.rows()}

    def selected(self):
        return [self.rows()[index.row()][0] for index in self.widget("candidates").selectionModel().selectedRows()]

    def wait(self):
        self.application.qt.processEvents()
        if self.application.widget.panel.sections:
            self.logic.wait(120)
        self.application.qt.processEvents()

    def wait_until(self, condition):
        deadline = QtCore.QDeadlineTimer(60_000)
        while not condition():
            assert not deadline.hasExpired(), "Waited in vain"
            QTest.qWait(10)

    def click(self, name, *folders):
        """`folders` answer the dialogs that follow."""
        QFileDialog.answers[:] = folders
        widget = self._usable(name)
        self._click(widget, QtCore.QPoint(min(8, widget.width() // 2), widget.height() // 2))
        assert not QFileDialog.answers, "A folder was not asked for"

    def unfold(self, name):
        self._click(self.widget(name).findChild(QtWidgets.QWidget, "header"), QtCore.QPoint(8, 8))

    def click_row(self, label, add=False):
        table = self._usable("candidates")
        item = table.item([row[0] for row in self.rows()].index(label), 0)
        table.scrollToItem(item)
        self._click(table.viewport(), table.visualItemRect(item).center(), _CONTROL if add else _PLAIN)

    def click_heading(self, column):
        header = self._usable("candidates").horizontalHeader()
        x = header.sectionViewportPosition(column) + header.sectionSize(column) // 2
        self._click(header.viewport(), QtCore.QPoint(x, header.height() // 2))

    def tick_reference(self, label):
        table = self._usable("referenceSegments")
        item = table.item(self.rows("referenceSegments").index([label]), 0)
        table.scrollToItem(item)
        area = table.visualItemRect(item)
        self._click(table.viewport(), QtCore.QPoint(area.left() + 10, area.center().y()))

    def look_at(self, world_ras):
        self.application.slices["Red"].node.JumpSliceByOffsetting(*world_ras)
        self.application.slices["Red"].draw()

    def click_in_slice(self, world_ras, look=True):
        if look:
            self.look_at(world_ras)
        view = self.application.slices["Red"]
        self._click(view, QtCore.QPoint(*view.pixel_at(world_ras)))

    def choose(self, name, text):
        widget = self._usable(name)
        box = widget.findChild(QtWidgets.QComboBox) or widget
        index = box.findText(text)
        assert index >= 0, f"{name} does not offer {text}"
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(index, 0))
        QTest.keyClick(box.view(), _KEY.Key_Return)
        self._done()

    def type(self, name, text, enter=True):
        field = self._usable(name)
        self._focus(field)
        field.selectAll()
        QTest.keyClicks(field, text)
        if enter:
            QTest.keyClick(field, _KEY.Key_Return)
        self._done()

    def slide(self, pages):
        """Each page is ten percent; more is tighter."""
        for _ in range(abs(pages)):
            QTest.keyClick(self._usable("threshold"), _KEY.Key_PageUp if pages > 0 else _KEY.Key_PageDown)
        self._done()

    def scroll_down_over(self, name):
        at, notch, phase = QtCore.QPointF(8, 8), QtCore.QPoint(0, -120), QtCore.Qt.ScrollPhase.NoScrollPhase
        event = QtGui.QWheelEvent(at, at, QtCore.QPoint(), notch, QtCore.Qt.MouseButton.NoButton, _PLAIN, phase, False)
        self.application.qt.sendEvent(self._usable(name), event)
        self._done()

    def press(self, key):
        self._focus(self.application.slices["Red"])
        QTest.keyClick(self.application.window.windowHandle(), key.lower())
        self._done()

    def paint(self, mask, erase=False):
        """In Segment Editor, on the segment that is open there."""
        from LungCancerSegLib.slicer_ui.geometry import labelmap_of

        assert self.application.selected_module == "SegmentEditor"
        self.application.editor._stroke(labelmap_of(mask, self.case.review.ct.grid), erase)
        self._done()

    def return_to_panel(self):
        self.application.select_module("LungCancerSeg")
        self._done()

    def save_and_reopen(self, bundle):
        """In a Slicer that has been started anew."""
        assert slicer.mrmlScene.WriteToMRB(str(bundle))
        self.application.close_module()
        slicer.mrmlScene.Clear(0)
        assert slicer.mrmlScene.ReadFromMRB(str(bundle), True)
        self.application.open_module()
        self.wait()

    def _usable(self, name):
        assert self.can_use(name), f"{name} is hidden or disabled"
        return self.widget(name)

    def _focus(self, widget):
        self.application.window.activateWindow()
        self.application.qt.processEvents()
        widget.setFocus()

    def _click(self, widget, point, modifier=_PLAIN):
        QTest.mouseClick(widget, _LEFT, modifier, point)
        self._done()

    def _done(self):
        if self.waits:
            self.wait()
