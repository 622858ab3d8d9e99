"""The PET that goes with the open review: finding it, giving it SUV, and limiting a contour by it."""

import itertools
from functools import partial

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.analysis.uptake import DEFAULT_LIMIT_PERCENT
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.pet import check_could_be_suv
from LungCancerSegLib.files.pet_calibration import PetCalibration
from LungCancerSegLib.pipeline.prompts import UptakeLimit
from LungCancerSegLib.slicer_ui.correcting.mouse_tools import MouseTools
from LungCancerSegLib.slicer_ui.correcting.prompt_queue import PromptQueue, Target
from LungCancerSegLib.slicer_ui.mrml import pet_nodes, views
from LungCancerSegLib.slicer_ui.mrml.dicom_source import dicom_paths
from LungCancerSegLib.slicer_ui.mrml.patients import DicomPatient, note_patient, patient_of
from LungCancerSegLib.slicer_ui.mrml.placed_pet import PlacedPet
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene
from LungCancerSegLib.slicer_ui.pet import pet_alignment
from LungCancerSegLib.slicer_ui.pet.pet_alignment import PetAlignmentCheck, PetFusion, set_suv_window
from LungCancerSegLib.slicer_ui.pet.pet_legend import PetLegend
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, no_job, open_review, require
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.straightening import after_straightening
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.client import Job

_VOLUME = slicer.vtkMRMLScalarVolumeNode
_EVENTS = ("ModifiedEvent", _VOLUME.ImageDataModifiedEvent, _VOLUME.TransformModifiedEvent)


