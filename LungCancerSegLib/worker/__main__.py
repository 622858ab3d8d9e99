"""Starts the worker. It is run by its path, since a child of Slicer does not inherit the module search path."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    # Through this, SimpleITK would load plug-ins that were built for Slicer's own ITK, which can crash it.
    os.environ.pop("ITK_AUTOLOAD_PATH", None)

    from LungCancerSegLib.worker.server import Server
    from LungCancerSegLib.worker.tasks import Worker

    Server(Path(sys.argv[1])).serve(Worker())
