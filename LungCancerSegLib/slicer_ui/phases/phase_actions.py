"""The actions on a 4D-CT: showing its phases, carrying a contour through them, and placing the IGTV."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

from slicer.i18n import tr as _

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.conventions import larger_than_gtv, require_gtv
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion import phase_checks
from LungCancerSegLib.motion.igtv_warnings import ABOUT_THE_BREATH
from LungCancerSegLib.review.listing import Entry
from LungCancerSegLib.review.phases import phase_rules
from LungCancerSegLib.review.phases.tracks import Track, phase_warnings, tracks_of
from LungCancerSegLib.slicer_ui.correcting.mouse_tools import MouseTools
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.patients import unstraightened
from LungCancerSegLib.slicer_ui.mrml.scene import Node, is_in_scene, single_shot_timer
from LungCancerSegLib.slicer_ui.phases import phase_carrying, phase_sources
from LungCancerSegLib.slicer_ui.phases.phase_carrying import COMPUTED_NAMES, CarryOutcome, ReadyImage
from LungCancerSegLib.slicer_ui.phases.phase_finding import FoundPhases, PhaseFinder, SceneImage, scene_stamp
from LungCancerSegLib.slicer_ui.phases.phase_sources import NotListedYet, PhaseHeaders, UnreadPhases
from LungCancerSegLib.slicer_ui.state.actions import Feature, Session, action, no_job, open_review, require
from LungCancerSegLib.slicer_ui.state.events import Changed
from LungCancerSegLib.slicer_ui.state.job_runner import require_unchanged
from LungCancerSegLib.slicer_ui.state.open_review import OpenReview
from LungCancerSegLib.slicer_ui.state.straightening import after_straightening

_CINE_PAUSE_MS = 120


class PhaseActions(Feature):
    """The actions on a 4D-CT: `logic.phases`. A batch keeps one scan for each case, so its cases have no phases."""

    def __init__(self, session: Session, tools: MouseTools, is_in_batch: Callable[[], bool]) -> None:
        super().__init__(session)
        self.is_playing = False
        self._tools, self._is_in_batch = tools, is_in_batch
        self._found: tuple[Hashable, list[Node], FoundPhases] = (None, [], FoundPhases())
        self._headers = PhaseHeaders(self._runner, self._find_again)
        self._finder = PhaseFinder(self._headers)
        self._tracks: tuple[object, tuple[Track, ...]] = (None, ())
        self._played: object = None
        self._seen: set[str | None] = set()
        self._cine_timer = single_shot_timer(self._play_on)
        self._events.on(Changed.REVIEW | Changed.SCENE | Changed.JOB | Changed.WORKLIST, self._find_again)
        self._events.on(Changed.REVIEW, lambda: self._seen.add(self.shown))
        interruptions = Changed.REVIEW | Changed.RECORD | Changed.PHASES | Changed.TOOL | Changed.JOB
        self._events.on(interruptions, self._stop_playing_if_interrupted)

    @property
    def found(self) -> FoundPhases:
        """What the scene holds of the open review's 4D-CT."""
        return self._found[2]

    @property
    def warnings(self) -> tuple[Caution, ...]:
        """The warnings about the set of phases: those that its IGTVs carry, or else what their labels say."""
        record = self._scene.current and self._scene.current.record
        return phase_warnings(record) if record and record.igtvs else self.found.warnings

    @property
    def reviews(self) -> list[OpenReview]:
        """The reviews of the phases that contours have been carried through, as far as they are still in the scene."""
        keys = self._scene.current.record.phases if self._scene.current else ()
        return [review for key in keys if (review := self._scene.linked_review_on(key))]

    @property
    def images(self) -> list[SceneImage]:
        """The phases, in breathing order. The review's own stay as they are, unless more have been loaded."""
        own, found = [_image_of(review) for review in self.reviews], self.found.phases
        return list(found) if set(map(_place, own)) < set(map(_place, found)) else own

    @property
    def labels(self) -> list[str]:
        return [image.label for image in self.images]

    @property
    def shown(self) -> str | None:
        """The label of the phase that is shown."""
        place = self._scene.current and _place(_image_of(self._scene.current))
        return next((image.label for image in self.images if _place(image) == place), None)

    @property
    def planning(self) -> OpenReview | None:
        """The review of the image that the IGTVs lie on."""
        return self._scene.planning

    @property
    def planning_choices(self) -> list[SceneImage | str]:
        """The images that the IGTVs could lie on. A text stands for an average or a MIP that would be computed."""
        projections = self._projections
        to_compute = [kind for kind in COMPUTED_NAMES if kind not in [image.label for image in projections]]
        choices: list[SceneImage | str] = [*projections, *to_compute, *self.images, *self.found.others]
        if self.planning and self.planning_choice(choices) is None:
            choices.insert(0, _image_of(self.planning))
        return choices

    def planning_choice(self, choices: Sequence[SceneImage | str]) -> SceneImage | None:
        place = self.planning and _place(_image_of(self.planning))
        return next((each for each in choices if isinstance(each, SceneImage) and _place(each) == place), None)

    @property
    def tracks(self) -> tuple[Track, ...]:
        """The motion of each lesion that has been carried."""
        record = self._scene.current and self._scene.current.record
        if not record:
            self._tracks = (None, ())
        elif record.lesions is not self._tracks[0]:
            self._tracks = (record.lesions, tracks_of(record))
        return self._tracks[1]

    @property
    def track(self) -> Track | None:
        """The motion of the selected contour, or else the first of `tracks`."""
        selected = set(self._scene.current.selected if self._scene.current else ())
        own = (track for track in self.tracks if selected & {track.key, track.igtv_key})
        return next(own, self.tracks[0] if self.tracks else None)

    @property
    def to_carry(self) -> list[Entry]:
        """The contours that are accepted on the shown phase and have no IGTV, or else the selected ones again."""
        opened = self._scene.current
        if opened is None or self.shown is None:
            return []
        accepted = [entry for entry in opened.listing.in_state("accepted") if not entry.igtv_of]
        # A PTV beside the GTV stays behind. Alone, it is kept so that `carry` can say why it refuses.
        accepted = [entry for entry in accepted if not larger_than_gtv(entry.as_segment())] or accepted
        fresh = [entry for entry in accepted if entry.key not in [track.key for track in self.tracks]]
        return fresh or [entry for entry in accepted if entry.key in opened.selected]

    def _a_contour_to_carry(self) -> None:
        require(self.to_carry, _("Accept the contour on this phase first."))

    def _not_playing(self) -> None:
        require(not self.is_playing, _("Stop playing the phases first."))

    def _a_carried_lesion(self) -> Track:
        if self.track is None:
            raise InputError(_("Carry a contour to the other phases first."))
        return self.track

    def _a_pending_phase(self) -> None:
        track = self._a_carried_lesion()
        lesions = (lesion for lesion in open_review(self).record.lesions if lesion.key in (track.key, track.igtv_key))
        states = {contour.state for lesion in lesions for contour in lesion.contours.values()}
        require("pending" in states, _("It is decided on every phase."))

    def _a_planning_image(self) -> None:
        require(self.planning, _("The image that the IGTV lay on is gone. Put the IGTV on another."))

    @action(
        _("Read the breathing phases"),
        _("Slicer has not loaded this 4D-CT phase by phase. This reads each phase from the DICOM files."),
        needs=[no_job],
    )
    def read(self) -> bool:
        """Reads `found.unread` from its DICOM files as one volume for each phase. It returns at once."""
        self._find(self._scene.current)
        if (unread := self.found.unread) is None:
            return self._scene.refuse(
                self.found.error_to_show or _("There is no 4D-CT whose phases are still to be read.")
            )
        self._runner.start_steps(phase_sources.read_phases(unread), _("Starting"), partial(self._read, unread), None)
        self._scene.say("")
        return True

    def show(self, label: str) -> bool:
        """Shows the phase, and keeps the active tool."""
        self.play(False)
        image, tool = next((image for image in self.images if image.label == label), None), self._tools.tool
        if image is None:
            return self._scene.refuse(_("There is no phase {label} in the scene.").format(label=label))
        self._turn_to(image)
        return self._tools.use(tool) if tool else True

    @action(_("IGTV"), _("Shows the union of the phases."), offered_if=[_a_planning_image])
    def show_igtv(self) -> bool:
        self.play(False)
        track, planning = self.track, self.planning
        if track and planning:
            self._scene.show_image(planning.listing.image_key)
            self._scene.change(lambda opened: setattr(opened, "selected", [track.igtv_key]))
        return bool(track and planning)

    def show_next_pending(self, keys: Sequence[str]) -> None:
        opened = self._scene.current
        if opened and len(keys) == 1 and not opened.listing.in_state("pending"):
            self._scene.show_image(phase_rules.next_pending_image(opened.record, keys[0], opened.listing.image_key))

    @action(_("Play"), _("Shows the phases in a loop. Esc stops it."), offered_if=[no_job])
    def play(self, on: bool = True) -> bool:
        """Shows the phases in a loop, until it is stopped or anything is done to the review."""
        on = on and len(self.images) > 1
        if on != self.is_playing:
            if on:
                self._tools.end_tool()
            self.is_playing, self._played = on, self._scene.current and self._scene.current.record.lesions
            if on:
                self._cine_timer.start(0)
            else:
                self._cine_timer.stop()
            self._events.send(Changed.PHASES)
        return True

    @action(
        _("Carry to all phases"),
        _("Carries the accepted contours of this phase to all the others, and joins them into IGTVs."),
        needs=[open_review, no_job],
        offered_if=[_not_playing, _a_contour_to_carry],
        after_corrections=True,
    )
    def carry(self) -> bool:
        """Carries `to_carry` to all other phases, and lists the IGTVs. It returns at once, and is one step for undo."""

        def start(opened: OpenReview) -> None:
            self._find(opened)
            images, entries = self.images, self.to_carry
            if len(images) < 2 or self.shown is None:
                raise InputError(self._why_no_phases())
            self._a_contour_to_carry()
            for entry in entries:
                require_gtv(entry.as_segment())
            if len(images) < len(opened.record.phases):
                raise InputError(_("Some of the phases are no longer in the scene."))
            missing, warnings = self.found.missing, self.found.warnings
            if len(images) == len(self.reviews):
                missing = opened.record.missing_phases
                warnings = tuple(each for each in phase_warnings(opened.record) if each.kind in ABOUT_THE_BREATH)
            projections = None if self.planning else self._preferred_projections()
            steps = phase_carrying.carry_through(self._scene, opened, entries, images, warnings, projections)
            self._runner.start_steps(steps, _("Starting"), partial(self._carried, opened, entries, missing), opened)

        self.play(False)
        return after_straightening(self._session, start)

    @action(
        _("Accept all"),
        _("Accepts this tumour on every phase, and its IGTV. Look at each phase first."),
        needs=[_a_carried_lesion],
        offered_if=[_a_pending_phase],
        after_corrections=True,
    )
    def accept_all(self) -> bool:
        """Accepts the lesion of `track` on every phase on which it is pending, and its IGTV."""
        self._tools.end_tool()
        self.play(False)
        track = self._a_carried_lesion()
        unseen = [label for label in _labels_in_state(track, "pending") if label not in self._seen]
        worked = self._scene.change(lambda opened: phase_rules.accept_everywhere(opened.review, track.key))
        if worked and unseen:
            text = _("Accepted, but you have not looked at these phases: {labels}. Play shows them.")
            self._scene.say(text.format(labels=", ".join(unseen)), "warning")
        return worked

    @action(
        tip=_("The IGTV is shown on this image, and exported on its series."),
        needs=[_a_carried_lesion, no_job],
        after_corrections=True,
    )
    def plan_on(self, target: SceneImage | Node | str) -> bool:
        """Puts the IGTVs on "average", "mip", the phase with that label, or a volume in the phases' frame."""

        def start(opened: OpenReview) -> None:
            self._find(opened)
            if not (opened.record.igtvs and self.reviews):
                raise InputError(_("Carry a contour to the other phases first."))
            image = self._image_called(target)
            if isinstance(image, str) and len(self.reviews) < len(opened.record.phases):
                raise InputError(_("Some of the phases are no longer in the scene."))
            known = [(each, each.listing.image) for each in self.reviews]
            phases = [ReadyImage(each, own.label, own.scan) for each, own in known if own.scan]
            contours = (contour for lesion in opened.record.igtvs for contour in lesion.contours.values())
            masks = [contour.mask for contour in contours if contour.is_kept]
            steps = phase_carrying.prepare_planning_image(
                self._scene, phases, image, masks, not phase_warnings(opened.record)
            )
            self._runner.start_steps(steps, _("Starting"), partial(self._prepared, opened), opened)

        self.play(False)
        return self._scene.change(start)

    def _find_again(self) -> None:
        self._find(self._scene.current)
        self._events.send()

    def _stop_playing_if_interrupted(self) -> None:
        opened = self._scene.current
        if self.is_playing:
            is_changed = opened is None or (opened.record.igtvs and opened.record.lesions is not self._played)
            if is_changed or len(self.images) < 2 or self._tools.tool or self._runner.activity:
                self.play(False)

    def _find(self, opened: OpenReview | None) -> None:
        anchor = next(iter(self.reviews), opened)
        if self._is_in_batch():
            if self._found[0] is not None:
                self._events.add(Changed.PHASES)
            self._found = (None, [], FoundPhases())
            return
        stamp = scene_stamp()
        node = unstraightened(anchor.ct_node) if anchor and is_in_scene(anchor.ct_node) else None
        if not stamp:
            self._headers.forget()
        if stamp == self._found[0] and node in self._found[1]:
            return
        if self._found[0] is None and self._headers.is_busy:
            return
        self._events.add(Changed.PHASES)
        try:
            found = self._finder.find(node)
            self._found = (stamp, [node, *(image.ct_node for image in found.phases)], found)
        except NotListedYet:
            self._found = (None, [], FoundPhases(error=_("The DICOM headers are still being read. Try again.")))

    def _why_no_phases(self) -> str:
        if self.found.unread:
            return _("Slicer has not loaded this 4D-CT phase by phase. Press Read the breathing phases first.")
        return self.found.error or _("Choose one of the breathing phases of a 4D-CT first.")

    def _read(self, unread: UnreadPhases, cts: dict[str, Volume]) -> None:
        if all(map(is_in_scene, unread.sources)):
            first = phase_sources.add_to_scene(unread, cts)
            views.show_alone(first)
            self._scene.choose(first)

    @property
    def _projections(self) -> list[SceneImage]:
        """The averages and MIPs, without any that was computed for another review, and so from other phases."""
        own = [each.ct_node for each in self._scene.linked_reviews(self._scene.current)] if self._scene.current else []
        return [image for image in self.found.projections if not image.is_computed or image.ct_node in own]

    def _preferred_projections(self) -> list[SceneImage]:
        """The scanner's average, then its MIP, then those that were computed."""
        return sorted(self._projections, key=lambda image: (image.is_computed, image.label != "average"))

    def _image_called(self, target: SceneImage | Node | str) -> SceneImage | str:
        for choice in self.planning_choices:
            if target == choice or (isinstance(choice, SceneImage) and target in (choice.label, choice.ct_node)):
                return choice
        raise InputError(_("The IGTV can lie only on the average, the MIP, a phase or another CT of the same study."))

    def _turn_to(self, image: SceneImage) -> None:
        own = next((review for review in self.reviews if _place(_image_of(review)) == _place(image)), None)
        self._scene.turn_to(own.ct_node if own else image.ct_node, image.frame)

    def _play_on(self) -> None:
        images, shown = self.images, self.shown
        if self.is_playing and images:
            self._turn_to(images[(self.labels.index(shown) + 1) % len(images) if shown else 0])
        if self.is_playing:
            self._cine_timer.start(_CINE_PAUSE_MS)

    def _carried(self, start: OpenReview, entries: Sequence[Entry], missing: Sequence[str], done: CarryOutcome) -> None:
        ready = [*done.phases, *filter(None, [done.planning])]
        kept: list[str] = []
        before = tracks_of(start.record)

        def take(_start: OpenReview) -> None:
            now = {entry.key: entry.mask for entry in start.listing.in_state("accepted")}
            if any(now.get(entry.key) is not entry.mask for entry in entries):
                raise InputError(_("The contour was changed while it was carried. Accept it and carry it again."))
            if done.planning is None and start.record.planning_key:
                image = start.record.images[start.record.planning_key]
                masks = [arrival.carried.mask for each in done.arrivals.values() for arrival in each]
                phase_checks.require_covered(image.label or "other", image.fingerprint.grid, masks)
            keys = self._join(start, ready)
            planning_key = keys[-1] if done.planning else start.record.planning_key or ""
            if done.planning:
                phase_rules.plan_on(start.review, planning_key)
            phases = keys[: len(done.phases)]
            phase_rules.add_carried(
                start.review, phases, missing, done.arrivals, planning_key, done.warnings, done.starts
            )
            contours = [lesion.contours for lesion in start.record.lesions if lesion.key in done.arrivals]
            for key, phase in zip(keys, done.phases, strict=False):
                if phase.opened is not start and any(phase_rules.is_reviewers_work(each[key]) for each in contours):
                    kept.append(phase.label)
            start.selected = [entries[0].key]

        if not self._scene.change(take, start):
            return
        if not start.is_linked_with(self._scene.current):
            self._scene.say(_("The contour has been carried through the other 4D-CT. Choose one of its phases."))
            return
        self._seen.clear()
        self._scene.show_image(start.record.planning_key)
        scan_warnings = [*map(str, done.scan_warnings), *_lost_acceptances(before, self.tracks)]
        if kept:
            scan_warnings.append(
                _("Your own contours were kept on these phases: {labels}.").format(labels=", ".join(kept))
            )
        self._scene.say(" ".join(scan_warnings), "warning")

    def _prepared(self, opened: OpenReview, ready: ReadyImage) -> None:
        def move(_opened: OpenReview) -> None:
            phase_rules.plan_on(opened.review, self._join(opened, [ready])[0])

        if self._scene.change(move, opened) and opened.is_linked_with(self._scene.current):
            self.show_igtv()

    def _join(self, opened: OpenReview, images: Sequence[ReadyImage]) -> list[str]:
        for image in images:
            require_unchanged(image.opened)
        for image in images:
            image.opened.sync.pull()
        return [opened.join(i.opened, i.scan, i.label, _image_of(i.opened).is_computed) for i in images]


def _labels_in_state(track: Track, state: str) -> list[str]:
    return [phase.label for phase in track.phases if phase.state == state]


def _lost_acceptances(before: Sequence[Track], after: Sequence[Track]) -> Iterator[str]:
    """A message for each lesion that was accepted on phases on which it is now pending."""
    accepted = {track.key: _labels_in_state(track, "accepted") for track in before}
    for track in after:
        if anew := [label for label in _labels_in_state(track, "pending") if label in accepted.get(track.key, ())]:
            text = _("{name} was outlined anew on these phases, which you had accepted: {labels}. Ctrl+Z undoes it.")
            yield text.format(name=track.name, labels=", ".join(anew))


def _image_of(review: OpenReview) -> SceneImage:
    return SceneImage(review.ct_node, review.frame, review.listing.image.label)


def _place(image: SceneImage) -> tuple[Node, str]:
    """Identifies an image. It is the same for a volume and its straightened copy."""
    return unstraightened(image.ct_node), image.frame
