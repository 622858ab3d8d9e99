"""`lungcancerseg sample`: a public planning CT to try."""

import argparse
from pathlib import Path

from LungCancerSegLib.cli.options import progress_bar
from LungCancerSegLib.files.sample import CREDIT, fetch_sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "where to put LUNG1-001/ (72 MB; default: here)"
    parser.add_argument("-o", "--output", type=Path, default=Path(), metavar="FOLDER", help=text)


def run(arguments: argparse.Namespace) -> int:
    with progress_bar() as progress:
        ct_folder = fetch_sample(arguments.output, progress)
    print(CREDIT)
    print(f'Next: lungcancerseg segment "{ct_folder}" -o result')
    return 0
