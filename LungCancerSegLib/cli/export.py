"""`lungcancerseg export`: contours as an RTSTRUCT or a SEG on the original CT."""

import argparse
import sys
from pathlib import Path
from typing import get_args

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.files.dicom.write_rtstruct import Holes
from LungCancerSegLib.files.export import Format, export_on_series, original_series, segments_drawn_on
from LungCancerSegLib.files.segmentations import select_segments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "segmentation", type=Path, metavar="SEGMENTATION", help="a .seg.nrrd, label volume, RTSTRUCT or SEG"
    )
    parser.add_argument("--ct", type=Path, required=True, metavar="DICOM_DIR", help="the CT that was contoured")
    parser.add_argument(
        "--format", choices=get_args(Format), default="rtstruct", type=str.lower, help="default: rtstruct"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the DICOM file to write")
    parser.add_argument(
        "--segment", action="extend", nargs="+", default=[], metavar="NAME", help="by exact name (default: all)"
    )
    parser.add_argument("--series", help="which CT series, if the folder holds several")
    parser.add_argument(
        "--holes",
        choices=get_args(Holes),
        default="keyhole",
        help="how an RTSTRUCT draws a hole: joined to the outline around it (default), or as a contour of its own",
    )


def run(arguments: argparse.Namespace) -> int:
    series = original_series(arguments.ct, arguments.series)
    warnings: list[Caution] = []
    segments = select_segments(segments_drawn_on(series, arguments.segmentation, warnings.append), arguments.segment)
    export = export_on_series(segments, series, arguments.output, arguments.format, arguments.holes)
    for warning in (*warnings, *export.warnings):
        print("Warning:", warning, file=sys.stderr)
    unreviewed = any(segment.provenance == "unreviewed" for segment in segments)
    print(f"Wrote {', '.join(export.names)} to {arguments.output}{', marked as unreviewed' if unreviewed else ''}.")
    return 0
