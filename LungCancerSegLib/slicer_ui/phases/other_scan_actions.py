"""Carrying an accepted contour to an earlier or a later CT of the patient."""

from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.imaging.identity import require_two_scans_of_one_patient
from LungCancerSegLib.motion.carried import Carried, ready_to_carry
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.slicer_ui.mrml import sequences, views
from LungCancerSegLib.slicer_ui.mrml.patients import is_same_patient, unstraightened
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene
from LungCancerSegLib.slicer_ui.phases.phase_actions import PhaseActions
from LungCancerSegLib.slicer_ui.phases.phase_finding import original_volumes, scene_stamp
from LungCancerSegLib.slicer_ui.state import settings
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, no_job, open_review
from LungCancerSegLib.slicer_ui.state.job_runner import Step, Steps
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.straightening import open_image
from LungCancerSegLib.worker import jobs

_Outcome = tuple[str, OpenReview, jobs.ScanDescription, Carried]
"""The source's date, the target with its description, and the contour there."""


class OtherScanActions(Feature):
    """The action of carrying a contour to another CT: `logic.other_scans`."""

    def __init__(self, session: Session, phases: PhaseActions) -> None:
        super().__init__(session)
        self._phases = phases
        self._volumes: tuple[object, list[str]] = (None, [])

    @property
    def volumes(self) -> list[Node]:
        """The CTs that may be this patient's, other than the shown one and the rest of its 4D-CT."""
        opened = self._scene.current
        if opened is None or not is_in_scene(opened.ct_node):
            return []
        images = (*self._phases.images, *self._phases.found.projections)
        own = {unstraightened(opened.ct_node), *(image.ct_node for image in images)}
        others = [node for node in original_volumes() if node not in own]
        stamp = others and (scene_stamp(), [node.GetID() for node in (*others, opened.ct_node)])
        if stamp != self._volumes[0]:
            ids = [node.GetID() for node in others if is_same_patient(node, opened.ct_node) is not False]
            self._volumes = (stamp, ids)
        return [node for node in others if node.GetID() in self._volumes[1]]

    @property
    def to_carry(self) -> Entry | None:
        """The selected contour if it is an accepted GTV, or else the only one."""
        opened = self._scene.current
        accepted = [entry for entry in opened.listing.in_state("accepted") if not entry.igtv_of] if opened else []
        own = [entry for entry in accepted if opened and entry.key in opened.selected] or accepted
        return own[0] if len(own) == 1 else None

    @action(
        tip=_("Aligns the chests, and lists the contour on that CT as pending, with its change in size."),
        needs=[open_review, no_job],
        after_corrections=True,
    )
    def carry_to(self, ct_node: Node) -> bool:
        """Lists `to_carry` as pending in that CT's own review, and turns to it. It returns at once."""

        def start(opened: OpenReview) -> None:
            entry, name = self.to_carry, ct_node.GetName()
            if entry is None:
                raise InputError(_("Select one accepted GTV first."))
            if unstraightened(ct_node) is unstraightened(opened.ct_node):
                raise InputError(_("Choose another CT than the one that is shown."))
            is_same = is_same_patient(ct_node, opened.ct_node)
            if is_same is None:
                message = _(
                    "{name} may be another patient's. If both volumes are of one patient, put them under one subject "
                    "in the Data module."
                )
                raise InputError(message.format(name=name))
            if not is_same:
                raise InputError(_("{name} belongs to another patient.").format(name=name))
            steps = self._carry(opened, entry, ct_node)
            self._runner.start_steps(steps, _("Starting"), partial(self._carried, opened, entry), opened)

        return self._scene.change(start)

    def _carry(self, source: OpenReview, entry: Entry, ct_node: Node) -> Steps[_Outcome]:
        stage = _("Carrying {name}").format(name=entry.label)
        own = yield Step(stage, (0, 0), jobs.DescribeScan(), source)
        target = yield from open_image(self._scene, ct_node, sequences.selected_frame(ct_node), stage, 0)
        description = yield Step(stage, (0, 0.1), jobs.DescribeScan(), target)
        # `carry_to` has made sure of the patient.
        require_two_scans_of_one_patient(own.identity, description.identity, same_patient=True)
        contour = ready_to_carry(source.listing.segment(entry), own.warnings)
        request = jobs.CarryToScan(settings.model(), settings.device(), source.review.ct, contour)
        carried = yield Step(stage, (0.1, 1), request, target)
        return own.identity.date, target, description, carried

    def _carried(self, source: OpenReview, entry: Entry, outcome: _Outcome) -> None:
        source_date, target, description, carried = outcome

        def take(_target: OpenReview) -> None:
            now = source.listing.entry(entry.key)
            if now is None or now.state != "accepted" or now.mask is not entry.mask:
                raise InputError(_("The contour was changed while it was carried. Accept it and carry it again."))
            if not carried.mask.array.any():
                nothing = _("Nothing was listed on {name}.").format(name=target.ct_node.GetName())
                raise InputError(" ".join([*map(str, carried.warnings), nothing]))
            key = target.review.add_from_scan(source.listing, entry.key, source_date, carried, description.identity)
            target.selected = [key]

        if not self._scene.change(take, target):
            return
        if self._scene.current is not source:
            self._scene.say(_("The contour is on {ct}. Choose it to review.").format(ct=target.ct_node.GetName()))
            return
        if target.frame:
            sequences.show_frame(target.ct_node, target.frame)
        views.set_window(target.ct_node, views.users_window(source.ct_node) or LUNG_WINDOW)
        views.show_alone(target.ct_node)
        self._scene.choose(target.ct_node)
        self._scene.change(lambda opened: opened.show(opened.selected))
        self._scene.say(" ".join(map(str, description.warnings)), "warning")
