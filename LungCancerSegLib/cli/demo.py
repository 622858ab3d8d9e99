"""`lungcancerseg demo`: `segment` on a generated chest."""

import argparse
from pathlib import Path

from LungCancerSegLib.cli.options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("demo-output"), metavar="OUT", help="default: %(default)s"
    )
    parser.add_argument("--replace", action="store_true", help="replace another scan's result in OUT")
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from LungCancerSegLib.analysis.metrics import compare
    from LungCancerSegLib.cli.loading import start_loading
    from LungCancerSegLib.cli.one_case import segment_one
    from LungCancerSegLib.files.ct import Scan
    from LungCancerSegLib.imaging.phantom import chest_phantom
    from LungCancerSegLib.imaging.resample import union

    loading = start_loading(arguments)
    ct, tumour = chest_phantom()
    result = segment_one(lambda: Scan(ct), loading, arguments.output, may_replace=arguments.replace)
    metrics = compare(union([candidate.mask for candidate in result.candidates], ct.grid), tumour)
    print(f"The phantom's tumour measures {metrics.reference_volume_cm3:.2f} cm³. Dice: {metrics.dice:.3f}.")
    return 0
