"""How long each action of the panel blocks the window, on a 512 x 512 x 300 CT, with the real model.

    python benchmarks/panel.py CT

CT is any chest CT with a tumour; it is resampled to that size. The panel runs on the tests' stand-in for Slicer, so
the time that Slicer takes to draw its views is left out.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, measure
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result

SHAPE = (300, 512, 512)


def large_ct(path: Path) -> Volume:
    ct = read_ct(path).ct.canonical()
    affine = ct.grid.affine @ np.diag([*(np.subtract(ct.grid.shape, 1) / np.subtract(SHAPE, 1)), 1])
    large = resample(ct, Grid(SHAPE, affine), "linear", outside=None)
    return large.with_array(large.array.astype(np.int16))


def crowded_run(run: Result, ct: Volume) -> Result:
    """The run with 30 cubes of 20 voxels, spread over the chest, in place of its candidates."""
    corners = itertools.product(range(40, 280, 50), (150, 250, 350), (150, 350))
    grids = (ct.grid.crop(tuple(slice(first, first + 20) for first in corner)) for corner in corners)
    masks = (Volume(np.ones(grid.shape, bool), grid) for grid in grids)
    found = (
        Candidate(rank, m, m.with_array(m.array * np.uint8(90)), 0.9, measure(m, ct, None))
        for rank, m in enumerate(masks, 1)
    )
    return replace(run, candidates=tuple(found))


def report(user: Any, name: str, action: Callable[[], object]) -> None:
    """Times the action and each turn of the event loop that follows it, until all is done."""
    wall, cpu, began = [], [], time.perf_counter()
    step: Callable[[], object] = action
    while step is action or not user.logic.is_idle:
        wall_before, cpu_before = time.perf_counter(), time.thread_time()
        step()
        wall.append(time.perf_counter() - wall_before)
        cpu.append(time.thread_time() - cpu_before)
        step = user.application.qt.processEvents
        time.sleep(0.002)
    print(f"| {name} | {1000 * max(wall):.0f} | {1000 * max(cpu):.0f} | {time.perf_counter() - began:.1f} |")


def play(user: Any, nodes: Any, ct: Volume, folder: Path) -> None:
    def entry() -> Any:
        return user.opened.selected_entries[0]

    ct_node = nodes.add_volume(ct)
    user.wait()
    user.waits = False
    print("| Action | Longest block (ms) | Of that on the CPU (ms) | Until done (s) |\n|---|---|---|---|")
    report(user, "Run", lambda: user.click("run"))
    largest = entry()
    report(user, "Accept", lambda: user.click("accept"))
    report(user, "Click a row", lambda: user.click_row("GTVp"))
    report(user, "Tighten", lambda: user.slide(+1))
    report(user, "Undo", lambda: user.click("undo"))
    nodes.add_reference(ct_node, ct.grid, {"GTV": largest.mask})
    user.wait()
    report(user, "Choose a reference", lambda: user.choose("reference", "Reference"))
    report(user, "Reject", lambda: user.click("reject"))
    user.click("pick")
    point = nodes.ras(inner_point_lps_mm(largest.mask))
    user.look_at(point)
    report(user, "Add by click", lambda: user.click_in_slice(point, look=False))
    user.click_row(largest.title, add=True)
    report(user, "Merge", lambda: user.click("merge"))
    report(user, "Show 3D", lambda: user.click("show3d"))
    report(user, "Loosen, with 3D shown", lambda: user.slide(-1))
    user.click("show3d")
    user.click("edit")
    user.paint(entry().mask.crop((slice(0, 3), *(slice(0, size) for size in entry().mask.grid.shape[1:]))), erase=True)
    report(user, "Take in a hand edit", user.return_to_panel)
    user.click("accept")
    report(user, "Export", lambda: user.logic.export(folder, acknowledged=None))
    user.save_and_reopen(folder / "case.mrb")
    user.application.close_module()
    report(user, "Open a saved review", user.application.open_module)
    report(user, "Revert, after reopening", lambda: user.click("revert"))
    crowded = crowded_run(user.opened.listing.last_search, ct)
    add_run = partial(user.logic._scene.change, lambda opened: opened.review.add_run(crowded))
    report(user, f"Take in {len(crowded.candidates)} candidates", add_run)
    print(f"\nThe largest candidate had {largest.measurements.volume_cm3:.0f} cm³.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ct", type=Path)
    ct = large_ct(parser.parse_args().ct)
    sys.path.append(str(Path(__file__).resolve().parents[1] / "Testing"))
    from standin import application

    started = application.start()
    from driving import faults, nodes, user

    sys.excepthook = sys.__excepthook__
    started.open_module()
    with tempfile.TemporaryDirectory() as folder:
        play(user.User(started), nodes, ct, Path(folder))
    started.reset()
    sys.exit("\n".join(faults.take()) or None)


if __name__ == "__main__":
    main()
