"""A small plot of a tumour's path: one line for each axis, over the phases."""

import itertools

import numpy as np
import qt

from LungCancerSegLib.review.phases.tracks import Track
from LungCancerSegLib.slicer_ui.panel import widgets

AXIS_COLOURS = ((220, 90, 70), (50, 165, 90), (60, 130, 225))
"""For LPS x, y and z."""

_HEIGHT, _WIDTH, _MARGIN = 56, 380, 5
_SMALLEST_RANGE_MM = 5
_GREY = (128, 128, 128)


class PathPlot:
    """Its points stand over the columns of a table, whose first column holds the titles. All lines have one scale."""

    def __init__(self) -> None:
        self._shown: Track | None = None
        self.widget = widgets.label("", "path")
        self.widget.scaledContents = True
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.widget.setFixedHeight(_HEIGHT)

    def refresh(self, track: Track | None) -> None:
        self.widget.visible = track is not None
        if track and track is not self._shown:
            self.widget.setPixmap(_drawn(track))
        self._shown = track


def _drawn(track: Track) -> widgets.Widget:
    """At twice the size, for dense screens."""
    picture = qt.QPixmap(2 * _WIDTH, 2 * _HEIGHT)
    picture.fill(qt.QColor(0, 0, 0, 0))
    centres = {column: phase.centre_lps_mm for column, phase in enumerate(track.phases, 1) if phase.centre_lps_mm}
    if not centres:
        return picture
    points_mm, range_mm = np.array(list(centres.values())), max(*track.travel_mm, _SMALLEST_RANGE_MM)
    shares = (points_mm - (points_mm.max(0) + points_mm.min(0)) / 2) / range_mm
    step = _WIDTH / (len(track.phases) + 1)
    painter = qt.QPainter(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    painter.scale(2, 2)
    painter.setPen(qt.QColor(*_GREY))
    painter.drawLine(round(step), _MARGIN, round(step), _HEIGHT - _MARGIN)
    painter.drawText(0, 0, round(step) - 3, _HEIGHT, qt.Qt.AlignCenter, f"{range_mm:.0f}\nmm")
    for axis, colour in enumerate(AXIS_COLOURS):
        ys = (_HEIGHT / 2 - shares[:, axis] * (_HEIGHT - 2 * _MARGIN)).tolist()
        points = [qt.QPointF((column + 0.5) * step, y) for column, y in zip(centres, ys, strict=True)]
        painter.setPen(qt.QPen(qt.QBrush(qt.QColor(*colour)), 1.5))
        painter.setBrush(qt.QBrush(qt.QColor(*colour)))
        for start, end in itertools.pairwise(points):
            painter.drawLine(start, end)
        for point in points:
            painter.drawEllipse(point, 1.5, 1.5)
    painter.end()
    return picture
