"""From a 4D-CT and a contour on one phase to the IGTV. Only a small part of each phase is held in memory."""

from dataclasses import dataclass, replace

from LungCancerSegLib.analysis.tidying import without_pinholes
from LungCancerSegLib.cautions import Caution, without_repeats
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.belonging import check_record
from LungCancerSegLib.files.contours.contour_set import wrong_scan
from LungCancerSegLib.files.contours.conventions import (
    igtv_name,
    is_numbered,
    require_gtv,
    role_of,
    standard_colour,
)
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.four_d import BreathingScan, ListedScan
from LungCancerSegLib.imaging.identity import RecordedGrid, ScanRecord
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion import phase_checks
from LungCancerSegLib.motion.carried import needed_part
from LungCancerSegLib.motion.carrying import carry_to_phases
from LungCancerSegLib.motion.figures import Motion, describe_motion
from LungCancerSegLib.motion.igtv_warnings import ABOUT_THE_BREATH, about_the_files, by_phase, warnings_of_igtv
from LungCancerSegLib.motion.phase_checks import Phases, ScanSummary
from LungCancerSegLib.motion.projections import average_of, maximum_of
from LungCancerSegLib.motion.start_phase import require_fit_on_first
from LungCancerSegLib.pipeline.contour_warnings import with_contour_warnings
from LungCancerSegLib.pipeline.result import Progress
from LungCancerSegLib.pipeline.scan_warnings import warnings_about
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.stopwatch import timed

_READING_SHARE = 0.5
_DEFAULT_NAMES = ("Tumour", "Node")


