"""The CTK and MRML widgets that the panel uses."""

from typing import ClassVar

from PySide6 import QtCore, QtWidgets


def stored_property(kind, name, default):
    return QtCore.Property(
        kind, lambda self: vars(self).get(f"_{name}", default), lambda self, value: setattr(self, f"_{name}", value)
    )


class ctkCollapsibleButton(QtWidgets.QWidget):
    """A header that folds away the widgets of its layout."""

    _HEADER_PIXELS = 24

    def __init__(self):
        super().__init__()
        self._title, self._collapsed = "", False
        self._header = QtWidgets.QPushButton(self)
        self._header.setStyleSheet("text-align: left; padding-left: 6px")
        self._header.clicked.connect(lambda: self._fold(not self._collapsed))
        self.setContentsMargins(0, self._HEADER_PIXELS, 0, 0)

    def _fold(self, collapsed):
        self._collapsed = collapsed
        self._header.setText(f"{'▸' if collapsed else '▾'}  {self._title}")
        for child in self.children():
            if child.isWidgetType() and child is not self._header:
                child.setVisible(not collapsed)

    def _set_title(self, title):
        self._title = title
        self._fold(self._collapsed)

    def resizeEvent(self, _event):
        self._header.setGeometry(0, 0, self.width(), self._HEADER_PIXELS)

    text = QtCore.Property(str, lambda self: self._title, _set_title)
    collapsed = QtCore.Property(bool, lambda self: self._collapsed, _fold)


class ctkComboBox(QtWidgets.QComboBox):
    NeverScroll, AlwaysScroll = 0, 1
    scrollWheelEffect = stored_property(int, "scrollWheelEffect", AlwaysScroll)

    def wheelEvent(self, event):
        if self.scrollWheelEffect == self.NeverScroll:
            event.ignore()
        else:
            super().wheelEvent(event)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it is no QComboBox, and it announces a new node from inside the scene's own event."""

    _SIGNATURES: ClassVar = {"currentNodeChanged(vtkMRMLNode*)": "_changed(PyObject)"}
    _changed = QtCore.Signal(object)

    nodeTypes = stored_property("QStringList", "nodeTypes", [])
    showChildNodeTypes = stored_property(bool, "showChildNodeTypes", True)
    addEnabled = stored_property(bool, "addEnabled", True)
    removeEnabled = stored_property(bool, "removeEnabled", True)

    def __init__(self):
        super().__init__()
        self._scene = self._announced = None
        self._box = QtWidgets.QComboBox()
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._box.currentIndexChanged.connect(self._announce)
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        tags = [scene.AddObserver(event, self._list_nodes) for event in events]
        self.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in tags])
        self.setEnabled(True)
        self._list_nodes()

    def currentNode(self):
        node_id = self._box.currentData()
        return self._scene.GetNodeByID(node_id) if node_id else None

    def setCurrentNode(self, node):
        self._box.setCurrentIndex(self._box.findData(node.GetID()) if node else -1)

    def _list_nodes(self, *_event):
        if self._scene.IsBatchProcessing():
            return
        chosen = self._box.currentData()
        with QtCore.QSignalBlocker(self._box):
            self._box.clear()
            for node in filter(self._accepts, self._scene.GetNodes()):
                self._box.addItem(node.GetName(), node.GetID())
            self._box.setCurrentIndex(max(0, self._box.findData(chosen)))
        self._announce()

    def _accepts(self, node):
        kinds = self.nodeTypes
        matches = any(map(node.IsA, kinds)) if self.showChildNodeTypes else node.GetClassName() in kinds
        return matches and not node.GetHideFromEditors()

    def _announce(self):
        if self.currentNode() is not self._announced:
            self._announced = self.currentNode()
            self._changed.emit(self._announced)
