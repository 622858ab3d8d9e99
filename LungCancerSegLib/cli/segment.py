"""`lungcancerseg segment`: the candidates on one CT."""

import argparse
from functools import partial
from pathlib import Path

from LungCancerSegLib.cli.options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="a NIfTI, NRRD or MetaImage file, or a DICOM folder")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder for the results")
    parser.add_argument("--series", help="which CT series or phase, where a DICOM folder holds several")
    prompt = parser.add_mutually_exclusive_group()
    prompt.add_argument(
        "--lungs", type=Path, metavar="FILE", help="for LuCa: a lung mask, or an RTSTRUCT or SEG that holds the lungs"
    )
    prompt.add_argument(
        "--at", type=float, nargs=3, metavar=("X", "Y", "Z"), help="outline only the lesion at this point, in LPS mm"
    )
    parser.add_argument(
        "--replace", action="store_true", help="replace another scan's result, or a search or another point's by --at"
    )
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from LungCancerSegLib.cli.loading import start_loading

    loading = start_loading(arguments, all_members=arguments.at is None)

    from LungCancerSegLib.cli.one_case import segment_one
    from LungCancerSegLib.files.ct import read_ct

    read = partial(read_ct, arguments.ct, arguments.series)
    segment_one(read, loading, arguments.output, arguments.at, arguments.lungs, arguments.replace)
    return 0
