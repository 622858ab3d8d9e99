"""`lungcancerseg itv`: the IGTV of a 4D-CT."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from LungCancerSegLib.cautions import Caution, Warn, without_repeats
from LungCancerSegLib.cli.options import add_model_options, check_output_folder, check_segment_has_start, progress_bar
from LungCancerSegLib.errors import InputError

if TYPE_CHECKING:
    from LungCancerSegLib.analysis.candidates import Candidate
    from LungCancerSegLib.files.four_d import ListedScan
    from LungCancerSegLib.imaging.segment import Segment
    from LungCancerSegLib.outputs.itv_folder import ItvReport
    from LungCancerSegLib.pipeline.segmenter import Segmenter

_ROW = "{:<8}  {:>11}  {:>11}  {:>9}  {:<22}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("phases", type=Path, nargs="+", metavar="PHASES", help="a folder, a 4-D file, or a file or folder for each")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder for the results")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--at", type=float, nargs=3, metavar=("X", "Y", "Z"), help="the tumour's place, in LPS mm")
    start.add_argument("--start", type=Path, metavar="MASK", help="the GTV on one of the phases")
    add("--segment", action="append", default=[], metavar="NAME", help="which of the segments in MASK")
    add("--phase", help="the phase to start on, such as 50; default: the one that MASK was drawn on, else the first")
    add("--on", metavar="SCAN", help="what the IGTV is for: average, mip, a phase or another series")
    add("--series", action="extend", nargs="+", default=[], help="which DICOM series, if there are two 4D-CTs")
    add("--replace", action="store_true", help="replace the result of another 4D-CT or another tumour in OUT")
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    check_output_folder(arguments.output)
    check_segment_has_start(arguments)

    from LungCancerSegLib.files.contours.conventions import require_gtv
    from LungCancerSegLib.files.contours.read_segments import chosen_contour, select_segments
    from LungCancerSegLib.files.four_d import find_phases
    from LungCancerSegLib.motion.igtv import find_envelope
    from LungCancerSegLib.motion.start_phase import read_start
    from LungCancerSegLib.networks.model import load_model
    from LungCancerSegLib.outputs.itv_folder import ITV_FILE, ItvReport, write_envelope
    from LungCancerSegLib.outputs.result_folder import Replacement, require_replaceable
    from LungCancerSegLib.pipeline.segmenter import Segmenter

    require_replaceable(arguments.output, Replacement(ItvReport))
    segmenter, warnings = Segmenter(load_model(arguments.model), arguments.device), list[Caution]()
    with progress_bar() as progress:
        progress("Reading", 0)
        breathing = find_phases(*arguments.phases, series=arguments.series)
        start = breathing.phase_called(arguments.phase, "phase") if arguments.phase else None
        planning = breathing.scan_called(arguments.on, "on") if arguments.on else None
        if arguments.start:
            contours, start = read_start(arguments.start, breathing, start, arguments.segment, warnings.append)
            gtv = chosen_contour(contours, arguments.segment, "GTV")
            if arguments.segment:
                for part in select_segments(contours, arguments.segment):
                    require_gtv(part)
        else:
            progress("Finding the tumour", 0)
            start = start or breathing.phases[0]
            gtv = _outlined(segmenter, start, arguments.at, warnings.append)
        envelope = find_envelope(breathing, gtv, start, segmenter, progress, planning)
        progress("Writing", 1)
        brought = {warning.text for warning in gtv.warnings}  # the IGTV has these, under its own name
        warnings = [*without_repeats([*(each for each in warnings if each.text not in brought), *envelope.warnings])]
        envelope = replace(envelope, warnings=tuple(warnings))
        report = write_envelope(arguments.output, envelope, replace=arguments.replace)
    print(*_lines(report), sep="\n")
    print(f"Wrote {ITV_FILE}, each phase's GTV, overview.png and report.json to {arguments.output}")
    return 0


def _outlined(segmenter: Segmenter, phase: ListedScan, point_lps_mm: list[float] | None, warn: Warn) -> Segment:
    scan = phase.read()
    result = segmenter.segment_at(scan, point_lps_mm) if point_lps_mm else segmenter.segment(scan)
    first = result.most_likely
    if first is None:
        if point_lps_mm:
            raise InputError(
                f"Nothing was outlined at that point on phase {phase.label}. Check --phase, and that the point is in "
                "LPS mm. Slicer shows RAS, so negate its first two values."
            )
        raise InputError(
            f"No tumour was found on phase {phase.label}. Give its place with --at, or its contour with --start."
        )
    others = [candidate for candidate in result.candidates if candidate is not first]
    for warning in result.warnings:
        if not (warning.subject or warning in scan.warnings):
            warn(warning)
    if others:
        text = (
            f"There are {len(result.candidates)} candidates, and only the most likely was carried: {_place(first)}. "
            f"For another, run again with its point: {'; '.join(map(_place, others))}."
        )
        warn(Caution("several_candidates", text))
    return first.as_segment().on(result.scan).renamed("GTV")


def _place(candidate: Candidate) -> str:
    from LungCancerSegLib.analysis.measurements import inner_point_lps_mm

    point = " ".join(f"{mm:z.0f}" for mm in inner_point_lps_mm(candidate.mask))
    return f"{candidate.measurements.volume_cm3:.2f} cm³, --at {point}"


def _lines(report: ItvReport) -> Iterator[str]:
    from LungCancerSegLib.analysis.measurements import whole_mm

    yield f"Carried from phase {report.start_phase}. {report.notice}"
    yield _ROW.format("Phase", "Volume, cm³", "Longest, mm", "Solid, mm", "Centre, LPS mm", "").rstrip()
    for phase in report.phases:
        centre = " ".join(f"{mm:z.1f}" for mm in phase.centre_lps_mm or ())
        size = f"{phase.volume_cm3:.2f}", whole_mm(phase.longest_mm), whole_mm(phase.solid_mm)
        yield _ROW.format(phase.label, *size, centre, "check" if phase.flags else "").rstrip()
    yield "Travel: {:.1f} mm left-right, {:.1f} mm front-back, {:.1f} mm head-foot.".format(*report.travel_mm)
    yield f"IGTV: {report.igtv_volume_cm3:.2f} cm³, without a margin."
    yield from (f"Warning: {warning}" for warning in report.warnings)
