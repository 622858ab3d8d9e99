"""The check before export: what may be wrong with a set of contours. Every route to the planning system runs it.

A warning is one of three sorts. A serious one makes the contour probably wrong, and stops any export until it is
acknowledged. A minor one is only recorded. The rest need a look: the panel asks for that, and a command prints them.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, volume_cm3
from LungCancerSegLib.analysis.shape import SHAPE_KINDS, shape_warnings
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import SettingNeeded
from LungCancerSegLib.files.contours.conventions import is_igtv, is_tumour, named_role, named_target, role_of, target_of
from LungCancerSegLib.files.contours.labelmaps import mask_within
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.phase_names import ABOUT_PROJECTIONS
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.contour_warnings import with_contour_warnings

SERIOUS = frozenset(
    {
        *("detached_part", "specks", "skipped_slices", "outside_body", "both_lungs", "only_lung"),
        *("cut_off", "outside_scan"),
        *("unlikely", "rejected"),
        *("missing_phases", "same_phase", "empty_phase", "phases_changed"),
        *("other_voxels", "other_patient_id", "unsure_alignment", "nothing_there", "copy_of_scan"),
        *("unreadable_warnings", "earlier_warning"),
    }
)
MINOR = frozenset(
    {
        *("metal", "metal_nearby", "thick_slices", "unusual_densities", "cone_beam", "no_chest", "lungs_cut_off"),
        *("skewed_axes", "stray_images", "repeated_slices", "other_scans"),
    }
)
_SET_KINDS = ("overlap", "several_primaries", "no_primary", "one_phase")


@dataclass(frozen=True)
class Concern:
    """Something to look at before exporting. `kind` is a warning's, and docs/dicom-export.md lists them.

    `keys` are the contours that it is about. One about the whole scan has no keys and no point. `image_key` is set if
    it is about another image than the one that is exported.
    """

    kind: str
    text: str
    keys: tuple[str, ...] = ()
    point_lps_mm: tuple[float, ...] | None = None
    image_key: str = ""

    @property
    def is_serious(self) -> bool:
        return self.kind in SERIOUS


class Unacknowledged(SettingNeeded):
    """Nothing was exported, because nobody has acknowledged all of `concerns`."""

    def __init__(self, concerns: tuple[Concern, ...]) -> None:
        remedy = "Nothing was exported. Correct this, or acknowledge it{how}."
        super().__init__(" ".join([*(concern.text for concern in concerns), remedy]), "acknowledge")
        self.args = (concerns,)
        self.concerns = concerns


@dataclass(frozen=True)
class CheckedContours:
    """The outcome of the check. `segments` have all their warnings, the minor ones too, the most serious first."""

    segments: dict[str, Segment]
    concerns: tuple[Concern, ...]


def check_contours(segments: Mapping[str, Segment], scan: Scan, beside: Sequence[str] = ()) -> CheckedContours:
    """Checks contours, by any keys, that will be exported together `beside` these ROI names. Organs are not checked."""
    checked = {key: _with_own_warnings(segment, scan) for key, segment in segments.items()}
    tumours = {key: each for key, each in checked.items() if is_tumour(each) and each.mask.array.any()}
    set_concerns = [
        *_overlap_concerns(tumours),
        *_role_concerns(tumours, beside),
        *_motion_concerns(tumours, scan, beside),
    ]
    concerns = [
        *set_concerns,
        *(each for key, segment in checked.items() for each in _contour_concerns(key, segment, scan)),
    ]
    on_projection = [each for each in scan.warnings if each.kind in ABOUT_PROJECTIONS]
    for key in (key for key, each in tumours.items() if not is_igtv(each)):
        concerns += [Concern(each.kind, str(each)) for each in on_projection]
        checked[key] = checked[key].warned(on_projection)
    for key, segment in checked.items():
        segment = segment.warned(Caution(each.kind, each.text) for each in set_concerns if key in each.keys)
        warnings = sorted(segment.warnings, key=lambda each: (each.kind not in SERIOUS, each.kind in MINOR))
        checked[key] = replace(segment, warnings=tuple(warnings))
    return CheckedContours(checked, tuple(dict.fromkeys(concerns)))


def warned_if_named_igtv(outline: Segment, scan: Scan) -> Segment:
    """Warns of a model's outline on one image that has been given an IGTV's name. On a MIP, that is what it is."""
    if not is_igtv(outline) or any(warning.kind == "projection" for warning in scan.warnings):
        return outline
    text = "{subject} is named as an IGTV, but was outlined on one image, so it may not cover the breath."
    return outline.warned([Caution("missing_phases", text)])


def concern_at(place: Volume, kind: str, text: str, keys: Sequence[str]) -> Concern:
    """A concern whose point lies inside the mask `place`."""
    point = tuple(inner_point_lps_mm(place).round(2).tolist()) if place.array.any() else None
    return Concern(kind, text, tuple(keys), point)


def _with_own_warnings(segment: Segment, scan: Scan) -> Segment:
    """The contour with the warnings about itself. Those about its last export's set or scan are found anew."""
    of_scan = [each for each in scan.warnings if each.kind in ABOUT_PROJECTIONS]
    own = (w for w in segment.warnings if w.kind not in _SET_KINDS and replace(w, subject="") not in of_scan)
    segment = replace(segment, warnings=tuple(own))
    return with_contour_warnings(segment, scan.ct, scan.chest) if is_tumour(segment) else segment


