"""Sending a review's results out, once the reviewer has seen what the check has found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.dicom.patient_names import gives_away, shareable_id
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.details import COMPUTED_HAS_NO_SERIES, ExportContent, ExportOptions
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.mrml import dicom_source, geometry
from LungCancerSegLib.slicer_ui.mrml.scene import is_in_scene
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action
from LungCancerSegLib.slicer_ui.state.events import INTERACTION, Changed, Signal
from LungCancerSegLib.slicer_ui.state.job_runner import Step, Steps
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job


@dataclass
class _Check:
    """The concerns that have stopped an export. `contents` is what the review held when they were found."""

    opened: OpenReview
    contents: object
    concerns: tuple[Concern, ...]


class Exports(Feature):
    """Starts an export, and keeps the concerns that have stopped it up to date."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.exported: Signal[[Path]] = Signal()
        self.review_exported: Signal[[OpenReview]] = Signal()
        self.would_lose: Signal[[str]] = Signal()
        self._check: _Check | None = None
        self._events.on(Changed.REVIEW | Changed.RECORD | Changed.EXPORT | INTERACTION, self._check_again_if_due)
        self._events.on(Changed.REVIEW | Changed.SCENE | Changed.PHASES, self._find_series_if_due)

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return self._check.concerns if self._check and self._check.opened.is_linked_with(self._scene.current) else ()

    def export(self, options: ExportOptions) -> bool:
        """Starts the export. A 4D-CT is exported on the image that its IGTVs lie on, which is shown first."""

        def start(opened: OpenReview) -> None:
            if opened.record.planning_key not in (None, opened.listing.image_key):
                raise InputError(_("The image that the IGTV lay on is gone. Put the IGTV on another."))
            if opened.listing.image.is_computed and options.formats_to_write:
                raise InputError(COMPUTED_HAS_NO_SERIES)
            dicom_folder = options.dicom_folder or str(dicom_source.dicom_folder(opened.dicom_node) or "")
            if options.formats_to_write and not dicom_folder:
                raise InputError(_("A DICOM export needs the folder of this CT's DICOM files."))
            content = ExportContent(
                opened.record,
                opened.listing.image_key,
                references=opened.reference.segments_for_reports(),
                reference_use=opened.reference.use,
                pet=opened.pet.figures(opened.listing) if opened.pet else None,
            )
            request = jobs.ExportReview(content, replace(options, dicom_folder=dicom_folder, label=_label(opened)))
            written = partial(self._written, opened, opened.contents, len(opened.listing.in_state("pending")))
            if options.with_phases and opened.record.igtvs:
                steps = _with_phases(request, opened, self._scene.linked_reviews(opened))
                self._runner.start_steps(steps, _("Exporting"), written, opened)
            else:
                self._runner.start(request, _("Exporting"), written, opened)

        if self._scene.current:
            self._scene.current.review.record_time()
            self._scene.show_image(self._scene.current.record.planning_key)
        return self._scene.change(start, thorough=True)

    @action(_("Not now"), _("Closes this list."))
    def dismiss_concerns(self) -> bool:
        self._check = None
        self._events.add(Changed.EXPORT)
        self._scene.say("")
        return True

    def _find_series_if_due(self) -> None:
        """Asks whether the CT is still that of its DICOM files, so that the user knows before the review."""
        opened = self._scene.planning or self._scene.current
        if opened is None or opened.was_series_sought or self._session.is_playing() or not is_in_scene(opened.ct_node):
            return
        is_uneven = geometry.is_acquisition_transform(opened.ct_node.GetParentTransformNode(), opened.review.ct)
        folder = dicom_source.dicom_folder(opened.dicom_node)
        if is_uneven or not folder:  # an uneven one is straightened first
            return

        def arrived(has_series: bool) -> None:
            opened.lacks_series = not has_series
            self._events.send(Changed.EXPORT)

        opened.was_series_sought = True
        self._runner.submit(Job(jobs.HasSeries(str(folder)), arrived, lambda _error: None), opened)

    def _check_again_if_due(self) -> None:
        """Checks a changed review again, so that each concern leaves the list when it has been put right."""
        check = self._check
        if self._session.is_correcting() or self._session.is_playing():
            return
        if check is None or not check.opened.is_linked_with(self._scene.current) or not check.concerns:
            self._check = None
        elif check.contents != check.opened.contents and not self._runner.client.has_job(jobs.FindConcerns):

            def arrived(concerns: tuple[Concern, ...]) -> None:
                check.concerns = concerns
                self._events.send(Changed.EXPORT)

            check.contents = check.opened.contents
            check.opened = self._scene.planning or check.opened
            request = jobs.FindConcerns(check.opened.record, check.opened.listing.image_key)
            self._runner.submit(Job(request, arrived), check.opened)

    def _written(self, opened: OpenReview, contents: object, pending: int, outcome: jobs.ExportOutcome) -> None:
        self._scene.synchronise()
        self._events.add(Changed.EXPORT)
        if outcome.concerns:
            self._check = _Check(opened, contents, outcome.concerns)
            self._scene.say(_("Nothing was exported this time. See what the check found."), "error")
            return
        folder, warnings, self._check = outcome.folder, outcome.warnings, None
        if not folder:
            losses = " ".join(map(str, warnings))
            self._scene.say(_("Nothing was exported. {losses}").format(losses=losses), "error")
            self.would_lose.emit(losses)
            return
        had_exported, opened.exported = opened.exported is not None, (contents, folder)
        lines = [_("Exported to {folder}").format(folder=Path(folder).as_posix())]
        if not (opened.listing.in_state("accepted") or opened.listing.image.no_tumour):
            lines.append(_("Nothing is accepted, so that is only a report."))
            if had_exported:
                lines.append(_("Contours that left earlier are out of date."))
        if pending:
            lines.append(_("Left out as still pending: {count}.").format(count=pending))
        if not opened.export_folder:
            lines.append(_("Your changes during the export are not in it. Export again."))
        lines += map(str, warnings)
        self._scene.say("\n".join(lines), "warning" if len(lines) > 1 else "good")
        self.review_exported.emit(opened)
        self.exported.emit(Path(folder))


