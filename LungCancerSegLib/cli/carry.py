"""`lungcancerseg carry`: a contour on another CT of the patient."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from LungCancerSegLib.cautions import Caution, Warn
from LungCancerSegLib.cli.options import NAMES, add_model_options, check_output_folder, progress_bar
from LungCancerSegLib.errors import InputError, SettingNeeded

if TYPE_CHECKING:
    from LungCancerSegLib.files.ct import Scan
    from LungCancerSegLib.imaging.segment import Segment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ct", type=Path, metavar="CT", help="the scan to carry the contour to: a volume file or a DICOM folder")
    add("--from", type=Path, required=True, dest="source", metavar="SOURCE_CT", help="the scan that was contoured")
    add("--start", type=Path, required=True, metavar="MASK", help="the contour on SOURCE_CT")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder for the results")
    add("--segment", help="which of the segments in MASK", **NAMES)
    add("--series", help="which series or phase of CT, where its folder holds several")
    add("--from-series", metavar="SERIES", help="the same for SOURCE_CT")
    add("--same-patient", action="store_true", help="go on although the scans' patient IDs differ")
    add("--replace", action="store_true", help="replace the result of other scans or another tumour in OUT")
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    check_output_folder(arguments.output)

    from LungCancerSegLib.files.ct import read_ct
    from LungCancerSegLib.imaging.identity import require_two_scans_of_one_patient
    from LungCancerSegLib.motion.other_scan import carry_to_scan
    from LungCancerSegLib.networks.model import load_model
    from LungCancerSegLib.outputs.carry_folder import CARRIED_FILE, CarryReport, write_carried
    from LungCancerSegLib.outputs.result_folder import Replacement, require_replaceable
    from LungCancerSegLib.pipeline.segmenter import Segmenter

    require_replaceable(arguments.output, Replacement(CarryReport))
    if arguments.start.resolve() == (arguments.output / CARRIED_FILE).resolve():
        raise InputError(f"The result would replace {CARRIED_FILE}, which is the input. Choose another folder with -o.")
    segmenter = Segmenter(load_model(arguments.model), arguments.device)
    with progress_bar() as progress:
        progress("Reading", 0)
        try:
            source = read_ct(arguments.source, arguments.from_series)
        except SettingNeeded as error:
            raise SettingNeeded(error.text, "from-series") from error
        target = read_ct(arguments.ct, arguments.series)
        require_two_scans_of_one_patient(source.identity, target.identity, arguments.same_patient)
        warnings: list[Caution] = []
        contour = _contour_on_source(arguments, source, target, warnings.append)
        result = carry_to_scan(source, contour, target, segmenter, progress, same_patient=arguments.same_patient)
        progress("Writing", 1)
        report = write_carried(arguments.output, source, contour, target, result, warnings, replace=arguments.replace)
    print(report, *(f"Warning: {each}" for each in report.warnings), sep="\n")
    print(f"Wrote {CARRIED_FILE}, overview.png and report.json to {arguments.output}. {report.notice}")
    return 0


def _contour_on_source(arguments: argparse.Namespace, source: Scan, target: Scan, warn: Warn) -> Segment:
    from LungCancerSegLib.files.contours.belonging import grid_warnings
    from LungCancerSegLib.files.contours.labelmaps import mask_within
    from LungCancerSegLib.files.contours.read_segments import chosen_contour, read_segments
    from LungCancerSegLib.imaging.identity import require_one_patient

    contours = read_segments(arguments.start, source, warn)
    if not arguments.same_patient:
        require_one_patient({"the contours": contours.identifiers, "the CT": target.identifiers})
    if grid_warnings(contours, source.ct.grid) and not grid_warnings(contours, target.ct.grid):
        raise InputError("The contour has the voxels of CT, not those of --from. Swap the two scans.")
    contour = chosen_contour(contours, arguments.segment, "Tumour")
    return replace(contour, mask=mask_within(contour.mask, source.ct.grid))
