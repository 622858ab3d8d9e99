"""The CTK widget that the panel uses."""

from PySide6 import QtCore, QtWidgets


def stored_property(kind, name, default):
    return QtCore.Property(
        kind, lambda self: vars(self).get(f"_{name}", default), lambda self, value: setattr(self, f"_{name}", value)
    )


class ctkComboBox(QtWidgets.QComboBox):
    NeverScroll, AlwaysScroll = 0, 1
    scrollWheelEffect = stored_property(int, "scrollWheelEffect", AlwaysScroll)
    elideMode = stored_property("QVariant", "elideMode", None)

    def wheelEvent(self, event):
        if self.scrollWheelEffect == self.NeverScroll:
            event.ignore()
        else:
            super().wheelEvent(event)
