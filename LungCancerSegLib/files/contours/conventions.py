"""The names, colours and ROI types that contours get: TG-263's by default, and a site's own from its site file."""

import colorsys
import os
import re
import tomllib
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.segment import Colour, Role, Segment, Target

SITE_VARIABLE = "LUNGCANCERSEG_SITE"
ROI_TYPES = (
    *("GTV", "CTV", "ITV", "PTV", "ORGAN", "OAR", "AVOIDANCE", "EXTERNAL", "CONTROL", "CAVITY", "MARKER", "BOLUS"),
    *("SUPPORT", "FIXATION", "CONTRAST_AGENT", "DOSE_REGION", "TREATED_VOLUME", "IRRAD_VOLUME"),
)
VALID_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_^+.!-]{0,15}")

_LONGEST_NAME, _LONGEST_STEM = 16, 14
_TARGET = re.compile(r"(?P<base>I?[GC]TV|[IP]TV)(?P<node>[ _-]?L?N(?![A-Z]))?[^\d^]*(?P<number>\d{0,4})", re.IGNORECASE)
_PRIMARY = re.compile(r"[ _-]?(P|T|PRIM[A-Z]*)(?![A-Z])", re.IGNORECASE)
_TUMOUR_WORDS = re.compile(r"tumou?r|lesion|nodule|(?<![a-z])(mass|node|candidate|gtv)(?![a-z])", re.IGNORECASE)
_ORGAN_WORDS = re.compile(
    r"(left|right)?_?(lung|heart|spinal|cord|o?esoph|trachea|bronch|carina|body|external|skin|liver|rib|chestwall|"
    r"aorta|[av]_|greatves|brachial|stomach|spleen|kidney|thyroid|breast|bone|couch)",
    re.IGNORECASE,
)
_TARGETS: dict[str, Target] = {"GTV": "GTV", "IGTV": "IGTV", "CTV": "CTV", "ITV": "ITV", "ICTV": "ITV", "PTV": "PTV"}
# DICOM defines no type for an IGTV or an ITV. A code beside the type tells them from a GTV and a CTV.
_ROI_TYPES: dict[Target, str] = {"GTV": "GTV", "IGTV": "GTV", "CTV": "CTV", "ITV": "CTV", "PTV": "PTV"}
# No red, which is left for the department's own GTV.
_HUES = {"GTVp": 0.372, "GTVn": 0.62, "GTV": 0.77, "IGTV": 0.86, "ITV": 0.86, "CTV": 0.17, "PTV": 0.51}
_HUE_STEPS, _BRIGHTNESSES = (0, -0.07, 0.05), (0.85, 0.55)
_SATURATION = 0.765


