"""How long each action of the panel blocks the window, on a 512 x 512 x 300 CT, with the real model.

    python benchmarks/panel.py CT [--model FOLDER] [--only-prompts] [--as-it-is]
    python Testing/in_slicer/launch.py SLICER script benchmarks/panel.py CT

CT is any chest CT with a tumour; it is resampled to that size. The first command runs on the tests' stand-in, and the
second in Slicer. Drawing the views is left out of both. The second table times each kind of prompt, from the release of
the mouse button until the new outline is ready to be drawn. Its CPU times need Linux.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from panel_timing import ball_around, ct_to_time, heading, play_each, report, select_new

from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, measure, volume_cm3
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result

REPEATS = 5


def crowded_run(run: Result, ct: Volume) -> Result:
    """The run with 30 cubes of 20 voxels, spread over the chest, in place of its candidates."""
    shares = itertools.product((0.1, 0.25, 0.4, 0.55, 0.7), (0.3, 0.5, 0.7), (0.3, 0.7))
    corners = (np.multiply(ct.grid.shape, share).astype(int).tolist() for share in shares)
    grids = (ct.grid.crop(tuple(slice(first, first + 20) for first in corner)) for corner in corners)
    masks = (Volume(np.ones(grid.shape, bool), grid) for grid in grids)
    found = (
        Candidate(rank, m, m.with_array(m.array * np.uint8(90)), 0.9, measure(m, ct, None))
        for rank, m in enumerate(masks, 1)
    )
    return replace(run, candidates=tuple(found))


def play(user: Any, nodes: Any, ct: Volume, folder: Path) -> None:
    def entry() -> Any:
        return user.opened.selected_entries[0]

    ct_node = nodes.add_volume(ct)
    user.wait()
    heading(f"A CT of {' x '.join(map(str, ct.grid.shape[::-1]))}")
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
    report(user, "Choose a correction tool", lambda: user.click("clickTool"))
    user.logic.leave_tools()
    user.click("pick")
    point = nodes.ras(inner_point_lps_mm(largest.mask))
    user.look_at(point)
    report(user, "Add by click", lambda: user.click_in_slice(point, look=False))
    user.logic.select([largest.key, entry().key])
    report(user, "Merge", lambda: user.click("merge"))
    report(user, "Show 3D", lambda: user.click("show3d"))
    report(user, "Loosen, with 3D shown", lambda: user.slide(-1))
    user.click("show3d")
    report(user, "Open Segment Editor for the first time (Slicer's own)", lambda: user.click("edit"))
    user.waits = False
    user.paint(entry().mask.crop((slice(0, 3), *(slice(0, size) for size in entry().mask.grid.shape[1:]))), erase=True)
    report(user, "Take in a hand edit", user.return_to_panel)
    user.click("accept")
    report(user, "Export", lambda: user.logic.export(folder, acknowledged=None))
    user.application.save_scene(folder / "case.mrb")
    user.reopen(folder / "case.mrb")
    user.click_row("GTVp")
    report(user, "Start again, after reopening", lambda: user.click("revert"))
    crowded = crowded_run(user.opened.listing.last_search, ct)
    add_run = partial(user.logic._scene.change, lambda opened: opened.review.add_run(crowded))
    report(user, f"Take in {len(crowded.candidates)} candidates", add_run)
    print(f"\nThe largest candidate had {largest.measurements.volume_cm3:.0f} cm³.")


def cpu_s(pid: int) -> float:
    """Of the worker, with its threads and children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return time.clock_gettime(~pid << 3 | 2) + sum(cpu_s(int(child)) for child in children)


def time_prompt(user: Any, name: str, gesture: Callable[[], Callable[[], object]]) -> None:
    """The median of a few tries, each of which is undone."""
    import slicer

    from LungCancerSegLib.slicer_ui.mrml import slice_view

    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), time.thread_time(), cpu_s(user.logic.worker_pid)])

    tries = []
    for _ in range(REPEATS):
        drawn: list[np.ndarray] = []
        user.waits = False
        with mock.patch.object(slice_view, "render_now", lambda drawn=drawn: drawn.append(clocks())):
            release = gesture()
            began = clocks()
            release()
            longest_s = time.perf_counter() - began[0]
            while user.logic.is_correcting:
                time.sleep(0.001)
                before_s = time.perf_counter()
                slicer.app.processEvents()
                longest_s = max(longest_s, time.perf_counter() - before_s)
        assert drawn, user.logic.notice.text
        tries.append([*(drawn[0] - began), longest_s])
        user.waits = True
        user.click("undo")
    print(f"| {name} | " + " | ".join(f"{1000 * seconds:.0f}" for seconds in np.median(tries, axis=0)) + " |")


