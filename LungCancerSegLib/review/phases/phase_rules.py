"""The rules of a review that span the images of a 4D-CT."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from LungCancerSegLib.analysis.measurements import Measurements
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.conventions import igtv_name
from LungCancerSegLib.imaging.identity import ScanIdentity
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.pipeline.result import now
from LungCancerSegLib.review import naming
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.review.phases.igtvs import rebuilt_igtv
from LungCancerSegLib.review.record import Adopted, Contour, Lesion, Record
from LungCancerSegLib.review.review import Review


@dataclass(frozen=True)
class CarriedContour:
    """A contour as it was carried to one phase, and its size there."""

    carried: Carried
    measurements: Measurements


def join(review: Review, other: Review, scan: ScanIdentity, label: str = "", is_computed: bool = False) -> str:
    """Adds the other review's image, with all work on it, to this record, and returns its key. It has no undo."""
    if other.history is not review.history:
        check_can_join(review, other)
        other.record_time()
        image_key, own = f"image-{len(review.record.images) + 1}", other.listing
        lesions = [
            replace(lesion, **names, contours={image_key: lesion.contours[own.image_key]})
            for lesion, names in zip(other.record.lesions, _unused_keys(review.history.states), strict=False)
        ]
        review.history.amend(
            lambda record: replace(record, images=record.images | {image_key: own.image}).with_lesions(*lesions)
        )
        other.share(review.history, image_key)
    image_key, midline_x_mm = other.listing.image_key, review.listing.midline_x_mm
    facts = {"scan": scan.without_patient(), "label": label, "is_computed": is_computed, "midline_x_mm": midline_x_mm}
    review.history.amend(lambda record: record.with_image(image_key, **facts))
    return image_key


def check_can_join(review: Review, other: Review) -> None:
    if other.history is not review.history and len(other.record.images) > 1:
        raise InputError("One of these volumes is part of the review of another 4D-CT. Load a copy of it.")


def add_carried(
    review: Review,
    phases: Sequence[str],
    missing_phases: Sequence[str],
    arrivals: Mapping[str, Sequence[CarriedContour]],
    planning_key: str,
    phase_warnings: tuple[Caution, ...] | None = None,
    starts: Mapping[str, Adopted] | None = None,
) -> list[str]:
    """Lists lesions of the review's own phase on all `phases`, as one step. Returns the keys of their IGTVs.

    `arrivals` are by lesion, with one for each phase. What a person has corrected or rejected on a phase stays.
    `phase_warnings` and `starts` are the `Record`'s.
    """
    review.record_time()
    record = replace(review.record, phases=tuple(phases), missing_phases=tuple(missing_phases))
    record = replace(record, phase_warnings=phase_warnings, starts={**record.starts, **(starts or {})})
    unused_keys, igtv_keys = _unused_keys(review.history.states), []
    for key, each in arrivals.items():
        for image_key, arrival in zip(phases, each, strict=True):
            record = _with_arrival(record, review.listing, key, image_key, arrival)
        lesion = _lesion(record, key)
        name = igtv_name(lesion.name)
        igtv = next((other for other in record.igtvs if other.igtv_of == key), None) or Lesion(
            **next(unused_keys),
            title=naming.draft_title(name),
            role=lesion.role,
            name=name,
            igtv_of=key,
            contours={},
        )
        igtv = rebuilt_igtv(record, igtv, planning_key, review.ct)
        contours = {planning_key: replace(igtv.contours[planning_key], state="pending", reason=None)}
        record = record.with_lesions(
            replace(lesion, title=naming.draft_title(lesion.name)), replace(igtv, contours=contours)
        )
        igtv_keys.append(igtv.key)
    review.commit(record, next(iter(arrivals)))
    return igtv_keys


def is_reviewers_work(contour: Contour) -> bool:
    """Whether a person drew, changed or rejected the contour, so that carrying again must leave it alone."""
    only_carried = [each.how for each in contour.adopted] == ["from_phase"] and not contour.sources
    return contour.is_listed and (contour.state == "rejected" or contour.is_changed or not only_carried)


