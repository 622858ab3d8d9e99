"""Loading the networks while the scan is read. Imports little, so that the loading can begin at once."""

import argparse
from concurrent.futures import Future, ThreadPoolExecutor

from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.networks.model import load_model


def start_loading(arguments: argparse.Namespace, *, all_members: bool = True) -> Future[LoadedModel]:
    # The back end is imported on this thread: MONAI imports pydicom too, and two threads doing so can deadlock.
    loaded_model = LoadedModel(load_model(arguments.model), arguments.device)

    def load() -> LoadedModel:
        if all_members:
            loaded_model.load_all()
        return loaded_model

    return ThreadPoolExecutor(1).submit(load)
