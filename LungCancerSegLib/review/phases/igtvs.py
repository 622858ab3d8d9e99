"""IGTVs: each is the union of one lesion's contours on the phases of a 4D-CT, and follows them."""

from dataclasses import replace

from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.files.contours.conventions import envelope_name
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.naming import draft_title
from LungCancerSegLib.review.record import Adopted, Contour, Lesion, Record


def with_fresh_envelopes(before: Record, after: Record, ct: Volume) -> Record:
    """An IGTV follows its lesion's phases and name, and is then pending again. `ct` is any of the images."""
    for envelope in after.envelopes:
        old, new = before.lesion(envelope.envelope_of), after.lesion(envelope.envelope_of)
        if not (old and new and before.lesion(envelope.key)):
            continue
        (image_key,) = envelope.contours
        is_renamed = new.name not in ("", old.name) and envelope.name == envelope_name(old.name)
        if is_renamed:
            name = envelope_name(new.name)
            envelope = replace(envelope, role=new.role, name=name, title=draft_title(name))
            after = after.with_lesions(replace(new, title=draft_title(new.name)))
        if is_renamed or phase_masks(before, new.key) != phase_masks(after, new.key):
            after = after.with_lesions(redrawn_on(after, envelope, image_key, ct))
    return after


def redrawn_on(record: Record, envelope: Lesion, image_key: str, ct: Volume) -> Lesion:
    """What someone has added to the IGTV itself, or taken from it, stays so."""
    image = record.images[image_key]
    joined = mask = union(list(phase_masks(record, envelope.envelope_of).values()), image.fingerprint.grid)
    lesion, old = record.lesion(envelope.envelope_of), next(iter(envelope.contours.values()), None)
    adopted = Adopted(lesion.name if lesion else "", joined, "union")
    if old:
        first = union_in(old)
        added, removed = without(old.mask, first.mask), without(first.mask, old.mask)
        mask = without(union([joined, added], image.fingerprint.grid), removed)
    # The image that it lies on is not at hand, and the mean of a blurred tumour would mean little.
    measurements = replace(measure(mask, ct, image.midline_x_mm), mean_hu=None)
    contour = replace(
        old or Contour(mask=mask, measurements=measurements),
        mask=mask,
        measurements=measurements,
        state=old.state if old and not old.is_kept else "pending",
        adopted=(adopted, *(each for each in (old.adopted if old else ()) if each.how != "union")),
        corrected=(),
        threshold_percent=None,
    )
    return replace(envelope, contours={image_key: contour})


def phase_masks(record: Record, key: str) -> dict[str, Volume]:
    """By image, in breathing order. A contour that was rejected or deleted is no part of the IGTV."""
    lesion = record.lesion(key)
    contours = lesion.contours if lesion else {}
    return {phase: contours[phase].mask for phase in record.phases if phase in contours and contours[phase].is_kept}


def union_in(envelope: Contour) -> Adopted:
    return next(adopted for adopted in envelope.adopted if adopted.how == "union")


def without(mask: Volume, other: Volume) -> Volume:
    return mask.with_array(mask.array & ~resample(other, mask.grid, "nearest").array).trimmed()