def time_edit(user: Any, name: str, edit: Callable[[], object]) -> None:
    """The median of a few tries of an edit that the window makes by itself."""
    tries = []
    for _ in range(REPEATS):
        before, began = user.opened.record, np.array([time.perf_counter(), time.thread_time()])
        edit()
        tries.append([time.perf_counter(), time.thread_time()] - began)
        if user.opened.record is not before:
            user.logic.undo()
    wall_ms, cpu_ms = 1000 * np.median(tries, axis=0)
    print(f"| {name} | {wall_ms:.0f} | {cpu_ms:.0f} | | {wall_ms:.0f} |")


def time_outlines(user: Any, size: str, centre_lps_mm: np.ndarray, radius_mm: float) -> None:
    """Drawing all slice views after an edit, with smooth outlines and with Slicer's own. The stand-in draws none."""
    from LungCancerSegLib.slicer_ui.mrml import slice_view

    outlines, key, random = user.logic.layout._outlines, user.opened.selected[0], np.random.default_rng(0)
    for name, choose in (("Slicer's", outlines.hide), ("smooth", outlines.show)):
        tries = []
        choose()
        for _ in range(3 * REPEATS):
            shift_mm = random.uniform(-1, 1, 3)  # so that no outline has been traced before
            mask = ball_around(centre_lps_mm + shift_mm, radius_mm, user.opened.review.ct.grid)
            with mock.patch.object(slice_view, "render_now"):
                user.opened.sync.show_early(key, mask)
            began = np.array([time.perf_counter(), time.process_time()])
            slice_view.render_now()
            tries.append([time.perf_counter(), time.process_time()] - began)
        wall_ms, cpu_ms = 1000 * np.median(tries, axis=0)
        print(f"| Draw the views with {name} outlines, {size} | {wall_ms:.0f} | {cpu_ms:.0f} | | {wall_ms:.0f} |")
    user.opened.sync.push([key])


def play_prompts(user: Any, nodes: Any, ct: Volume, _folder: Path) -> None:
    """On balls around the largest candidate, with a reference chosen."""
    from driving.mouse import ViewMouse

    ct_node = nodes.add_volume(ct)
    user.wait()
    user.click("run")
    centre, mouse = inner_point_lps_mm(user.opened.selected_entries[0].mask), ViewMouse(user)
    reference = nodes.add_reference(ct_node, ct.grid, {"GTV": user.opened.selected_entries[0].mask})
    user.logic.compare_with(reference, reference.GetSegmentation().GetSegmentIDs())

    def held(points: Any, button: str = "Left") -> Callable[[], object]:
        pixels = [mouse.pixel(centre + point) for point in points]
        mouse.hold(pixels, button)
        return partial(mouse.release, pixels[-1], button)

    print("\n| Prompt | To the outline (ms) | Window's CPU (ms) | Worker's CPU (ms) | Longest block (ms) |")
    print("|---|---|---|---|---|")
    for radius_mm in (12, 33, 62):
        select_new(user, ball := ball_around(centre, radius_mm, ct.grid))
        size, x, y = f"{volume_cm3(ball):.0f} cm³", radius_mm * np.eye(3)[0], radius_mm * np.eye(3)[1]
        mouse.look_at(centre)
        time_outlines(user, size, centre, radius_mm)
        user.click("clickTool")
        time_prompt(user, f"Include, {size}", partial(held, [-1.2 * x]))
        time_prompt(user, f"Exclude, {size}", partial(held, [0.8 * y], "Right"))
        user.click("show3d")
        time_prompt(user, f"Include with 3D shown, {size}", partial(held, [-1.2 * x]))
        user.click("show3d")
        user.click("outlineTool")
        outline = [0.9 * np.cos(angle) * x + 1.1 * np.sin(angle) * y for angle in np.linspace(0, 6.2, 100)]
        time_prompt(user, f"Drawn slice, {size}", partial(held, outline))
        user.click("boxTool")
        time_prompt(user, f"Box, {size}", partial(held, [-0.8 * (x + y), 0.8 * (x + y)]))
        user.click("splitTool")
        time_prompt(user, f"Split, {size}", partial(held, [0.3 * x - y, 0.3 * x + y]))
        user.logic.use_tool("brush")
        time_prompt(user, f"Brush, {size}", partial(held, outline))
        user.logic.leave_tools()
        time_edit(user, f"Smooth, {size}", user.logic.smooth)
        time_edit(user, f"Fill holes, {size}", user.logic.fill_holes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ct", type=Path)
    parser.add_argument("--model", help="a model folder, in place of the default model")
    parser.add_argument("--only-prompts", action="store_true")
    parser.add_argument("--as-it-is", action="store_true", help="do not resample the CT")
    arguments = parser.parse_args()
    ct = ct_to_time(arguments.ct, arguments.as_it_is)

    def at_panel(part: Callable[..., None], application: Any, folder: Path) -> None:
        from driving import nodes
        from driving.user import User

        from LungCancerSegLib.slicer_ui.state import settings

        if arguments.model:
            settings.add_model(arguments.model)
        part(User.at_panel(application), nodes, ct, folder)

    parts: list[Callable[..., None]] = [play, play_prompts]
    play_each(partial(at_panel, part) for part in parts[arguments.only_prompts :])


if __name__ == "__main__":
    main()
