"""Refreshing the measured figures in a shipped model's card. The rest of the card is prose, edited in place."""

from collections.abc import Iterable
from pathlib import Path

from LungCancerSegLib.atomic import staged_file


def rewrite_block(card: Path, name: str, paragraphs: Iterable[str]) -> None:
    """Replaces what stands between the comments <!-- measured: NAME --> and <!-- end -->."""
    opening, closing = f"<!-- measured: {name} -->", "<!-- end -->"
    before, rest = card.read_text(encoding="utf-8").split(opening)
    after = rest.split(closing, 1)[1]
    with staged_file(card) as file:
        file.write_text("\n\n".join([before + opening, *paragraphs, closing + after]), encoding="utf-8", newline="\n")
