"""Redraws the pictures of docs/worklist.md in the real Slicer.

Its one argument is what `lungcancerseg batch` wrote for the patient LUNG1-001, with no review in it.
"""

import shutil
import sys
import time
from pathlib import Path

from driving import faults
from driving.user import User

from in_slicer.application import start
from in_slicer.screenshots import save


def main(batch):
    assert not list(batch.glob("*/reviews")), "This batch holds reviews"
    application = start()
    sys.excepthook = sys.__excepthook__
    application.reset((1440, 1080))
    user = User.at_panel(application)
    user.click("openBatch", batch)
    save(user, "worklist", "rating")
    for _ in user.logic.candidates:
        user.click("accept")
    user.click("export")
    settled_at = time.monotonic() + 0.5
    user.wait_until(lambda: time.monotonic() > settled_at)
    save(user, "check", "acknowledge")
    application.reset()
    shutil.rmtree(next(batch.glob("*/reviews")))
    assert not faults.take()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
