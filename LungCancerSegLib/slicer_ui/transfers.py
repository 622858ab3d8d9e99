"""The sample coming in, and the results going out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.slicer_ui import geometry, segments, views
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.dicom_source import FOLDER_ATTRIBUTE
from LungCancerSegLib.slicer_ui.session import Session
from LungCancerSegLib.slicer_ui.work import Work
from LungCancerSegLib.worker import jobs

_SAMPLE_NAME = "LUNG1-001"
_REFERENCE_COLOUR = (1.0, 0.25, 0.25)


class Transfers:
    def __init__(self, session: Session, work: Work) -> None:
        self._session = session
        self._work = work

    def load_sample(self) -> None:
        folder = Path(slicer.app.cachePath, "LungCancerSeg")
        self._work.start(jobs.FetchSample(str(folder)), _("Fetching the sample"), self.add_sample)

    def add_sample(self, sample: jobs.Sample) -> None:
        """The clinicians' contour comes hidden, so that it is not taken for the model's."""
        ct_node = geometry.add_ct(sample.ct, _SAMPLE_NAME, views.LUNG_WINDOW)
        ct_node.SetAttribute(FOLDER_ATTRIBUTE, sample.dicom_folder)
        reference = segments.add_segmentation(_("{ct} clinical").format(ct=ct_node.GetName()), ct_node)
        for segment in sample.segments:
            segments.write_mask(reference, segment.name, segment.mask, sample.ct.grid)
            segments.describe(reference, segment.name, replace(segment, colour=_REFERENCE_COLOUR))
        reference.SetDisplayVisibility(False)
        views.show_ct(ct_node)
        self._session.choose(ct_node)
        self._session.settle()
        self._session.say(sample.credit)

    def export(self, folder: Path, formats: Sequence[jobs.DicomFormat] = (), dicom_folder: Path | None = None) -> None:
        def start(case: Case) -> None:
            references = case.scoring.references()
            request = jobs.ExportReview(case.listing, references, str(folder), tuple(formats), str(dicom_folder or ""))
            self._work.start(request, _("Exporting"), lambda reply: self._exported(case, request, *reply), case)

        self._session.act(start, thorough=True)

    def _exported(self, case: Case, request: jobs.ExportReview, folder: str, warnings: tuple[Caution, ...]) -> None:
        case.exported, pending = (request.listing, folder), len(request.listing.in_state("pending"))
        remarks = [_("Left out as still pending: {count}.").format(count=pending)] if pending else []
        remarks += [] if case.export_folder else [_("Your changes during the export are not in it. Export again.")]
        remarks += map(str, warnings)
        text = "\n".join([_("Exported to {folder}").format(folder=Path(folder).as_posix()), *remarks])
        self._session.say(text, "warning" if remarks else "good")