def _label(opened: OpenReview) -> str:
    """The patient's ID, unless it gives the name away. A CT without a DICOM header goes by its name in Slicer."""
    if (patient := opened.patient) is None:
        return opened.ct_node.GetName() or ""
    if file := next(dicom_source.dicom_files(opened.dicom_node), None):
        return shareable_id(patient.patient_id, Path(file))
    return "" if gives_away(patient.patient_id, [patient.name], "") else patient.patient_id


def _with_phases(
    request: jobs.ExportReview, planning: OpenReview, linked_reviews: Sequence[OpenReview]
) -> Steps[jobs.ExportOutcome]:
    """Exports with each phase's files. Those are made first, so that the folder appears whole or not at all."""
    content, options, stage = request.content, request.options, _("Exporting")
    record = content.record
    concerns = yield Step(stage, (0, 0), jobs.FindConcerns(record, content.image_key), planning)
    if options.is_stopped_by(concerns):
        return jobs.ExportOutcome("", (), concerns)
    by_key, files, left_out = {each.listing.image_key: each for each in linked_reviews}, [], []
    for number, key in enumerate(record.phases, 1):
        listing = Listing.of(record, key)
        if all(entry.igtv_of for entry in listing.in_state("accepted")):
            left_out.append(listing.image.label)
            continue
        if key not in by_key:
            raise InputError(_("Phase {label} is no longer in the scene.").format(label=listing.image.label))
        folder = str(dicom_source.dicom_folder(by_key[key].dicom_node) or options.dicom_folder)
        job = jobs.ExportPhase(listing, number, replace(options, dicom_folder=folder))
        share = number / (len(record.phases) + 1)
        outcome = yield Step(stage, (share, share), job, by_key[key])
        if outcome.files is None:
            return jobs.ExportOutcome("", outcome.losses)
        files.append(outcome.files)
    request = jobs.ExportReview(replace(content, phase_files=tuple(files)), options)
    whole = yield Step(stage, (0.95, 1), request, planning)
    if not left_out:
        return whole
    text = _("These phases have no accepted GTV, so they have no files: {labels}.").format(labels=", ".join(left_out))
    return replace(whole, warnings=(*whole.warnings, Caution("unchecked_phases", text)))
