"""What a person tells the model about one lesion. Points are (x, y, z) in LPS mm.

Reviews and results store these types by their tags and field names: add fields only with defaults.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

Point = tuple[float, float, float]

_PARALLEL_COSINE = 0.999


class _Tagged(Struct, frozen=True, tag_field="kind"):
    pass


class Click(_Tagged, frozen=True, tag="click"):
    """A point (x, y, z) in LPS mm that belongs to the lesion, or with `include` off, one that does not.

    Example:
        >>> refinement.apply(Click((37, 6, -9), include=False))
    """

    point_lps_mm: Point
    include: bool = True


class Stroke(_Tagged, frozen=True, tag="stroke"):
    """A line through points in LPS mm, all of which belongs to the lesion, or with `include` off, none.

    Example:
        >>> refinement.apply(Stroke(((30, 6, -9), (40, 8, -9))))
    """

    points_lps_mm: tuple[Point, ...]
    include: bool = True


class DrawnSlice(_Tagged, frozen=True, tag="drawn_slice"):
    """The lesion's whole cross-section in one plane, as the corners of a closed polygon in LPS mm.

    Example:
        >>> refinement.apply(DrawnSlice(((30, 0, -9), (45, 0, -9), (45, 15, -9), (30, 15, -9))))
    """

    outline_lps_mm: tuple[Point, ...]


class Bounds(_Tagged, frozen=True, tag="bounds"):
    """A box that the contour must stay in: one corner in LPS mm, and the three edges that leave it, in mm.

    The third edge runs through the view that the box was drawn in. A later box from that view replaces it.

    Example:
        >>> refinement.apply(Bounds((20, -10, -30), ((40, 0, 0), (0, 40, 0), (0, 0, 50))))
    """

    corner_lps_mm: Point
    edges_mm: tuple[Point, Point, Point]


class Split(_Tagged, frozen=True, tag="split"):
    """A line in LPS mm across the contour, in the plane with this normal, that parts two things that it has joined.

    Example:
        >>> refinement.apply(Split(((35, -20, -9), (35, 30, -9)), (0, 0, 1)))
    """

    points_lps_mm: tuple[Point, ...]
    plane_normal_lps: Point


class UptakeLimit(_Tagged, frozen=True, tag="uptake_limit"):
    """A limit to `percent` of SUVmax. It holds what it keeps out as compressed bits, so it lasts without the PET."""

    percent: float
    suv_max: float
    excluded_shape: tuple[int, ...]
    excluded_affine: tuple[float, ...]
    excluded_bits: bytes


Prompt = Click | Stroke | DrawnSlice | Bounds | Split | UptakeLimit


def in_force(prompts: Sequence[Prompt]) -> list[Prompt]:
    """The prompts without the boxes that a later one from the same view has replaced. The third edge tells the view."""
    return [
        prompt
        for index, prompt in enumerate(prompts)
        if not (isinstance(prompt, Bounds) and any(_replaces(later, prompt) for later in prompts[index + 1 :]))
    ]


def _replaces(later: Prompt, box: Bounds) -> bool:
    if not isinstance(later, Bounds):
        return False
    one, other = box.edges_mm[2], later.edges_mm[2]
    along = sum(a * b for a, b in zip(one, other, strict=True))
    return abs(along) > _PARALLEL_COSINE * math.hypot(*one) * math.hypot(*other)
