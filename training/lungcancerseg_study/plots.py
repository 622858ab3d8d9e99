"""What the reports' plots share. Figures are drawn without pyplot, so no window toolkit loads."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2f6db5", "#e08a1e", "#6b7480"


def panels(count: int, height_inches: float = 3.4) -> tuple[Figure, list[Axes]]:
    figure = Figure((9.6, height_inches), dpi=100, layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()