class RoiStyle(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a site sets for some contours. `colour` is '#RRGGBB'. Either part may be empty."""

    colour: str = ""
    type: str = ""

    def applied(self, segment: Segment) -> Segment:
        levels = bytes.fromhex(self.colour[1:])
        colour = (levels[0] / 255, levels[1] / 255, levels[2] / 255) if levels else segment.colour
        return replace(segment, colour=colour, roi_type=self.type or segment.roi_type)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(#[0-9A-Fa-f]{6})?", self.colour):
            raise ValueError(f"'{self.colour}' is not a colour such as \"#FF8800\"")
        if self.type not in ("", *ROI_TYPES):
            raise ValueError(f"'{self.type}' is not one of the ROI types {', '.join(ROI_TYPES)}")


class RoleNames(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What an accepted contour of each role is called, before it is numbered."""

    primary: str = "GTVp"
    node: str = "GTVn"
    other: str = "GTV"

    def __post_init__(self) -> None:
        for name in msgspec.structs.astuple(self):
            if not VALID_NAME.fullmatch(name) or len(name) > _LONGEST_STEM:
                raise ValueError(
                    f"'{name}' must start with a letter, and have at most {_LONGEST_STEM} of A-Z, a-z, 0-9 and _^+-.!"
                )


class Conventions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The site file's contents. `contours` are by name, in which * and ? are wildcards and case is ignored."""

    names: RoleNames = RoleNames()
    contours: dict[str, RoiStyle] = {}

    def style_of(self, name: str) -> RoiStyle:
        """The first colour and the first ROI type whose patterns match the name."""
        styles = [style for pattern, style in self.contours.items() if fnmatchcase(name.lower(), pattern.lower())]
        return RoiStyle(
            next((style.colour for style in styles if style.colour), ""),
            next((style.type for style in styles if style.type), ""),
        )

    def styled(self, segment: Segment) -> Segment:
        """A contour from a file in the site's style. It keeps a colour of its own, unless the site sets one."""
        if segment.colour == Segment.colour and segment.provenance != "unknown":
            segment = replace(segment, colour=standard_colour(segment.name) or segment.colour)
        return self.style_of(segment.name).applied(segment)


def load_conventions(path: Path | None = None) -> Conventions:
    """Reads the site file at `path`, or that SITE_VARIABLE names, or in the home folder, where it may be absent."""
    named = path or os.environ.get(SITE_VARIABLE)
    path = Path(named or Path.home() / ".lungcancerseg" / "site.toml")
    if not named and not path.exists():
        return Conventions()
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Conventions)
    except OSError as error:
        raise InputError(f"The site file {path} cannot be read: {error.strerror}. Check its path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The site file {path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"The site file {path} is not valid: {error}. Correct it.") from error


def named_target(name: str) -> Target | None:
    """The kind of target, if the name starts as a TG-263 target does."""
    target = _TARGET.match(name)
    return _TARGETS[target["base"].upper()] if target else None


def target_of(segment: Segment) -> Target | None:
    """The kind of target, by what is recorded of the contour, or else by its name or its ROI type."""
    return segment.target or named_target(segment.name) or _TARGETS.get(segment.roi_type)


def named_role(name: str) -> Role | None:
    """The role that a name such as GTVp or GTVn1 states."""
    target = _TARGET.match(name)
    if target is None:
        return None
    return "node" if target["node"] else "primary" if _PRIMARY.match(name, target.end("base")) else None


def role_of(segment: Segment) -> Role | None:
    """The role that is recorded of the contour, or else the one that its name states."""
    return segment.role or named_role(segment.name)


def names_an_organ(name: str) -> bool:
    return bool(_ORGAN_WORDS.match(name)) and not _TUMOUR_WORDS.search(name)


def roi_type_of(segment: Segment) -> str:
    """The type to write into a structure set. Empty for a contour of which nothing is known."""
    if segment.roi_type:
        return segment.roi_type
    if target := target_of(segment):
        return _ROI_TYPES[target]
    return "" if segment.provenance == "unknown" else "GTV"


def is_tumour(segment: Segment) -> bool:
    """Whether it is meant as a target, or may be: anything of ours, and what is named as a tumour or only numbered."""
    if target_of(segment) or segment.provenance != "unknown":
        return True
    return not segment.roi_type and bool(_TUMOUR_WORDS.search(segment.name) or is_numbered(segment.name))


def is_numbered(name: str) -> bool:
    """Whether it is a name that a program gave for want of one, such as 'Label 1'."""
    return bool(re.fullmatch(r"(Label|Candidate|Segment)[ _]\d+", name))


def as_named(segment: Segment, name: str) -> Segment:
    """The contour under a name that a person chose. A target's name says what it is, though an IGTV stays one."""
    target = named_target(name)
    if name == segment.name or target is None:
        return segment.renamed(name)
    is_still_igtv = (target_of(segment), target) == ("IGTV", "GTV")
    role = named_role(name) or segment.role
    return replace(segment, roi_type="", target="IGTV" if is_still_igtv else None, role=role).renamed(name)


def igtv_name(name: str) -> str:
    """The name of a GTV's IGTV. GTVp gives IGTVp, and a name of the user's own follows IGTV_."""
    name = f"I{name}" if name.startswith("GTV") else f"IGTV_{name}"
    # A name ends with its side, so it is shortened in the middle.
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else name[:half] + name[-half:]


def is_igtv(segment: Segment) -> bool:
    """Whether it covers the whole breath, as an IGTV or an ITV does."""
    return target_of(segment) in ("IGTV", "ITV")


def larger_than_gtv(segment: Segment) -> str:
    """Why it is more than the GTV of one phase; empty if it is not."""
    target = target_of(segment)
    if is_igtv(segment):
        return f"already covers the whole breath, as it is an {target}"
    return f"includes a margin, as it is a {target}" if target in ("CTV", "PTV") else ""


def require_gtv(segment: Segment) -> None:
    """Refuses a contour that is more than one phase's GTV, since its union would wrongly be called the IGTV."""
    if reason := larger_than_gtv(segment):
        raise InputError(f"'{segment.name}' {reason}. Give the GTV of one phase.")


def standard_colour(name: str) -> Colour | None:
    """A target's colour: one hue for each kind, in a shade that follows the name's number. None for other names."""
    target = _TARGET.match(name)
    if target is None:
        return None
    kind: str = _TARGETS[target["base"].upper()]
    if kind == "GTV":
        if target["node"]:
            kind = "GTVn"
        elif not re.fullmatch(r"GTV\d*", name, re.IGNORECASE):
            kind = "GTVp"
    brightness, step = divmod(max(int(target["number"] or 1) - 1, 0), len(_HUE_STEPS))
    hue = _HUES[kind] + _HUE_STEPS[step]
    red, green, blue = colorsys.hsv_to_rgb(hue, _SATURATION, _BRIGHTNESSES[brightness % len(_BRIGHTNESSES)])
    return round(red, 2), round(green, 2), round(blue, 2)
