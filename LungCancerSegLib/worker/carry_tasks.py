"""Carrying contours to other images. Runs only in the worker."""

from dataclasses import replace

from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.hounsfield import as_hounsfield
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.motion.carrying import carry_to_phases
from LungCancerSegLib.motion.other_scan import carry_to_scan
from LungCancerSegLib.motion.phase_checks import ScanSummary
from LungCancerSegLib.motion.reach import needed_part
from LungCancerSegLib.pipeline.doubts import with_doubts
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.review.phases.phase_rules import Arrival
from LungCancerSegLib.worker import jobs


def describe(scan: Scan, request: jobs.DescribeScan) -> jobs.ScanDescription:
    parts = tuple(needed_part(scan.ct, mask) for mask in request.masks)
    doubts = tuple(with_doubts(contour, scan.ct, scan.chest).warnings for contour in request.contours)
    return jobs.ScanDescription(scan.identity, scan.warnings, parts, ScanSummary.of(scan), doubts)


def to_phases(request: jobs.CarryToPhases, segmenter: Segmenter, progress: Progress) -> tuple[Arrival, ...]:
    carried = carry_to_phases(request.parts, request.start, request.mask, segmenter, progress)
    pairs = zip(carried, request.parts, strict=True)
    return tuple(Arrival(each, measure(each.mask, part, request.midline_x_mm)) for each, part in pairs)


def to_scan(target: Scan, request: jobs.CarryToScan, segmenter: Segmenter, progress: Progress) -> Carried:
    result = carry_to_scan(as_hounsfield(request.source), request.contour, target, segmenter, progress)
    return replace(result.carried, warnings=result.segment.warnings)
