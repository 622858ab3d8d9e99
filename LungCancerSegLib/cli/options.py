"""The options, checks and progress bar that several commands share."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL, DEVICES, shipped_models

MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
NAMES: dict[str, Any] = {"action": "append", "default": [], "metavar": "NAME"}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(shipped_models())
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="NAME|DIR", help=f"{names}, or a model folder")
    parser.add_argument("--device", default="auto", choices=DEVICES, help="auto takes a GPU that works, else the CPU")


def add_lungs_option(parser: argparse.ArgumentParser, default: str) -> None:
    text = f"for LuCa: take each case's own lung contours, or compute a mask (default: {default})"
    parser.add_argument("--lungs", choices=("given", "computed"), help=text)


def add_scheduler_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the cases on this Dask cluster")


def command_line_message(error: InputError) -> str:
    """An error's message, naming the option that gives any setting that it asks for."""
    return error.worded(f"with --{error.setting}") if isinstance(error, SettingNeeded) else str(error)


def check_output_folder(folder: Path) -> None:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, and -o names a folder. Choose another.")


def check_segment_has_start(arguments: argparse.Namespace) -> None:
    if arguments.segment and not arguments.start:
        raise InputError("--segment chooses among the segments of a file. Add --start MASK.")


def check_series_has_ct(arguments: argparse.Namespace) -> None:
    if arguments.series and not arguments.ct:
        raise InputError("--series chooses among the series under --ct. Give --ct too.")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A progress bar, on terminals only. It is wiped when done, so that an error is the one line left."""
    from tqdm import tqdm

    with tqdm(total=1, bar_format="{desc:<20}{percentage:3.0f}%|{bar:30}|", leave=False, disable=None) as bar:

        def show(stage: str, done: float) -> None:
            bar.n = done
            bar.set_description_str(stage)

        yield show
