"""Loading the networks while the scan is read. Imports little, so that the loading can begin at once."""

import argparse
from concurrent.futures import Future, ThreadPoolExecutor

from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.networks.runner import Runner


def start_loading(arguments: argparse.Namespace, *, all_members: bool = True) -> Future[Runner]:
    # The back end is imported on this thread: MONAI imports pydicom too, and two threads doing so can deadlock.
    runner = Runner(load_model(arguments.model), arguments.device)

    def load() -> Runner:
        if all_members:
            runner.load_all()
        return runner

    return ThreadPoolExecutor(1).submit(load)