class PetActions(Feature):
    """The actions on a PET: `logic.pet`.

    `node` is the chosen one of the `options`, or None. Once it has SUV, the open review's `pet` measures on it.
    """

    def __init__(self, session: Session, prompts: PromptQueue, tools: MouseTools) -> None:
        super().__init__(session)
        self.options: list[Node] = []
        self.node: Node = None
        self.alignment_check = PetAlignmentCheck()
        self._prompts, self._tools = prompts, tools
        self._fusion, self._legend = PetFusion(), PetLegend()
        self._opened: OpenReview | None = None
        self._observers = slicer.util.VTKObservationMixin()
        self._watched: list[Node] = []
        self._failures: dict[object, str] = {}
        self._patients: dict[object, DicomPatient | None] = {}
        # A run tells the CT's frame of reference.
        self._events.on(Changed.REVIEW | Changed.SCENE | Changed.JOB, self._find_pet)

    @property
    def error(self) -> str:
        """Why the chosen PET is not shown, or has no SUV."""
        return self.alignment_check.error or self._failures.get(self.node and pet_nodes.voxels_stamp(self.node), "")

    @property
    def is_shown(self) -> bool:
        return bool(self.node) and views.is_shown(self.node)

    def _one_contour(self) -> None:
        is_one = len(open_review(self).selected) == 1 and not self._tools.new_role
        require(is_one, _("Select one contour to limit."))

    @action(needs=[open_review])
    def choose(self, node: Node) -> bool:
        def choose(opened: OpenReview) -> None:
            if node not in pet_nodes.possible_pets():
                raise InputError(_("That volume is no PET."))
            pet_alignment.note_chosen(node, opened)
            self._failures.pop(pet_nodes.voxels_stamp(node), None)
            self._find_pet()

        return self._scene.change(choose)

    @action(_("Yes, use this PET"), needs=[open_review])
    def confirm(self) -> bool:
        """Records that the chosen PET goes with this CT and, if it has no DICOM header, that it holds SUV."""

        def confirm(opened: OpenReview) -> None:
            if not (is_in_scene(self.node) and self.alignment_check.can_confirm):
                raise InputError(self.error or _("There is no PET to confirm."))
            if not (pet_nodes.is_dicom_pet(self.node) or pet_nodes.calibration_of(self.node)):
                check_could_be_suv(volume := pet_nodes.voxels_of(self.node))
                _keep(self.node, PetCalibration.declared(volume.grid))
            pet_alignment.note_aligned(self.node, opened)
            self._find_pet()

        self._scene.synchronise()
        return self._scene.change(confirm)

    def show(self, shown: bool) -> None:
        if self.node:
            self._fusion.want(shown, self.node)
            self._scene.synchronise()

    @action(
        _("Limit to"),
        _("Removes the part of the selected contour that lies below this share of its SUVmax. It can be undone."),
        needs=[open_review, no_job],
        offered_if=[_one_contour],
        after_corrections=True,
    )
    def limit(self, percent: float = DEFAULT_LIMIT_PERCENT) -> bool:
        """Removes from the selected contour what lies below that share of its SUVmax."""

        def start(opened: OpenReview) -> None:
            self._find_pet()
            if opened.pet is None:
                raise InputError(self.error or _("Load a PET first, and wait for its SUV."))
            entry = opened.selected_entry()
            request = jobs.FindUptakeLimit(entry.mask, opened.pet.suv_around(entry.mask), float(percent))
            self._runner.start(request, _("Limiting"), partial(self._limit_found, Target(opened, entry.key), request))

        return after_straightening(self._session, start)

    def close(self) -> None:
        self.options, self.node, self._opened = [], None, None
        self._watch()
        self._legend.follow(None)

    def _find_pet(self) -> None:
        """Chooses the open review's PET among the scene's volumes, and shows it."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        had_options = bool(self.options)
        opened = self._scene.current if self._scene.current and is_in_scene(self._scene.current.ct_node) else None
        if self._opened and self._opened is not opened:
            self._opened.pet = None
        self._opened, self.node, self.alignment_check = opened, None, PetAlignmentCheck()
        self.options = [node for node in pet_nodes.possible_pets() if node is not opened.ct_node] if opened else []
        if opened and self.options:
            self._choose_best(opened)
            self._calibrate_next()
        if opened:
            opened.pet = self._placed(opened)
        self._watch()
        self._fusion.follow(opened, self.options, self.node if self.alignment_check.alignment else None)
        self._legend.follow(opened.pet if opened else None)
        if had_options or self.options:
            self._events.send(Changed.PET)

    def _watch(self) -> None:
        if self.options != self._watched:
            self._observers.removeObservers()
            self._watched = self.options
            for node, event in itertools.product(self.options, _EVENTS):
                self._observers.addObserver(node, event, self._scene.synchronise_soon)

    def _choose_best(self, opened: OpenReview) -> None:
        """Chooses the PET that the user chose, or else one that is aligned and has SUV."""
        for node in (opened.ct_node, *self.options):
            pet_nodes.note_header(node)
        checks = [pet_alignment.check_alignment(node, self._patient_of(node), opened) for node in self.options]

        def merit(option: tuple[Node, PetAlignmentCheck]) -> tuple[bool, ...]:
            node, check = option
            has_suv = pet_nodes.calibration_of(node) is not None
            return pet_alignment.is_chosen(node, opened), bool(check.alignment), check.can_confirm, has_suv

        self.node, self.alignment_check = max(zip(self.options, checks, strict=True), key=merit)
        if self.alignment_check.alignment == "transform":
            pet_alignment.note_aligned(self.node, opened)

    def _patient_of(self, node: Node) -> DicomPatient | None:
        stamp = pet_nodes.voxels_stamp(node)
        if not self._patients.get(stamp):
            self._patients[stamp] = patient_of(node)
            note_patient(node, self._patients[stamp])
        return self._patients[stamp]

    def _placed(self, opened: OpenReview) -> PlacedPet | None:
        calibration, known = self.node and pet_nodes.calibration_of(self.node), opened.pet
        if not (calibration and self.alignment_check.alignment):
            return None
        parts = (self.node, opened.ct_node, calibration, self.alignment_check.alignment)
        is_same = known and (known.node, known.ct_node, known.calibration, known.alignment) == parts
        return known if is_same else PlacedPet(*parts)

    def _calibrate_next(self) -> None:
        """Asks for the SUV of one PET at a time, the chosen one first."""
        for node in filter(pet_nodes.is_dicom_pet, [self.node, *self.options]):
            stamp = pet_nodes.voxels_stamp(node)
            if self._runner.client.has_job(jobs.CalibratePet):
                return
            if stamp in self._failures or pet_nodes.calibration_of(node):
                continue
            if paths := dicom_paths(node):
                request = jobs.CalibratePet(pet_nodes.voxels_of(node), paths)
                self._runner.submit(Job(request, partial(self._calibrated, node, stamp), partial(self._refused, stamp)))
            else:
                self._failures[stamp] = _("The PET's DICOM files are gone, so it has no SUV. Load it again from them.")

    def _calibrated(self, node: Node, stamp: object, calibration: PetCalibration) -> None:
        if is_in_scene(node) and pet_nodes.voxels_stamp(node) == stamp:
            _keep(node, calibration)
        self._find_pet()

    def _refused(self, stamp: object, reason: str) -> None:
        self._failures[stamp] = reason
        self._find_pet()

    def _limit_found(self, target: Target, request: jobs.FindUptakeLimit, limit: UptakeLimit) -> None:
        self._scene.synchronise()
        if target.opened is self._scene.current and target.entry and target.entry.mask is request.mask:
            text = _("Limited to {percent:g} % of SUVmax, which is an SUV of {suv:.1f}.")
            self._scene.say(text.format(percent=limit.percent, suv=limit.suv_max * limit.percent / 100))
            self._prompts.add(target, limit)
        else:
            self._scene.say(_("The contour changed meanwhile, so it was not limited. Try again."), "error")


def _keep(node: Node, calibration: PetCalibration) -> None:
    pet_nodes.keep_calibration(node, calibration)
    set_suv_window(node, calibration)
