"""Redraws the pictures in docs/images from the real patient LUNG1-001, with the real model.

PYTHONPATH=Testing python -m standin.screenshots FOLDER   # FOLDER holds ct/ and rtstruct/
"""

import sys
from pathlib import Path

from PIL import Image, ImageQt
from PySide6 import QtCore

from standin import faults, nodes
from standin.application import PANEL_PIXELS, start
from standin.user import User

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"
_FIELD_OF_VIEW_MM = 300


def save(user, name, last_widget=None):
    """The whole window, or the panel down to a widget."""
    application = user.application
    for view in application.slices.values():
        view.node.SetFieldOfView(_FIELD_OF_VIEW_MM, _FIELD_OF_VIEW_MM, view.node.GetFieldOfView()[2])
    picture = ImageQt.fromqpixmap(application.screenshot()).convert("RGB")
    if last_widget:
        widget = user.widget(last_widget)
        bottom = widget.mapTo(application.window, QtCore.QPoint(0, widget.height())).y()
        picture = picture.crop((0, 0, PANEL_PIXELS, bottom + 4))
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(IMAGES / f"{name}.png", optimize=True)


def main(patient):
    application = start()
    sys.excepthook = sys.__excepthook__
    nodes.cache_sample(patient, application.folder / "cache")
    QtCore.QSettings().setValue("LungCancerSeg/Reviewer", "Reviewer")
    application.open_module()
    user = User(application)
    user.click("sample")
    save(user, "start", "mediastinum")
    user.click("run")
    save(user, "candidates", "export")
    user.click("accept")
    for _ in user.case.listing.in_state("pending"):
        user.click("reject")
    user.click("show3d")
    user.choose("reference", "LUNG1-001 clinical")
    save(user, "panel")
    application.reset()
    sys.exit("\n".join(faults.take()) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
