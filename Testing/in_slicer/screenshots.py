"""Redraws the pictures in docs/images in the real Slicer, with the real model.

Its first argument is the folder of the patient LUNG1-001, which holds ct/ and rtstruct/. The 4D-CT is generated.
Any further arguments choose among the parts: tutorial, worklist and phases.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import qt
import slicer
from breathing_phantom import breathing_phases
from driving import faults, looks, nodes
from driving.mouse import SAMPLE_CLICKS, ViewMouse
from driving.user import User
from PIL import Image

from in_slicer.application import start

ROOT = Path(__file__).resolve().parents[2]
IMAGES = ROOT / "docs" / "images"
_SCREEN = (1366, 768)


def save(user, name, only_panel=False):
    looks.lay_out()
    application, file = user.application, IMAGES / f"{name}.png"
    application.screenshot(file, application.panel_area.viewport() if only_panel else None)
    picture = Image.open(file).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(file, optimize=True)


def tutorial(application, patient):
    application.reset(_SCREEN)
    nodes.cache_sample(patient, application.cache_folder)
    qt.QSettings().setValue("LungCancerSeg/Reviewer", "Reviewer")
    user = User.at_panel(application)
    user.click("sample")
    save(user, "start", only_panel=True)
    user.click("run")
    save(user, "candidates", only_panel=True)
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
    user.turn_to("review")
    user.click_row("GTVp")
    save(user, "panel")


def worklist(application, patient):
    application.reset(_SCREEN)
    with tempfile.TemporaryDirectory() as folder:
        cohort, batch = Path(folder, "patients"), Path(folder, "batch")
        shutil.copytree(patient, cohort / "LUNG1-001")
        command = [os.environ["LUNGCANCERSEG_PYTHON"], "-m", "LungCancerSegLib.cli", "batch", cohort, "-o", batch]
        subprocess.run(command, env=slicer.util.startupEnvironment(), cwd=ROOT, check=True)
        user = User.at_panel(application)
        user.click("openBatch", batch)
        save(user, "worklist", only_panel=True)
        for _ in user.logic.candidates:
            user.click("accept")
        user.click("export")
        save(user, "check", only_panel=True)
        application.reset()


def phases(application, _patient):
    application.reset(_SCREEN)
    volumes = [nodes.add_volume(ct, name) for name, ct in breathing_phases()]
    user = User.at_panel(application)
    user.logic.choose_ct(volumes[0])
    for button in ("run", "accept", "carry"):
        user.click(button)
    user.click_in_table("phases", 0, column=4)
    save(user, "phases")


def main(patient, *names):
    application = start()
    sys.excepthook = sys.__excepthook__
    for part in (tutorial, worklist, phases):
        if not names or part.__name__ in names:
            part(application, Path(patient))
    application.reset()
    assert not faults.take()


if __name__ == "__main__":
    main(*sys.argv[1:])
