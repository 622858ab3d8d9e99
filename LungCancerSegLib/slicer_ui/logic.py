"""The module without its widgets. The panel and the self-test both drive this."""

import time
from collections.abc import Callable

import slicer

from LungCancerSegLib.slicer_ui import settings
from LungCancerSegLib.slicer_ui.deciding import Decider
from LungCancerSegLib.slicer_ui.finding import Finder
from LungCancerSegLib.slicer_ui.session import Session
from LungCancerSegLib.slicer_ui.transfers import Transfers
from LungCancerSegLib.slicer_ui.work import Work


class Logic:
    """Keep one at a time, since two would both answer the scene. `choice` gives the model and the device."""

    def __init__(self) -> None:
        self.choice: Callable[[], tuple[str, str]] = lambda: (settings.model(), settings.device())
        self.session = Session()
        self.work = Work(self.session)
        self.finder = Finder(self.session, self.work, lambda: self.choice())
        self.decider = Decider(self.session)
        self.transfers = Transfers(self.session, self.work)

    def wait(self, timeout_s: float = 600) -> None:
        """For scripts and tests: runs the event loop until nothing is left to do."""
        deadline = time.monotonic() + timeout_s
        while self.work.client.is_busy or not self.session.is_settled:
            if time.monotonic() > deadline:
                raise TimeoutError(f"LungCancerSeg was still busy after {timeout_s} s")
            slicer.app.processEvents()
            time.sleep(0.005)

    def close(self) -> None:
        self.finder.picker.stop()
        self.session.close()
        self.work.stop()
