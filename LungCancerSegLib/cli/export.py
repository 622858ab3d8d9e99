"""`lungcancerseg export`: contours as an RTSTRUCT or a SEG on the original CT."""

import argparse
import sys
from pathlib import Path
from typing import get_args

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.cli.options import MANY
from LungCancerSegLib.files.contours.conventions import is_numbered, load_conventions
from LungCancerSegLib.files.contours.dicom_export import Format, check_output, original_series, segments_drawn_on
from LungCancerSegLib.files.contours.read_segments import select_segments
from LungCancerSegLib.files.ct import read_series
from LungCancerSegLib.files.dicom.rtstruct.write_rtstruct import Holes
from LungCancerSegLib.imaging.segment import Role
from LungCancerSegLib.review.export.write_segments import write_segments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("segmentation", type=Path, metavar="SEGMENTATION", help="a .seg.nrrd, label volume, RTSTRUCT or SEG")
    add("--ct", type=Path, required=True, metavar="DICOM_DIR", help="the CT that was contoured")
    add("--format", choices=get_args(Format), default="rtstruct", type=str.lower, help="default: rtstruct")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the DICOM file to write")
    add("--segment", metavar="NAME", help="by exact name (default: all)", **MANY)
    add("--name", help="a name for each contour (default: by its role, as GTVp)", **MANY)
    role = "a role for each contour (default: the one that it has, or primary)"
    add("--role", choices=get_args(Role), type=str.lower, help=role, **MANY)
    add("--series", help="which CT series, if the folder holds several")
    holes = "how an RTSTRUCT draws a hole: joined to the outline around it (default), or as an XOR contour of its own"
    add("--holes", choices=get_args(Holes), default="keyhole", help=holes)
    add("--into", type=Path, metavar="RTSTRUCT", help="write a copy of this structure set, with the contours appended")
    add("--site", type=Path, metavar="TOML", help="the site's own colours and ROI types")
    add("--replace", action="store_true", help="replace FILE if it is an earlier export")
    add("--acknowledge", action="store_true", help="export even though the check finds a contour probably wrong")
    add("--accept-loss", action="store_true", help="export even though parts of a contour lie on missing slices")


def run(arguments: argparse.Namespace) -> int:
    check_output(arguments.output, arguments.replace, source=arguments.segmentation)
    load_conventions(arguments.site)  # so that a mistake in it is reported before the CT is read
    series = original_series(arguments.ct, arguments.series, arguments.segmentation, arguments.into)
    scan, warnings = read_series(series, any_values=True), list[Caution]()
    in_file = segments_drawn_on(scan, arguments.segmentation, warnings.append)
    segments = select_segments(in_file, arguments.segment)
    export = write_segments(
        arguments.output,
        segments,
        scan,
        format=arguments.format,
        names=arguments.name,
        roles=arguments.role,
        into=arguments.into,
        site=arguments.site,
        holes=arguments.holes,
        acknowledge=arguments.acknowledge,
        accept_loss=arguments.accept_loss,
        replace=arguments.replace,
    )
    # The contours have taken on the other warnings of reading them.
    for warning in (*(each for each in warnings if each.kind == "unreadable_contour"), *export.warnings):
        print("Warning:", warning, file=sys.stderr)
    unreviewed = any(segment.provenance in ("unreviewed", "reworked") for segment in segments)
    likeliest = max(in_file, key=lambda segment: segment.confidence or 0)
    if is_numbered(likeliest.name) and all((each.confidence or 1) < (likeliest.confidence or 0) for each in segments):
        print(f"Warning: {likeliest.name} is more likely to be a tumour, and was not exported.", file=sys.stderr)
    old_names = [segment.name for segment in segments if segment.mask.array.any()]
    names = export.names
    if len(old_names) == len(names):
        names = tuple(new if old == new else f"{old} as {new}" for old, new in zip(old_names, names, strict=True))
    written = f"{'a copy of the structure set with ' if arguments.into else ''}{', '.join(names)}"
    print(f"Wrote {written} to {arguments.output}{', marked as unreviewed' if unreviewed else ''}.")
    print(f"It refers to the CT series {series.summary}.")
    return 0