def _contour_concerns(key: str, segment: Segment, scan: Scan) -> Iterator[Concern]:
    warnings = [warning for warning in segment.warnings if warning.kind not in MINOR]
    mask, places = mask_within(segment.mask, scan.ct.grid), {}
    if mask.array.any() and any(warning.kind in SHAPE_KINDS for warning in warnings):
        places = {found.warning.kind: found.place for found in shape_warnings(mask, scan.chest)}
    for warning in warnings:
        yield concern_at(places.get(warning.kind, mask), warning.kind, str(warning), [key])


def _overlap_concerns(tumours: Mapping[str, Segment]) -> Iterator[Concern]:
    """A concern for each two tumours that overlap. An IGTV is meant to hold its GTV, so only equal targets count."""
    by_size = sorted(tumours.items(), key=lambda pair: -volume_cm3(pair[1].mask))
    for (larger_key, larger), (smaller_key, smaller) in itertools.combinations(by_size, 2):
        if (target_of(larger) or "GTV") != (target_of(smaller) or "GTV"):
            continue
        mask = smaller.mask
        shared = mask.with_array(mask.array & resample(larger.mask, mask.grid, "nearest").array)
        if shared.array.any():
            text = (
                f"{larger.name} and {smaller.name} overlap by {volume_cm3(shared):.2f} cm³, "
                f"which is {100 * volume_cm3(shared) / volume_cm3(mask):.0f} % of {smaller.name}."
            )
            yield concern_at(shared, "overlap", text, [larger_key, smaller_key])


def _role_concerns(tumours: Mapping[str, Segment], beside: Sequence[str]) -> Iterator[Concern]:
    for target in ("GTV", "IGTV"):
        keys = [key for key, each in tumours.items() if (role_of(each), target_of(each)) == ("primary", target)]
        if len(keys) > 1:
            text = f"{len(keys)} contours are marked as primary: {', '.join(tumours[key].name for key in keys)}."
            yield concern_at(tumours[keys[1]].mask, "several_primaries", text, keys)
    has_one_beside = any(named_target(name) in ("GTV", "IGTV") and named_role(name) != "node" for name in beside)
    if tumours and not has_one_beside and all(role_of(each) == "node" for each in tumours.values()):
        text = (
            f"Only nodes are exported, without a primary tumour: {', '.join(each.name for each in tumours.values())}."
        )
        yield concern_at(next(iter(tumours.values())).mask, "no_primary", text, list(tumours))


def _motion_concerns(tumours: Mapping[str, Segment], scan: Scan, beside: Sequence[str]) -> Iterator[Concern]:
    targets = {*map(target_of, tumours.values()), *map(named_target, beside)}
    if tumours and scan.series and scan.series.is_breathing_phase and not targets & {"IGTV", "ITV"}:
        names = ", ".join(each.name for each in tumours.values())
        text = f"This CT is one phase of a breath, and no IGTV is accepted, so the motion of {names} is not covered."
        yield concern_at(next(iter(tumours.values())).mask, "one_phase", text, list(tumours))
