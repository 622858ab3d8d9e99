"""The progress bar of the commands that work on one patient."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from LungCancerSegLib.pipeline.result import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A progress bar, on terminals only. It is wiped when done, so that an error is the one line left."""
    with tqdm(total=1, bar_format="{desc:<20}{percentage:3.0f}%|{bar:30}|", leave=False, disable=None) as bar:

        def show(stage: str, done: float) -> None:
            bar.n = done
            bar.set_description_str(stage)

        yield show