@dataclass(frozen=True, eq=False)
class PhaseContour:
    """The GTV on one phase, with the part of the `ct` around it and the `warnings` from carrying it there."""

    label: str
    gtv: Segment
    ct: Volume
    scan: RecordedGrid
    warnings: tuple[Caution, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class IgtvResult:
    """What `find_envelope` gives.

    `igtv` lies on the scan that `planning_label` names, and `scan` records all those that share that grid. `average`
    and `mip` are computed from the phases, around the tumour. `warnings` are those about the scans, and then the IGTV's
    own.
    """

    igtv: Segment
    scan: RecordedGrid
    planning_label: str
    start_label: str
    phases: tuple[PhaseContour, ...]
    motion: Motion
    average: Volume
    mip: Volume
    corrector_sha256: str
    warnings: tuple[Caution, ...]
    timings_s: dict[str, float]


@dataclass(frozen=True, eq=False)
class _ScanCrop:
    ct: Volume
    scan: RecordedGrid
    summary: ScanSummary
    warnings: tuple[Caution, ...]

    @classmethod
    def of(cls, scan: Scan, mask: Volume) -> "_ScanCrop":
        part, recorded = needed_part(scan.ct, mask), RecordedGrid(scan.ct.grid, scan.record)
        return cls(part.with_array(part.array.copy()), recorded, ScanSummary.of(scan), scan.warnings)


@dataclass(frozen=True, eq=False)
class _StartPhase:
    """The phase that the GTV was drawn on. `warnings` are about its quality; the `gtv` has its own."""

    phase: ListedScan
    gtv: Segment
    warnings: tuple[Caution, ...]

    @classmethod
    def on(cls, phase: ListedScan, scan: Scan, gtv: Segment) -> "_StartPhase":
        check_record(gtv.scan, scan)
        quality = tuple(warning for warning in warnings_about(scan) if warning not in scan.warnings)
        return cls(phase, with_contour_warnings(gtv, scan.ct, scan.chest), quality)


def find_envelope(
    breathing: BreathingScan,
    gtv: Segment,
    start: ListedScan | None,
    segmenter: Segmenter | None = None,
    progress: Progress | None = None,
    planning: ListedScan | None = None,
) -> IgtvResult:
    """Checks the phases of a 4D-CT, carries a GTV through them, and joins the contours into the IGTV.

    Args:
        breathing: The 4D-CT, from `find_phases`.
        gtv: The tumour on one phase.
        start: That phase. With None it is the one that the contour records, or else the contour must fit the first.
        segmenter: Lends its corrector where the tumour's look changes. With None, registration alone decides.
        progress: Told the stage's name and the share that is done, from 0 to 1.
        planning: The scan to put the IGTV on. By default the average, or else the MIP, or else the start phase.

    Example:
        >>> breathing = find_phases("4dct")
        >>> find_envelope(breathing, gtv, breathing.phases[0], Segmenter()).motion.travel_mm
    """
    if not isinstance(gtv, Segment):
        raise InputError("The GTV must be a Segment. Give one from read_segments, or Segment('GTV', mask).")
    if not gtv.mask.array.any():
        raise InputError("The contour is empty. Outline the tumour on one phase first.")
    require_gtv(gtv)
    if start and start not in breathing.phases:
        raise InputError("The scan to start on is not one of these phases. Give one of them.")
    gtv = gtv.renamed("GTV") if is_numbered(gtv.name) or gtv.name in _DEFAULT_NAMES else gtv
    report, timings_s = progress or (lambda *_: None), dict[str, float]()
    with timed(timings_s, "reading"):
        crops, start_phase = _read(breathing, planning, gtv, start, report)
        summaries = {each.label: crops[each].summary for each in breathing.phases}
        set_warnings = [warning for warning in breathing.warnings if warning.kind in ABOUT_THE_BREATH]
        set_warnings += phase_checks.check_phases(summaries)
        unfit = _unfit_projections(breathing, crops, summaries, is_whole_breath=not set_warnings)
    cts, labels = [crops[each].ct for each in breathing.phases], [each.label for each in breathing.phases]
    for label, ct in zip(labels, cts, strict=True):
        phase_checks.require_contour_on(label, ct, gtv.mask)
    if planning:
        label = _label(planning, breathing)
        phase_checks.require_planning_scan(label, crops[planning].summary, summaries, unfit.get(planning, ""))
    if start is None and not gtv.scan_sha256:
        require_fit_on_first(cts, labels, gtv.mask)
        text = f"The GTV does not say which phase it was drawn on. It was taken to be on phase {labels[0]}."
        start_phase = replace(start_phase, gtv=start_phase.gtv.warned([Caution("start_phase_assumed", text)]))
    with timed(timings_s, "carrying"):
        carried = carry_to_phases(
            cts,
            breathing.phases.index(start_phase.phase),
            gtv.mask,
            segmenter,
            lambda stage, done: report(stage, _READING_SHARE + (1 - _READING_SHARE) * done),
        )
    masks = [each.mask for each in carried]
    motion = describe_motion(masks, labels)
    phases = tuple(
        _phase_contour(phase, crops[phase], start_phase, each.mask, (*each.warnings, *figures.flags))
        for phase, each, figures in zip(breathing.phases, carried, motion.phases, strict=True)
    )
    fitting = [each for each in crops if each not in unfit]
    if planning is None:
        projections = [each for each in breathing.projections if each in fitting]
        short = [each for each in projections if not phase_checks.covers(crops[each].scan.grid, masks)]
        unfit |= dict.fromkeys(short, phase_checks.TOO_SHORT)
        planning = next((each for each in projections if each not in short), start_phase.phase)
    grid = crops[planning].scan.grid
    phase_checks.require_covered(_label(planning, breathing), grid, masks)
    alike = [each for each in (planning, *fitting) if crops[each].scan.grid.matches(grid)]
    igtv_file_warnings, file_warnings = about_the_files({each.label: crops[each].warnings for each in breathing.phases})
    flags = {phase.label: phase.warnings for phase in phases}
    warnings = warnings_of_igtv([*set_warnings, *igtv_file_warnings], start_phase.gtv.warnings, flags, motion)
    igtv = _igtv(start_phase.gtv, mask_within(without_pinholes(union(masks, grid)), grid)).warned(warnings)
    scan_warnings = [warning for warning in breathing.warnings if warning not in set_warnings]
    scan_warnings += [phase_checks.passed_over(each.label, reason) for each, reason in unfit.items()]
    record = ScanRecord.of_all([crops[each].scan.record for each in alike])
    return IgtvResult(
        igtv=replace(igtv, scan_sha256=" ".join(record.sha256s), scan_place_mm=record.place_mm),
        scan=RecordedGrid(grid, record),
        planning_label=_label(planning, breathing),
        start_label=start_phase.phase.label,
        phases=phases,
        motion=motion,
        average=average_of(cts),
        mip=maximum_of(cts),
        corrector_sha256=max(each.model_sha256 for each in carried),
        warnings=without_repeats((*scan_warnings, *file_warnings, *start_phase.warnings, *igtv.warnings)),
        timings_s=timings_s,
    )


def _read(
    breathing: BreathingScan, planning: ListedScan | None, gtv: Segment, start: ListedScan | None, report: Progress
) -> tuple[dict[ListedScan, _ScanCrop], _StartPhase]:
    """Reads each scan once, with the phases first."""
    listed = [*dict.fromkeys([*breathing.phases, *breathing.projections, *filter(None, [planning])])]
    crops, start_phase = {}, None
    for number, each in enumerate(listed):
        report("Reading", _READING_SHARE * number / len(listed))
        scan = each.read()
        crops[each] = _ScanCrop.of(scan, gtv.mask)
        may_be_start = each is start if start else each in breathing.phases and not gtv.scan.contradicts(scan.record)
        if may_be_start and start_phase is None:
            start_phase = _StartPhase.on(each, scan, gtv)
        del scan  # or two whole phases are held while the next is read
    if start_phase is None:
        raise wrong_scan("they record none of the breathing phases, and an average or a MIP is no phase")
    return crops, start_phase


def _unfit_projections(
    breathing: BreathingScan, crops: dict[ListedScan, _ScanCrop], phases: Phases, is_whole_breath: bool
) -> dict[ListedScan, str]:
    """The averages and MIPs that cannot be used, each with the reason."""
    return {
        each: reason
        for each in breathing.projections
        if (reason := phase_checks.why_no_projection(each.label, crops[each].summary, phases, is_whole_breath))
    }


def _label(scan: ListedScan, breathing: BreathingScan) -> str:
    """A scan's label for reports. An unrelated volume file is "other", as its name may be the patient's."""
    return scan.label if scan.series or scan in (*breathing.phases, *breathing.projections) else "other"


def _phase_contour(
    phase: ListedScan, crop: _ScanCrop, start: _StartPhase, mask: Volume, warnings: tuple[Caution, ...]
) -> PhaseContour:
    """One phase's GTV. A carried contour is unreviewed, whoever accepted the one that it came from."""
    gtv = replace(start.gtv, mask=mask) if phase is start.phase else start.gtv.redrawn(mask)
    gtv = replace(
        gtv.warned(by_phase({phase.label: warnings})),
        colour=standard_colour(gtv.name) or gtv.colour,
        role=role_of(gtv),
        scan_sha256=crop.summary.sha256,
        scan_place_mm=crop.summary.place_mm,
    )
    return PhaseContour(phase.label, gtv, crop.ct, crop.scan, warnings)


def _igtv(gtv: Segment, mask: Volume) -> Segment:
    name = igtv_name(gtv.name)
    colour = standard_colour(name) or gtv.colour
    return Segment(
        name, mask, colour, "reworked", gtv.terminology, target="IGTV", role=role_of(gtv), confidence=gtv.confidence
    )
