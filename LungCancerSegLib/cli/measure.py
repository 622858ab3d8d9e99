"""`lungcancerseg measure`: each contour's size, and its SUV on a PET."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from LungCancerSegLib.cli.options import check_series_has_ct
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.pet import read_pet
from LungCancerSegLib.pipeline.measuring import MeasuredSegment, measure_contours

_SIZES = {
    "volume_cm3": ("cm³", ".2f"),
    "longest_mm": ("Longest mm", ".1f"),
    "diameter_mm": ("Axial mm", ".1f"),
    "short_axis_mm": ("Short axis mm", ".1f"),
}
_ON_CT = {"solid_mm": ("Solid mm", ".1f"), "side": ("Side", ""), "mean_hu": ("Mean HU", ".0f")}
_ON_PET = {"suv_max": ("SUVmax", ".2f"), "suv_mean": ("SUVmean", ".2f")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "contours", type=Path, metavar="CONTOURS", help="a label volume, .seg.nrrd, RTSTRUCT or DICOM SEG"
    )
    parser.add_argument(
        "--segment", action="append", default=[], metavar="NAME", help="only this one, by exact name; may be repeated"
    )
    parser.add_argument(
        "--ct", type=Path, help="the CT that they were drawn on; adds the solid part, the side and the mean HU"
    )
    parser.add_argument("--series", help="which CT series, if the folder holds several")
    parser.add_argument("--pet", type=Path, help="a PET in the same frame of reference; adds body-weight SUV")
    parser.add_argument("--pet-series", metavar="SERIES", help="which PET series, if the folder holds several")
    parser.add_argument("--pet-is-suv", action="store_true", help="the PET is a volume file that holds body-weight SUV")
    parser.add_argument("--json", action="store_true", help="print JSON; an undefined figure is null")


def run(arguments: argparse.Namespace) -> int:
    check_series_has_ct(arguments)
    if (arguments.pet_series or arguments.pet_is_suv) and not arguments.pet:
        raise InputError("--pet-series and --pet-is-suv describe the PET. Give --pet too.")
    ct = read_ct(arguments.ct, arguments.series, any_values=True) if arguments.ct else None
    pet = read_pet(arguments.pet, arguments.pet_series, is_suv=arguments.pet_is_suv) if arguments.pet else None
    measured = measure_contours(arguments.contours, ct, pet, arguments.segment)
    for warning in measured.warnings:
        print("Warning:", warning, file=sys.stderr)
    if arguments.json:
        left_out = () if pet else (*_ON_PET, "share_in_pet")
        segments = [{k: v for k, v in asdict(segment).items() if k not in left_out} for segment in measured.segments]
        warnings = [{"kind": each.kind, "subject": each.subject, "text": str(each)} for each in measured.warnings]
        basis = {"suv_basis": asdict(measured.suv_basis)} if measured.suv_basis else {}
        print(json.dumps({"segments": segments, **basis, "warnings": warnings}, indent=2))
    else:
        print("\n".join(_table(measured.segments, _SIZES | (_ON_CT if ct else {}) | (_ON_PET if pet else {}))))
        if measured.suv_basis:
            print(f"\nSUV is from {measured.suv_basis}.")
    return 0


def _table(segments: Sequence[MeasuredSegment], columns: dict[str, tuple[str, str]]) -> Iterator[str]:
    """The lines of the table. `columns` has a title and a format for each field."""
    rows = [["Segment", *(title for title, _ in columns.values())]]
    for segment in segments:
        figures = ((getattr(segment, field), style) for field, (_, style) in columns.items())
        rows.append([segment.name, *("–" if figure is None else format(figure, style) for figure, style in figures)])
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)])
