"""Redraws the pictures in docs/images in the real Slicer, from the patient LUNG1-001 and with the real model.

Its one argument is the folder that holds ct/ and rtstruct/.
"""

import sys
from pathlib import Path

import qt
from driving import faults, nodes
from driving.mouse import SAMPLE_CLICKS, ViewMouse
from driving.user import User
from PIL import Image

from in_slicer.application import start

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"
_SCREEN = (1440, 960)


def save(user, name, last_widget=None):
    """The whole window, or the panel down to a widget."""
    application, file = user.application, IMAGES / f"{name}.png"
    application.screenshot(file, application.panel_area.viewport() if last_widget else None)
    picture = Image.open(file).convert("RGB")
    if last_widget:
        picture = picture.crop((0, 0, picture.width, picture.height - user.pixels_below(last_widget) + 3))
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(file, optimize=True)


def main(patient):
    application = start()
    sys.excepthook = sys.__excepthook__
    application.reset(_SCREEN)
    nodes.cache_sample(patient, application.cache_folder)
    qt.QSettings().setValue("LungCancerSeg/Reviewer", "Reviewer")
    user = User.at_panel(application)
    user.click("sample")
    save(user, "start", "notice")
    user.click("run")
    save(user, "candidates", "export")
    user.press("C")
    for point, view, button in SAMPLE_CLICKS:
        mouse = ViewMouse(user, view)
        mouse.node.JumpSliceByOffsetting(*mouse.world(point))
        mouse.drag_pixels([mouse.pixel(point)], button)
    save(user, "correcting")
    user.click("accept")
    for _ in user.opened.listing.in_state("pending"):
        user.click("reject")
    user.click("show3d")
    user.choose("reference", "LUNG1-001 clinical")
    save(user, "panel")
    application.reset()
    assert not faults.take()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
