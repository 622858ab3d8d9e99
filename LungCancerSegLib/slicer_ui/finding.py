"""Getting contours from the model: a search of the whole scan, or one click."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Result
from LungCancerSegLib.review.fingerprint import Fingerprint
from LungCancerSegLib.slicer_ui import geometry, views
from LungCancerSegLib.slicer_ui.case import Case
from LungCancerSegLib.slicer_ui.dicom_source import FOLDER_ATTRIBUTE, dicom_folder
from LungCancerSegLib.slicer_ui.picker import Picker
from LungCancerSegLib.slicer_ui.session import Session
from LungCancerSegLib.slicer_ui.work import Work
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job

_STRAIGHTENED_ROLE = "LungCancerSeg.Straightened"


class Finder:
    """`device` is the one that the worker last reported."""

    def __init__(self, session: Session, work: Work, choice: Callable[[], tuple[str, str]]) -> None:
        self.picker = Picker(session.schedule)
        self.device = ""
        self._session = session
        self._work = work
        self._choice = choice
        self._picking_for: Case | None = None
        session.listeners.append(self._take_click)

    def warm_up(self) -> None:
        """Loads the model while the user is still choosing a CT. Any fault will be reported by the run."""
        self.device = ""
        self._work.quietly(Job(jobs.WarmUp(*self._choice()), self._on_device))

    def search(self) -> None:
        self.picker.stop()
        self.on_true_geometry(lambda case: self._start(case, None))

    def pick(self) -> None:
        def start(case: Case) -> None:
            views.show_ct(case.ct_node)
            self._picking_for = case
            self.picker.start()

        self.on_true_geometry(start)

    def stop_picking(self) -> None:
        self.picker.stop()
        self._session.announce()

    def on_true_geometry(self, action: Callable[[Case], object]) -> None:
        """Acts on the open case, or on a straightened copy if its slices do not lie where they were acquired."""

        def check(case: Case) -> None:
            origins = geometry.acquired_origins_lps_mm(case.ct_node, case.review.ct)
            if origins is None:
                action(case)
            else:
                done = partial(self._continue_straightened, case, action)
                self._work.start(jobs.Straighten(origins), _("Straightening the CT"), done, case)

        self._session.act(check)

    def _continue_straightened(self, case: Case, action: Callable[[Case], object], ct: Volume) -> None:
        original = case.ct_node
        if not case.rebind():
            return
        copy = original.GetNodeReference(_STRAIGHTENED_ROLE)
        voxels = copy and geometry.ct_of(copy)
        if not (voxels and Fingerprint.of(voxels).matches(Fingerprint.of(ct))):
            name = _("{ct} straightened").format(ct=original.GetName())
            copy = geometry.add_ct(ct, name, views.window_of(original) or views.LUNG_WINDOW)
            copy.SetAndObserveTransformNodeID(original.GetParentTransformNode().GetTransformNodeID())
            copy.SetAttribute(FOLDER_ATTRIBUTE, str(dicom_folder(original) or ""))
            original.SetNodeReferenceID(_STRAIGHTENED_ROLE, copy.GetID())
        self._session.choose(copy)
        self._session.settle()
        self._session.act(action)

    def _take_click(self) -> None:
        case = self._picking_for
        if case is not self._session.case:
            self.picker.stop()
        if (point := self.picker.take_point()) and case:
            click = geometry.from_world_ras(case.ct_node, point)
            if case.review.ct.grid.contains(click):
                self._start(case, Click((click[0], click[1], click[2])))
            else:
                self._session.say(_("That point lies outside the CT. Click inside the lesion."), "warning")

    def _start(self, case: Case, click: Click | None) -> None:
        request = jobs.RunModel(*self._choice(), click)
        self._work.start(request, _("Starting"), partial(self._arrived, case, case.ct_key), case)

    def _arrived(self, case: Case, ct_key: object, run: Result) -> None:
        self.device = run.device
        if not (case.rebind() and case.ct_key == ct_key):
            self._session.say(_("The CT changed during the run, so the result was dropped. Run again."), "warning")
        else:
            self._session.act(partial(self._list, run), case)

    def _list(self, run: Result, case: Case) -> None:
        if run.prompt and not run.candidates:
            raise InputError(_("The model sees no lesion there. Click its solid part, or draw it."))
        known = {entry.key for entry in case.listing.listed}
        keys = case.review.add_run(run)
        pending = [key for key in keys if key in {entry.key for entry in case.listing.in_state("pending")}]
        case.selected = (pending or keys or case.selected)[:1]
        if case is not self._session.case:
            self._session.say(_("The run on {ct} is done. Choose it to review.").format(ct=case.ct_node.GetName()))
            return
        if run.prompt and keys[0] in known:
            self._session.say(_("That lesion is already listed."))
        elif run.prompt:
            self._session.say(" ".join(map(str, run.warnings)), "warning")
        elif keys:
            views.centre_on(case.ct_node, case.selected_entries[0].mask)
        if views.window_of(case.ct_node) is None:
            views.set_window(case.ct_node, views.LUNG_WINDOW)

    def _on_device(self, device: str) -> None:
        self.device = device
        self._session.schedule()
