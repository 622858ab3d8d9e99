"""How the strip of slices looks: a cell for each slice around the contour, with the head at the top."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from slicer.i18n import tr as _

from LungCancerSegLib.review.changes import SliceMarks
from LungCancerSegLib.slicer_ui.mrml.captions import screen_scale
from LungCancerSegLib.slicer_ui.mrml.overlay import Label, Patch, Rgb, Shape, text_width_pixels
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView

COVERED, CHANGED, UNSEEN, PRESENT = (150, 158, 170), (70, 160, 255), (255, 170, 30), (255, 255, 255)

_BACKING, _TEXT = (24, 27, 32), (235, 238, 242)
_BACKING_OPACITY = 0.88
_SLICES_BEYOND, _FEWEST_SLICES = 2, 12
_SHARE_OF_HEIGHT = 0.62
# Lengths are in Qt's pixels, and those across the strip count from the view's left edge.
_LEFT, _RIGHT, _PADDING = 4, 32, 8
_COVERED_LANE, _CHANGED_LANE, _UNSEEN_LANE = (9, 16), (18, 22), (18, 28)
_TALLEST_CELL, _PARTED_CELL = 14, 5
_ROW, _SWATCH = 20, 10


@dataclass(frozen=True)
class StripPicture:
    """The strip at the left edge of `view`. `slices` are those that get a cell."""

    view: SliceView
    marks: SliceMarks
    slices: range

    @classmethod
    def of(cls, view: SliceView, marks: SliceMarks, slice_count: int) -> "StripPicture | None":
        """None if there is nothing to mark in a CT of so many slices."""
        marked = [index for index in marks.covered | marks.changed if 0 <= index < slice_count]
        if not marked:
            return None
        beyond = max(_SLICES_BEYOND, (_FEWEST_SLICES - max(marked) + min(marked)) // 2)
        return cls(view, marks, range(max(min(marked) - beyond, 0), min(max(marked) + beyond + 1, slice_count)))

    def holds(self, pixel: tuple[int, int]) -> bool:
        x, y = np.divide(pixel, self._scale)
        return bool(x <= _RIGHT and self._bottom - _PADDING <= y <= self._top + _PADDING)

    def slice_at(self, pixel: tuple[int, int]) -> int:
        """The slice of the cell at that height, or of the nearest."""
        return self.slices[int(np.clip((pixel[1] / self._scale - self._bottom) // self._cell, 0, len(self.slices) - 1))]

    def height_of(self, index: int) -> float:
        """The middle of that slice's cell, in the view's pixels."""
        return self._scale * (self._bottom + (index - self.slices.start + 0.5) * self._cell)

    def shapes(self, present: int, legend_of: str) -> Iterator[Shape]:
        """With the legend if `legend_of` names the contour."""
        marks = self.marks
        yield self._patch(_LEFT, _RIGHT, self._bottom - _PADDING, self._top + _PADDING, _BACKING, _BACKING_OPACITY)
        yield from self._cells(marks.covered, _COVERED_LANE, COVERED)
        yield from self._cells(marks.changed - marks.unseen, _CHANGED_LANE, CHANGED)
        yield from self._cells(marks.unseen, _UNSEEN_LANE, UNSEEN)
        yield from self._pointer(present)
        if marks.unseen:
            count = len(marks.unseen)
            text = _("1 slice to look at") if count == 1 else _("{count} slices to look at").format(count=count)
            yield from self._card(_LEFT, self._top + _PADDING + 3 + _ROW, [(text, UNSEEN, None)], padding=0)
        if legend_of:
            yield from self._legend(legend_of)

    @property
    def _scale(self) -> float:
        return screen_scale(self.view.renderer)

    @property
    def _view_height(self) -> float:
        return float(self.view.node.GetDimensions()[1] / self._scale)

    @property
    def _cell(self) -> float:
        """Whole pixels where there is room, so that all cells look alike."""
        pixels = self._scale * min(_TALLEST_CELL, _SHARE_OF_HEIGHT * self._view_height / len(self.slices))
        return (int(pixels) if pixels >= _PARTED_CELL else pixels) / self._scale

    @property
    def _bottom(self) -> float:
        return (self._view_height - self._cell * len(self.slices)) // 2

    @property
    def _top(self) -> float:
        return self._bottom + self._cell * len(self.slices)

    def _cells(self, marked: frozenset[int], lane: tuple[int, int], colour: Rgb) -> Iterator[Patch]:
        """A patch for each slice, or for each run of slices if the cells are too small to tell apart."""
        cell, bottom = self._cell, self._bottom
        gap = int(cell >= _PARTED_CELL)
        rows = [row for row, index in enumerate(self.slices) if index in marked]
        for _key, pairs in itertools.groupby(enumerate(rows), lambda pair: pair[1] if gap else pair[1] - pair[0]):
            run = [row for _count, row in pairs]
            low = bottom + run[0] * cell
            yield self._patch(*lane, low + gap, low + max(len(run) * cell, 1), colour)

    def _pointer(self, present: int) -> Iterator[Patch]:
        """A line across the present slice's cell, or an arrow at the end beyond which it lies."""
        if present in self.slices:
            y = self.height_of(present) // self._scale
            yield self._patch(_LEFT, _RIGHT, y - 1, y + 1, PRESENT)
            for grown, colour in ((1.5, _BACKING), (0, PRESENT)):
                tip, base, half = _RIGHT - 2 - grown, _RIGHT + 7 + grown, 5.5 + 1.5 * grown
                yield Patch(self._scale * np.array([(tip, y), (base, y - half), (base, y + half)]), colour)
        else:
            x, (y, way) = (_LEFT + _RIGHT) / 2, (self._top, 1) if present > self.slices[-1] else (self._bottom, -1)
            yield Patch(self._scale * np.array([(x - 6, y - way), (x + 6, y - way), (x, y + 6 * way)]), PRESENT)

    def _legend(self, name: str) -> Iterator[Shape]:
        marks = self.marks
        rows: list[tuple[str, Rgb, Rgb | None]] = [
            (_("Slices of {name}").format(name=name), PRESENT, None),
            (_("In the contour: {count}").format(count=len(marks.covered)), _TEXT, COVERED),
            (_("Changed, and looked at: {count}").format(count=len(marks.changed - marks.unseen)), _TEXT, CHANGED),
            (_("Changed, not looked at yet: {count}").format(count=len(marks.unseen)), _TEXT, UNSEEN),
            (_("Click or drag to go to a slice"), _TEXT, None),
        ]
        return self._card(_RIGHT + 12, self._top + _PADDING, rows, padding=5)

    def _card(self, left: float, top: float, rows: list[tuple[str, Rgb, Rgb | None]], padding: int) -> Iterator[Shape]:
        """Rows of a text, its colour and the colour of its swatch, on a dark ground."""
        start = left + 5 + padding
        indents = [_SWATCH + 7 if swatch else 0 for _text, _colour, swatch in rows]
        width = max(
            i + text_width_pixels(row[0], self.view) / self._scale for i, row in zip(indents, rows, strict=True)
        )
        bottom = top - len(rows) * _ROW - 2 * padding
        yield self._patch(left, start + width + 6 + padding, bottom, top, _BACKING, _BACKING_OPACITY)
        for count, ((text, colour, swatch), indent) in enumerate(zip(rows, indents, strict=True)):
            y = top - padding - (count + 0.5) * _ROW
            if swatch:
                yield self._patch(start, start + _SWATCH, y - _SWATCH / 2, y + _SWATCH / 2, swatch)
            yield Label(text, (self._scale * (start + indent), self._scale * y), colour)

    def _patch(self, left: float, right: float, low: float, high: float, colour: Rgb, opacity: float = 1) -> Patch:
        corners = np.array([(left, low), (right, low), (right, high), (left, high)])
        return Patch(np.rint(self._scale * corners), colour, opacity)
