"""The `lungcancerseg` command. A command's module has `add_arguments` and `run`, and loads only when it is called."""

import argparse
import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from LungCancerSegLib import __version__
from LungCancerSegLib.atomic import remove_leftovers
from LungCancerSegLib.cli.options import command_line_message
from LungCancerSegLib.errors import OUT_OF_MEMORY, InputError

_LIBRARY, _TRAINING, _STUDY = "LungCancerSegLib.cli", "lungcancerseg_training.cli", "lungcancerseg_study.cli"
_PIPE_CLOSED = 141
_EXTRAS = {_TRAINING: "train", _STUDY: "study"}
_COMMANDS = {
    "segment": (_LIBRARY, "find and outline tumour candidates on one CT"),
    "refine": (_LIBRARY, "correct a contour with points to include and exclude"),
    "itv": (_LIBRARY, "carry a contour through the phases of a 4D-CT, and join them"),
    "carry": (_LIBRARY, "carry a contour to another CT of the patient, and give the change in size"),
    "measure": (_LIBRARY, "give each contour's volume, and its SUV on a PET"),
    "compare": (_LIBRARY, "score a contour against a reference"),
    "export": (_LIBRARY, "write contours as DICOM RTSTRUCT or SEG"),
    "batch": (_LIBRARY, "segment a cohort"),
    "demo": (_LIBRARY, "segment a generated chest phantom, offline"),
    "sample": (_LIBRARY, "download a public planning CT"),
    "train": (_TRAINING, "train a model"),
    "import-nnunet": (_TRAINING, "convert an nnU-Net v2 results folder"),
    "ensemble": (_TRAINING, "combine models by averaging their probabilities"),
    "evaluate": (_STUDY, "score a cohort against its references"),
    "features": (_STUDY, "extract radiomic features and their agreement"),
    "survival": (_STUDY, "compare five-year survival models"),
    "reproduce": (_STUDY, "repeat a paper, from the public collections to its tables and figures"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    remove_leftovers()
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            print(end="", flush=True)
    except InputError as error:
        return _fail(command_line_message(error))
    except MemoryError:
        return _fail(OUT_OF_MEMORY)
    except BrokenPipeError:
        _drop_output()
        return _PIPE_CLOSED
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            _drop_output()
            return _fail("No space is left on the disk. Free some, or write to another disk.")
        place = f" ({error.filename})" if error.filename else ""
        return _fail(f"{error.strerror or error}{place}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        return 130


def _run(argv: list[str]) -> int:
    parser = _Parser(prog="lungcancerseg", description="Finds and outlines lung tumours on CT. Research use only.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    package = _COMMANDS[argv[0]][0] if argv and argv[0] in _COMMANDS else ""
    try:
        for name, (_, summary) in _COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
            if argv[:1] == [name]:
                module = importlib.import_module(f"{package}.{name.replace('-', '_')}")
                module.add_arguments(command)
                command.set_defaults(run=module.run)
        arguments = parser.parse_args(argv)
        return int(arguments.run(arguments))
    except ModuleNotFoundError as error:
        if package not in _EXTRAS:
            raise
        raise InputError(
            f"'{argv[0]}' needs {error.name}. In the source folder, run: pip install '.[{_EXTRAS[package]}]'"
        ) from error


def _drop_output() -> None:
    """Discards output that cannot be written, or Python would report the error again as it exits."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> int:
    print("lungcancerseg:", " ".join(message.splitlines()), file=sys.stderr)
    return 2
