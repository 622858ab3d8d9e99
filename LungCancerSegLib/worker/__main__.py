"""Starts the worker. It is run by its path, since a child of Slicer does not inherit the module search path."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

    from LungCancerSegLib.worker.server import Server
    from LungCancerSegLib.worker.tasks import Tasks

    Server(Path(sys.argv[1])).serve(Tasks())
