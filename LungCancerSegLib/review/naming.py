"""TG-263 names and Slicer's terminology for accepted contours."""

import itertools
import re
from collections.abc import Collection
from typing import get_args

from LungCancerSegLib.analysis.measurements import Side
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.conventions import VALID_NAME, RoleNames, standard_colour
from LungCancerSegLib.imaging.segment import Colour, Role, Segment

_TYPES = {
    "primary": "SCT^86049000^Neoplasm, Primary",
    "node": "SCT^14799000^Neoplasm, Secondary",
    "other": "SCT^108369006^Neoplasm",
}
_SIDES = {"left": "SCT^7771000^Left", "right": "SCT^24028007^Right"}
_NO_CODE = "^^"

IGTV_STEMS = RoleNames("IGTVp", "IGTVn", "IGTV")


def free_name(role: Role, wanted: str, taken: Collection[str], stems: RoleNames) -> str:
    """A name that is not taken: `wanted`, or else the first free one of GTVp, GTVp2, ... or GTVn1, GTVn2, ..."""
    stem, caret, suffix = getattr(stems, role).partition("^")
    numbered = (f"{stem}{'' if (role, n) == ('primary', 1) else n}{caret}{suffix}" for n in itertools.count(1))
    return next(name for name in itertools.chain([wanted], numbered) if name and not _is_taken(name, taken))


def default_title(number: int) -> str:
    return f"Candidate {number}"


def draft_title(name: str) -> str:
    """The title of a contour that has a name, but is not accepted."""
    return f"{name} draft"


def is_standard(name: str, stems: RoleNames) -> bool:
    """Whether the name is a role's numbered name, such as GTVn2, with the site's stems or the default ones."""
    parts = [getattr(names, role).partition("^") for names in (stems, RoleNames()) for role in get_args(Role)]
    return any(re.fullmatch(rf"{re.escape(stem)}\d*{re.escape(caret + rest)}", name) for stem, caret, rest in parts)


def accepted_colour(role: Role, name: str, number: int) -> Colour:
    """The colour of an accepted contour: that of its name if it is a target's, else that of its role and number."""
    return standard_colour(name) or standard_colour(f"{getattr(RoleNames(), role)}{number}") or Segment.colour


def is_valid(name: str) -> bool:
    return bool(VALID_NAME.fullmatch(name))


def check_name(name: str, taken: Collection[str]) -> None:
    if not is_valid(name):
        raise InputError(
            f"'{name}' is not a TG-263 name that also suits a file. "
            "Start with a letter, and use at most 16 of A-Z, a-z, 0-9 and _^+-.!"
        )
    if _is_taken(name, taken):
        raise InputError(f"Another accepted contour is called '{name}'. Choose a different name.")


def terminology(role: Role, side: Side) -> str:
    """Slicer's terminology entry for a contour. Slicer's list has no GTV, and no side for a lymph node."""
    lung = ("SCT^39607008^Lung", _SIDES.get(side, _NO_CODE))
    region = ("SCT^59441001^Lymph node", _NO_CODE) if role == "node" else lung
    category = "SCT^49755003^Morphologically Altered Structure"
    kind = ("Segmentation category and type - DICOM master list", category, _TYPES[role], _NO_CODE)
    return "~".join([*kind, "Anatomic codes - DICOM master list", *region])


def _is_taken(name: str, taken: Collection[str]) -> bool:
    return name.lower() in map(str.lower, taken)