def plan_on(review: Review, image_key: str) -> None:
    """Moves the IGTVs to that image. If its grid is the same, they keep their decisions."""
    record, old_key = review.record, review.record.planning_key
    if old_key in (None, image_key):
        return
    is_same_grid = record.images[old_key].fingerprint.grid.matches(record.images[image_key].fingerprint.grid)
    taken = [entry.name.lower() for entry in Listing.of(record, image_key).in_state("accepted")]
    moved = [
        replace(igtv, contours={image_key: igtv.contours[old_key]})
        if is_same_grid and igtv.name.lower() not in taken
        else rebuilt_igtv(record, igtv, image_key, review.ct)
        for igtv in record.igtvs
    ]
    review.commit(record.with_lesions(*moved), moved[0].key)


def accept_everywhere(review: Review, key: str) -> None:
    """Accepts the lesion's pending contours on every phase, and its IGTV, as one step."""
    review.record_time()
    record = review.record
    for lesion in (lesion for lesion in review.record.lesions if key in (lesion.key, lesion.igtv_of)):
        pending = [image for image, contour in lesion.contours.items() if contour.state == "pending"]
        if empty := [image for image in pending if not lesion.contours[image].mask.array.any()]:
            place = record.images[empty[0]].label or "its image"
            raise InputError(f"{lesion.title} is empty on {place}. Outline it there, or reject it there.")
        if pending:
            acceptance: dict[str, Any] = {"state": "accepted", "reviewer": review.reviewer, "time": now()}
            contours = lesion.contours | {image: replace(lesion.contours[image], **acceptance) for image in pending}
            entry = Listing.of(record, pending[0]).entry(lesion.key)
            assert entry is not None
            name = review.name_if_accepted(entry)
            style = review.conventions.style_of(name)
            record = record.with_lesions(replace(lesion, name=name, site_style=style, contours=contours))
    if record is not review.record:
        review.commit(record, key)


def image_of_step(before: Record, after: Record, key: str, shown: str) -> str:
    """The key of an image on which an undo or redo changed this lesion. The shown image is preferred."""
    old, new = (lesion.contours if (lesion := record.lesion(key)) else {} for record in (before, after))
    changed = [image for image in new if new[image] is not old.get(image)] or list(new) or [shown]
    return shown if shown in changed else changed[0]


def next_pending_image(record: Record, key: str, shown: str) -> str | None:
    """The key of the next phase on which the carried lesion is pending, or else of its pending IGTV's image."""
    igtv = next((igtv for igtv in record.igtvs if igtv.igtv_of == key), None)
    if igtv is None or shown not in record.phases:
        return None
    start, contours = record.phases.index(shown), _lesion(record, key).contours
    order = [(image, contours.get(image)) for image in (*record.phases[start:], *record.phases[:start])]
    return next((image for image, c in (*order, *igtv.contours.items()) if c and c.state == "pending"), None)


def _with_arrival(record: Record, start: Listing, key: str, image_key: str, arrival: CarriedContour) -> Record:
    lesion, carried = _lesion(record, key), arrival.carried
    present = lesion.contours.get(image_key)
    if image_key == start.image_key or (present and is_reviewers_work(present)):
        return record
    if duplicate := _accepted_duplicate(record, lesion, image_key, carried):
        contour = duplicate.contours[image_key]
        record = record.with_lesions(replace(duplicate, contours={}))
    else:
        contour = Contour(
            mask=carried.mask,
            measurements=arrival.measurements,
            adopted=(Adopted(start.image.label, carried.mask, "from_phase", carried.warnings),),
            correctors=tuple(filter(None, [carried.model_sha256])),
        )
    return record.with_lesions(replace(lesion, contours=lesion.contours | {image_key: contour}))


def _accepted_duplicate(record: Record, lesion: Lesion, image_key: str, carried: Carried) -> Lesion | None:
    """Another lesion that is the same tumour: one that was already accepted on that phase, under the same name."""
    for other in record.lesions:
        contour = other.contours.get(image_key) if len(other.contours) == 1 else None
        if contour and contour.state == "accepted" and other.name == lesion.name and dice(contour.mask, carried.mask):
            return other
    return None


def _unused_keys(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """The `key` and `number` of one new lesion after another."""
    lesions = [lesion for record in records for lesion in record.lesions]
    numbers, keys = {lesion.number for lesion in lesions}, {lesion.key for lesion in lesions}
    free = (n for n in itertools.count(1) if n not in numbers and f"Candidate_{n}" not in keys)
    return ({"key": f"Candidate_{number}", "number": number} for number in free)


def _lesion(record: Record, key: str) -> Lesion:
    lesion = record.lesion(key)
    assert lesion is not None
    return lesion
