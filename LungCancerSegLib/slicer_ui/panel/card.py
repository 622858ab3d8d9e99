"""A model's card, as Markdown that can be read in a narrow panel."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from slicer.i18n import tr as _

from LungCancerSegLib.networks.catalogue import CARD_FILE

_MOST_CHARACTERS = 100_000
_CODE_INDENT = "    "
_COMMENT = re.compile(r"^<!--.*-->$", re.MULTILINE)


def narrow_card(folder: Path) -> str:
    """Without HTML and pictures, whose addresses could name another computer."""
    try:
        with (folder / CARD_FILE).open(encoding="utf-8-sig", errors="replace") as file:
            text = _COMMENT.sub("", file.read(_MOST_CHARACTERS)).replace("<", "&lt;").replace("![", "[")
    except OSError:
        return _("This model has no card ({file}).").format(file=CARD_FILE)
    blocks = itertools.groupby(text.splitlines(), key=lambda line: line.startswith("|"))
    return "\n".join(
        line for is_table, lines in blocks for line in (_as_lists(list(lines)) if is_table else map(_wrapping, lines))
    )


def _as_lists(table: list[str]) -> Iterator[str]:
    """Each row becomes a list, with the table's headings before its values."""
    headings, *rows = ([cell.strip() for cell in line.strip().strip("|").split("|")] for line in table)
    for first, *values in rows[1:]:
        yield from ("", f"**{first}**" if first else "", "")
        yield from (f"- {heading}: {value}" for heading, value in zip(headings[1:], values, strict=False))


def _wrapping(line: str) -> str:
    """Qt does not wrap a block of code."""
    if line.startswith("```"):
        return ""
    return f"\n`{line.strip()}`\n" if line.startswith(_CODE_INDENT) and line.strip() else line
