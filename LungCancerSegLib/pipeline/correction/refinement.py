"""A contour under correction, with its prompts and its history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from numpy.typing import ArrayLike

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.uptake import DEFAULT_LIMIT_PERCENT
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.files.pet import PetScan, check_pet_goes_with
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.contour_warnings import FROM_THE_IMAGE, with_contour_warnings
from LungCancerSegLib.pipeline.correction.corrector import Correction
from LungCancerSegLib.pipeline.correction.limiting import uptake_limit
from LungCancerSegLib.pipeline.correction.placing import checked_points
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Point, Prompt, Split, Stroke
from LungCancerSegLib.pipeline.scan_warnings import warnings_about


class _Correct(Protocol):
    def __call__(
        self, mask: Volume, prompt: Prompt, earlier: Sequence[Prompt], /, *, confirmed: bool
    ) -> Correction: ...


class Refinement:
    """A contour that is being corrected, with its prompts and undo. `Segmenter.refine` makes it.

    Points are (x, y, z) in LPS mm. Each prompt returns a `Correction`, or raises `InputError` and changes nothing.
    One that looks like a slip raises `HeldBack`, a kind of `InputError`, unless it is `confirmed`.

    Example:
        >>> refinement = segmenter.refine(scan, result.most_likely.as_segment())
        >>> refinement.click((96, -12, -571), include=False)
        >>> refinement.draw_slice([(30, 0, -540), (45, 0, -540), (45, 15, -540), (30, 15, -540)])
        >>> refinement.undo()
        >>> gtv = refinement.segment
    """

    def __init__(self, correct: _Correct, start: Segment, scan: Scan) -> None:
        self._correct, self._start, self._scan = correct, start, scan
        self._masks = [start.mask]
        self._prompts: list[Prompt] = []

    @property
    def mask(self) -> Volume:
        """The contour as it now is, as a crop of the CT's grid."""
        return self._masks[-1]

    @property
    def segment(self) -> Segment:
        """The contour as it now is, with the name, type and warnings of the start. It counts as unreviewed.

        While its voxels are those of the start, it is the start, and keeps its provenance.
        """
        segment = self._start
        if not same_voxels(self.mask, segment.mask):
            # What the image shows of the start need not hold for this.
            in_effect = tuple(warning for warning in segment.warnings if warning.kind not in FROM_THE_IMAGE)
            segment = replace(segment, warnings=in_effect).redrawn(self.mask)
        return with_contour_warnings(segment.on(self._scan.identity), self._scan.ct, self._scan.chest)

    @property
    def warnings(self) -> tuple[Caution, ...]:
        """The warnings about the scan, then those about the contour."""
        return (*warnings_about(self._scan), *self.segment.warnings)

    @property
    def prompts(self) -> tuple[Prompt, ...]:
        """The prompts so far, oldest first."""
        return tuple(self._prompts)

    def click(self, point_lps_mm: ArrayLike, include: bool = True, *, confirmed: bool = False) -> Correction:
        """Includes the lesion at a point in LPS mm, or with `include` off, removes what is there."""
        return self.apply(Click(_point(point_lps_mm), bool(include)), confirmed=confirmed)

    def stroke(self, points_lps_mm: ArrayLike, include: bool = True, *, confirmed: bool = False) -> Correction:
        """Includes the line through these points [point, 3] in LPS mm, or with `include` off, removes it."""
        return self.apply(Stroke(_points(points_lps_mm), bool(include)), confirmed=confirmed)

    def draw_slice(self, outline_lps_mm: ArrayLike, *, confirmed: bool = False) -> Correction:
        """Sets the lesion's whole cross-section in one plane, as a polygon's corners [point, 3] in LPS mm."""
        return self.apply(DrawnSlice(_points(outline_lps_mm)), confirmed=confirmed)

    def keep_within(self, corner_lps_mm: ArrayLike, edges_mm: ArrayLike) -> Correction:
        """Keeps the contour in a box, given one corner in LPS mm and the three edges [3, 3] that leave it."""
        edges = _points(edges_mm)
        if len(edges) != 3:
            raise InputError(f"A box has three edges, and {len(edges)} were given. Give each as (x, y, z) in mm.")
        return self.apply(Bounds(_point(corner_lps_mm), (edges[0], edges[1], edges[2])))

    def split(self, points_lps_mm: ArrayLike, plane_normal_lps: ArrayLike) -> Correction:
        """Parts the contour along a line [point, 3] in LPS mm, drawn in the plane with this normal.

        The part that is taken off is the result's `split_off`.
        """
        return self.apply(Split(_points(points_lps_mm), _point(plane_normal_lps)))

    def limit_to_uptake(self, pet: PetScan, percent: float = DEFAULT_LIMIT_PERCENT) -> Correction:
        """Removes what lies below `percent` (5 to 95) of the contour's SUVmax, on a PET from `read_pet`."""
        check_pet_goes_with(pet, {"the CT": self._scan.identifiers})
        return self.apply(uptake_limit(self.mask, pet.suv, percent))

    def apply(self, prompt: Prompt, *, confirmed: bool = False) -> Correction:
        """Applies a `Click`, `Stroke`, `DrawnSlice`, `Bounds` or `Split`."""
        correction = self._correct(self.mask, prompt, self.prompts, confirmed=confirmed)
        self._masks.append(correction.mask)
        self._prompts.append(prompt)
        return correction

    def undo(self) -> None:
        """Takes back the last prompt."""
        if not self._prompts:
            raise InputError("There is no prompt to undo.")
        self._masks.pop()
        self._prompts.pop()


def _points(given: ArrayLike) -> tuple[Point, ...]:
    return tuple((x, y, z) for x, y, z in checked_points(given).tolist())


def _point(given: ArrayLike) -> Point:
    return _points([given])[0]  # type: ignore[arg-type]
