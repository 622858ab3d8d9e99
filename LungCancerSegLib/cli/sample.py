"""`lungcancerseg sample`: a public planning CT to try."""

import argparse
from pathlib import Path

from tqdm import tqdm

from LungCancerSegLib.files.sample import CREDIT, fetch_sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="where to put LUNG1-001/ (72 MB; default: here)",
    )


def run(arguments: argparse.Namespace) -> int:
    with tqdm(total=1.0, bar_format="{desc} {percentage:3.0f}%|{bar}|", leave=False, disable=None) as bar:

        def show(stage: str, share: float) -> None:
            bar.n = share
            bar.set_description_str(stage)

        ct_folder = fetch_sample(arguments.output, show)
    print(CREDIT)
    print(f'Next: lungcancerseg segment "{ct_folder}" -o result')
    return 0
