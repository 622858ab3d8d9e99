"""Self-contained HTML pages. Every text is escaped, pictures are embedded, and nothing runs or loads."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from PIL import Image

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.7rem } h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae1 }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #e3e7ec; text-align: left; vertical-align: top }
td { overflow-wrap: break-word; max-width: 38rem } th { background: #f1f4f8 }
figure { margin: 1rem 0; break-inside: avoid } img { max-width: 100% } figcaption { color: #566070 }
.notice { background: #fff5dc; border-left: 4px solid #e0a100; padding: .5rem .8rem }
"""


class Link(NamedTuple):
    """A table's cell that leads to a file beside the page. `address` is relative, and already quoted."""

    text: str
    address: str


class Page:
    """An HTML page. Add blocks in reading order, then write `html()` as UTF-8."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks = [_element("h1", title)]

    def heading(self, text: str, level: int = 2) -> None:
        self._blocks.append(_element(f"h{level:d}", text))

    def paragraph(self, text: str) -> None:
        self._blocks.append(_element("p", text))

    def notice(self, text: str) -> None:
        """Adds a paragraph that stands out."""
        self._blocks.append(f'<p class="notice">{escape(text)}</p>')

    def table(self, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        """Adds a table. Cells are links, or are shown with `str`. The header may be empty."""
        lines = [_row("th", header)] if header else []
        lines += [_row("td", row) for row in rows]
        self._blocks.append("\n".join(["<table>", *lines, "</table>"]))

    def picture(self, image: Image.Image | bytes, caption: str) -> None:
        """Adds a picture, given as an image or as the contents of a PNG file."""
        if not isinstance(image, bytes):
            png = io.BytesIO()
            image.save(png, "PNG")
            image = png.getvalue()
        source = f"data:image/png;base64,{base64.b64encode(image).decode()}"
        self._blocks.append(
            f'<figure><img src="{source}" alt="{escape(caption)}">{_element("figcaption", caption)}</figure>'
        )

    def html(self) -> str:
        head = (
            '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f"{_element('title', self._title)}<style>{_STYLE}</style>"
        )
        body = "\n".join(self._blocks)
        return f'<!DOCTYPE html>\n<html lang="en">\n<head>{head}</head>\n<body>\n{body}\n</body>\n</html>\n'


def _element(tag: str, text: object) -> str:
    inner = f'<a href="{escape(text.address)}">{escape(text.text)}</a>' if isinstance(text, Link) else escape(str(text))
    return f"<{tag}>{inner}</{tag}>"


def _row(tag: str, cells: Sequence[object]) -> str:
    return f"<tr>{''.join(_element(tag, cell) for cell in cells)}</tr>"
