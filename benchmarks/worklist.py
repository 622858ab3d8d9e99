"""How long moving to the next patient takes, and whether memory grows over a long list.

    python benchmarks/worklist.py BATCH [--patients 50]
    python Testing/in_slicer/launch.py SLICER script benchmarks/worklist.py BATCH

BATCH is a folder that `lungcancerseg batch` wrote. Its cases are copied in turn into a temporary batch of that many
patients, and each gets one decision. The time that Slicer takes to draw its views is left out. Linux only.
"""

import argparse
import itertools
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from panel_timing import play_each

from LungCancerSegLib.cohort.batch.batch_folder import batch_cases
from LungCancerSegLib.cohort.batch.batch_record import BatchEntry, write_record
from LungCancerSegLib.cohort.batch.locations import read_location, write_location
from LungCancerSegLib.outputs.case_folder import CASE_FILES


def lengthened(source: Path, batch: Path, count: int) -> Path:
    done = [case for case in batch_cases(source) if case.state()[0] == "done"]
    names = [f"patient{number:03}" for number in range(1, count + 1)]
    for name, case in zip(names, itertools.cycle(done)):
        (batch / name).mkdir(parents=True)
        for file in CASE_FILES:
            shutil.copy(case.folder / file, batch / name)
        location = read_location(source, case.name)
        assert location is not None
        write_location(batch, name, location)
    write_record(batch, [BatchEntry(name, "done") for name in names])
    return batch


def resident_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def descendants(pid: int) -> list[int]:
    children = [int(word) for file in Path(f"/proc/{pid}/task").glob("*/children") for word in file.read_text().split()]
    return [*children, *(each for child in children for each in descendants(child))]


def move(user: Any, verb: Callable[[], bool], process_events: Callable[[], None]) -> tuple[float, float, float]:
    """Seconds until the patient is shown, and the window's longest block: in all, and on the CPU."""
    worklist, began, shown_s, longest_s, longest_cpu_s = user.logic.worklist, time.perf_counter(), 0.0, 0.0, 0.0
    assert verb(), user.logic.notice.text
    while worklist.is_reading or not user.logic.is_idle:
        before, cpu_before = time.perf_counter(), time.thread_time()
        process_events()
        longest_s = max(longest_s, time.perf_counter() - before)
        longest_cpu_s = max(longest_cpu_s, time.thread_time() - cpu_before)
        shown_s = shown_s or (0.0 if worklist.is_opening else time.perf_counter() - began)
        time.sleep(0.002)
    return shown_s, longest_s, longest_cpu_s


def play(source: Path, count: int, application: Any, folder: Path) -> None:
    import slicer
    from driving.user import User

    batch, user = lengthened(source, folder / "batch", count), User.at_panel(application)
    pid = int(Path("/proc/self").resolve().name)
    user.click("openBatch", batch)
    user.wait_until(lambda: not user.logic.worklist.is_reading)
    print("| At patient | Slicer (MB) | Its workers (MB) | Nodes in the scene |\n|---|---|---|---|")
    times = []
    for number in range(2, count + 1):
        user.click("accept" if user.logic.candidates else "noTumour")
        times.append(move(user, user.logic.worklist.next, slicer.app.processEvents))
        assert user.logic.worklist.current.name == f"patient{number:03}", user.logic.notice.text
        if number % 10 == 0:
            workers = sum(map(resident_mb, descendants(pid)))
            print(f"| {number} | {resident_mb(pid):.0f} | {workers:.0f} | {slicer.mrmlScene.GetNumberOfNodes()} |")
    back = [move(user, user.logic.worklist.previous, slicer.app.processEvents)[0] for _ in range(min(5, count - 1))]
    titles = (
        "Next takes",
        "The window is blocked for",
        "Of that, the CPU works for",
        "Without reading ahead, it takes",
    )
    for title, seconds in zip(titles, [*zip(*times, strict=True), back], strict=True):
        print(f"{title} {statistics.median(seconds):.2f} s (median), and at most {max(seconds):.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("batch", type=Path)
    parser.add_argument("--patients", type=int, default=50)
    arguments = parser.parse_args()
    play_each([partial(play, arguments.batch, arguments.patients)])


if __name__ == "__main__":
    main()
