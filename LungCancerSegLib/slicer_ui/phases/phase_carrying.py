"""The long tasks of a 4D-CT, as steps: carrying contours through it, and getting the image for the IGTVs ready.

They change no review. The whole phases go to the worker one at a time, and only crops come back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from slicer.i18n import tr as _

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.phase_names import AVERAGE, MIP
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.imaging.identity import SAME_PLACE_MM, Identifiers, ScanIdentity
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion import phase_checks
from LungCancerSegLib.motion.igtv_warnings import about_the_files
from LungCancerSegLib.motion.phase_checks import Phases, ScanSummary
from LungCancerSegLib.motion.projections import average_of, maximum_of
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.phases import phase_rules
from LungCancerSegLib.review.phases.phase_rules import CarriedContour
from LungCancerSegLib.review.record import Adopted
from LungCancerSegLib.slicer_ui.mrml import geometry, mrml_keys
from LungCancerSegLib.slicer_ui.mrml.patients import note_patient, unstraightened
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.phases.phase_finding import SceneImage
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.job_runner import Step, Steps
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.scene_watcher import SceneWatcher
from LungCancerSegLib.slicer_ui.state.straightening import open_image
from LungCancerSegLib.worker import jobs

COMPUTED_NAMES = {"average": _("Average (computed)"), "mip": _("MIP (computed)")}

_PROJECTIONS = {"average": AVERAGE, "mip": MIP}
_VOXELS_PER_STEP = 8_000_000
_READ, _CARRIED = 0.45, 0.85


@dataclass(frozen=True)
class ReadyImage:
    """An image that has been checked, and can join the review."""

    opened: OpenReview
    label: str
    scan: ScanIdentity


@dataclass(frozen=True)
class CarryOutcome:
    """The carried contours. `arrivals` and `starts` are by the lesion's key, with an arrival for each of `phases`.

    `warnings` concern every IGTV from these phases, and `scan_warnings` only the scans.
    """

    phases: Sequence[ReadyImage]
    arrivals: dict[str, Sequence[CarriedContour]]
    starts: dict[str, Adopted]
    planning: ReadyImage | None
    warnings: tuple[Caution, ...]
    scan_warnings: tuple[Caution, ...]


def carry_through(
    scene: SceneWatcher,
    start: OpenReview,
    entries: Sequence[Entry],
    images: Sequence[SceneImage],
    breath_warnings: Sequence[Caution],
    projections: Sequence[SceneImage] | None,
) -> Steps[CarryOutcome]:
    """Carries the entries to all images. The IGTVs go on the first of `projections` that fits, or a computed average.

    `projections` is None if they have an image already.
    """
    masks, stage = tuple(entry.mask for entry in entries), _("Reading the phases")
    phases, descriptions = [], {}
    for index, image in enumerate(images):
        share = _READ * index / len(images)
        opened = yield from open_image(scene, image.ct_node, image.frame, stage, share)
        phase_rules.check_can_join(start.review, opened.review)
        contours = tuple(map(start.listing.segment, entries)) if opened is start else ()
        description = yield Step(stage, (share, share), jobs.DescribeScan(masks, contours), opened)
        phases.append(ReadyImage(opened, image.label, description.identity))
        descriptions[image.label] = description
    origin = next((index for index, phase in enumerate(phases) if phase.opened is start), None)
    if origin is None:
        raise InputError(_("This volume is no longer one of the phases."))
    summaries = {phase.label: _with_patient(descriptions[phase.label].summary, phase.opened) for phase in phases}
    warnings = (*breath_warnings, *(yield Step(stage, (_READ, _READ), jobs.CheckPhases(summaries))))
    for phase in phases:
        _require_one_transform(start, phase.opened)
        for part, mask in zip(descriptions[phase.label].parts, masks, strict=True):
            phase_checks.require_contour_on(phase.label, part, mask)
    arrivals: dict[str, Sequence[CarriedContour]] = {}
    shares = np.linspace(_READ, _CARRIED, len(entries) + 1).tolist()
    for index, entry in enumerate(entries):
        parts = tuple(description.parts[index] for description in descriptions.values())
        job = jobs.CarryToPhases(
            settings.model(), settings.device(), parts, origin, entry.mask, start.listing.midline_x_mm
        )
        own_stage = _("Carrying {name}").format(name=entry.label)
        arrivals[entry.key] = yield Step(own_stage, (shares[index], shares[index + 1]), job)
    carried = [arrival.carried.mask for each in arrivals.values() for arrival in each]
    on_the_igtv, scan_warnings = about_the_files({label: each.warnings for label, each in descriptions.items()})
    scan_warnings, ready = [warning for warning in scan_warnings if warning not in start.listing.warnings], None
    if projections is not None:
        ready = yield from _default_planning_image(
            scene, phases, summaries, projections, carried, not warnings, scan_warnings
        )
    doubts = zip(entries, descriptions[phases[origin].label].doubts, strict=True)
    starts = {entry.key: Adopted(phases[origin].label, entry.mask, "from_phase", own) for entry, own in doubts}
    return CarryOutcome(phases, arrivals, starts, ready, (*warnings, *on_the_igtv), tuple(scan_warnings))


def prepare_planning_image(
    scene: SceneWatcher,
    phases: Sequence[ReadyImage],
    image: SceneImage | str,
    masks: Sequence[Volume],
    is_whole_breath: bool,
) -> Steps[ReadyImage]:
    """Checks the image that the user has chosen for the IGTVs, which must cover the `masks`.

    "average" and "mip" are computed, and added to the scene.
    """
    if isinstance(image, str):
        return (yield from _compute_projection(scene, phases, image, masks, 0))
    ready, summary = yield from _describe(scene, phases[0].opened, image, 0)
    stage, label = _("Preparing the IGTV"), _PROJECTIONS.get(image.label) or image.label or "other"
    if not (image.is_computed or any(phase.opened is ready.opened for phase in phases)):
        summaries, reason = {}, ""
        for phase in phases:
            known = replace(ScanSummary.of_voxels(phase.opened.review.ct), identifiers=phase.scan.identifiers)
            summaries[phase.label] = _with_patient(known, phase.opened)
            yield Step(stage, (0.5, 0.5))
        if image.label in _PROJECTIONS:
            reason = yield Step(stage, (0.5, 1), jobs.CheckProjection(label, summary, summaries, is_whole_breath))
        yield Step(stage, (1, 1), jobs.CheckPlanningScan(label, summary, summaries, reason))
    _require_one_transform(phases[0].opened, ready.opened)
    phase_checks.require_covered(label, ready.opened.listing.grid, masks)
    return ready


def _default_planning_image(
    scene: SceneWatcher,
    phases: Sequence[ReadyImage],
    summaries: Phases,
    projections: Sequence[SceneImage],
    masks: Sequence[Volume],
    is_whole_breath: bool,
    scan_warnings: list[Caution],
) -> Steps[ReadyImage]:
    """Takes the first projection that fits, or computes an average. `scan_warnings` gets why any was passed over."""
    for image in projections:
        ready, summary = yield from _describe(scene, phases[0].opened, image, _CARRIED)
        job = jobs.CheckProjection(_PROJECTIONS[image.label], summary, summaries, is_whole_breath)
        reason = "" if image.is_computed else (yield Step(_("Preparing the IGTV"), (_CARRIED, _CARRIED), job))
        if not (reason or phase_checks.covers(ready.opened.listing.grid, masks)):
            reason = phase_checks.TOO_SHORT
        if not reason:
            _require_one_transform(phases[0].opened, ready.opened)
            return ready
        scan_warnings.append(phase_checks.passed_over(job.kind, reason))
    return (yield from _compute_projection(scene, phases, "average", masks, _CARRIED))


def _describe(
    scene: SceneWatcher, phase: OpenReview, image: SceneImage, share: float
) -> Steps[tuple[ReadyImage, ScanSummary]]:
    stage = _("Preparing the IGTV")
    opened = yield from open_image(scene, image.ct_node, image.frame, stage, share)
    phase_rules.check_can_join(phase.review, opened.review)
    description = yield Step(stage, (share, share), jobs.DescribeScan(), opened)
    # A reopened scene may have lost the files that said which frame it is in.
    scan = opened.listing.image.scan or description.identity
    summary = replace(description.summary, identifiers=description.summary.identifiers.completed_by(scan.identifiers))
    return ReadyImage(opened, image.label, scan), _with_patient(summary, opened)


def _compute_projection(
    scene: SceneWatcher, phases: Sequence[ReadyImage], kind: str, masks: Sequence[Volume], share: float
) -> Steps[ReadyImage]:
    """Adds an average or a MIP, on the grid of the first phase that covers the masks: their lengths may differ."""
    stage = _("Preparing the IGTV")
    first, *rest = sorted(phases, key=lambda phase: not phase_checks.covers(phase.opened.listing.grid, masks))
    phase_checks.require_covered(_PROJECTIONS[kind], first.opened.listing.grid, masks)
    ct = yield from _project([phase.opened.review.ct for phase in (first, *rest)], kind, stage, share)
    description = yield Step(stage, (1, 1), jobs.DescribeScan(), ct)
    opened = scene.review_of(_add_projection(ct, kind, first.opened))
    assert opened is not None
    yield Step(stage, (1, 1))
    return ReadyImage(opened, kind, replace(description.identity, frame_uid=first.scan.frame_uid))


def _project(cts: Sequence[Volume], kind: str, stage: str, share: float) -> Steps[Volume]:
    """Computes the average or the MIP a few slices at a time, so that the window stays alive."""
    grid, project = cts[0].grid, average_of if kind == "average" else maximum_of
    array, is_alike = np.empty(grid.shape, np.int16), [ct.grid.matches(grid) for ct in cts]
    slices = max(1, _VOXELS_PER_STEP // (array[0].size * len(cts) * (1 if all(is_alike) else 10)))
    for first in range(0, len(array), slices):
        box = (slice(first, min(first + slices, len(array))), *(slice(0, size) for size in grid.shape[1:]))
        array[box] = project([ct.crop(box) if alike else ct for ct, alike in zip(cts, is_alike, strict=True)]).array
        done = share + (1 - share) * first / len(array)
        yield Step(stage, (done, done))
    return Volume(array, grid)


def _add_projection(ct: Volume, kind: str, phase: OpenReview) -> Node:
    node = geometry.add_ct(ct, COMPUTED_NAMES[kind], LUNG_WINDOW)
    node.SetAttribute(mrml_keys.IS_COMPUTED, "1")
    node.SetAndObserveTransformNodeID(phase.ct_node.GetTransformNodeID())
    note_patient(node, phase.patient)
    geometry.file_beside(node, unstraightened(phase.ct_node))
    return node


def _with_patient(summary: ScanSummary, opened: OpenReview) -> ScanSummary:
    """Adds the patient that the scene knows, as it may for a volume whose files are gone."""
    known = opened.patient.identifiers if opened.patient else Identifiers()
    return replace(summary, identifiers=summary.identifiers.completed_by(known))


def _require_one_transform(one: OpenReview, other: OpenReview) -> None:
    """Raises InputError if the two lie under different transforms, since an IGTV joins untransformed contours."""
    corners = [geometry.all_to_world_ras(each.ct_node, one.listing.grid.corners_lps_mm) for each in (one, other)]
    if np.abs(corners[0] - corners[1]).max() > SAME_PLACE_MM:
        message = _("{name} is under another transform than the phases. Put all under one.")
        raise InputError(message.format(name=other.ct_node.GetName()))
