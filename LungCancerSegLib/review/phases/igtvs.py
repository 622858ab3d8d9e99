"""IGTVs: each is the union of one lesion's contours on the phases of a 4D-CT, and follows them."""

from dataclasses import replace

from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.analysis.tidying import without_pinholes
from LungCancerSegLib.files.contours.conventions import igtv_name
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.naming import draft_title
from LungCancerSegLib.review.record import Adopted, Contour, Lesion, Record


def with_updated_igtvs(before: Record, after: Record, ct: Volume) -> Record:
    """`after`, with each IGTV rebuilt and pending if its lesion's phases or name changed. `ct` is any of the images."""
    for igtv in after.igtvs:
        old, new = before.lesion(igtv.igtv_of), after.lesion(igtv.igtv_of)
        if not (old and new and before.lesion(igtv.key)):
            continue
        (image_key,) = igtv.contours
        is_renamed = new.name not in ("", old.name) and igtv.name == igtv_name(old.name)
        if is_renamed:
            name = igtv_name(new.name)
            igtv = replace(igtv, role=new.role, name=name, title=draft_title(name))
            after = after.with_lesions(replace(new, title=draft_title(new.name)))
        if is_renamed or phase_masks(before, new.key) != phase_masks(after, new.key):
            after = after.with_lesions(rebuilt_igtv(after, igtv, image_key, ct))
    return after


def rebuilt_igtv(record: Record, igtv: Lesion, image_key: str, ct: Volume) -> Lesion:
    """The IGTV as the union of its lesion's phases, on that image. What was added to it or cut from it stays so."""
    image = record.images[image_key]
    joined = mask = without_pinholes(union(list(phase_masks(record, igtv.igtv_of).values()), image.fingerprint.grid))
    lesion, old = record.lesion(igtv.igtv_of), next(iter(igtv.contours.values()), None)
    adopted = Adopted(lesion.name if lesion else "", joined, "union")
    merged_in: list[Adopted] = []
    if old:
        merged_in = [each for each in old.adopted if each.how != "union"]
        old_union = union_of_phases(old)
        added, removed = subtract(old.mask, old_union.mask), subtract(old_union.mask, old.mask)
        mask = subtract(union([joined, added], image.fingerprint.grid), removed)
    # The image that it lies on is not at hand, and the mean of a blurred tumour would mean little.
    measurements = replace(measure(mask, ct, image.midline_x_mm), mean_hu=None, solid_mm=None)
    contour = replace(
        old or Contour(mask=mask, measurements=measurements),
        mask=mask,
        measurements=measurements,
        state=old.state if old and not old.is_kept else "pending",
        adopted=(adopted, *merged_in),
        corrected=(),
        threshold_percent=None,
    )
    return replace(igtv, contours={image_key: contour})


def phase_masks(record: Record, key: str) -> dict[str, Volume]:
    """The lesion's masks by image key, in breathing order. A rejected or deleted contour is left out."""
    lesion = record.lesion(key)
    contours = lesion.contours if lesion else {}
    return {phase: contours[phase].mask for phase in record.phases if phase in contours and contours[phase].is_kept}


def union_of_phases(igtv: Contour) -> Adopted:
    """The plain union that the IGTV was built from, before any correction of the IGTV itself."""
    return next(adopted for adopted in igtv.adopted if adopted.how == "union")


def subtract(mask: Volume, other: Volume) -> Volume:
    return mask.with_array(mask.array & ~resample(other, mask.grid, "nearest").array).trimmed()
