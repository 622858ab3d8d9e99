"""How quickly and how well the corrector works. DATA is the folder of unpacked public scans.

python benchmarks/correcting.py speed         seconds a prompt, by the size of the tumour and of the voxels
python benchmarks/correcting.py card DATA     Dice by clicks on the test scans, written into the model's card
python benchmarks/correcting.py slips DATA    the harm of one careless prompt, written into the model's card
"""

import argparse
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from card_blocks import rewrite_block
from careless_user import clicks_outside_the_lungs, slips

from lungcancerseg_training.card import markdown_table
from LungCancerSegLib import Grid, HeldBack, Scan, Segmenter, Volume, load_model, read_ct, read_segments
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.files.contours.read_segments import joined_mask, reference_mask
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.networks.catalogue import CARD_FILE
from LungCancerSegLib.pipeline.prompts import Bounds, Click, Prompt, Split, Stroke
from LungCancerSegLib.pipeline.simulated_user import dice_by_clicks, largest_slice

REPEATS = 5
SPACINGS_MM = ((3.0, 0.98, 0.98), (1.0, 0.7, 0.7))
VOLUMES_CM3 = (1, 30, 300, 1000)
CLICKS, SHOWN_CLICKS = 10, (0, 1, 2, 3, 5, 10)
HARMFUL_LOSS = 0.02
CLICKS_A_CHEST = 40
CURVE_FILE = "clicks.svg"


def ball(grid: Grid, centre_mm: tuple[float, float, float], radius_mm: float) -> Volume:
    part = Region.around(centre_mm, 2 * radius_mm).on(grid)
    points = part.to_lps(np.moveaxis(np.indices(part.shape), 0, -1))
    return Volume(np.linalg.norm(points - centre_mm, axis=-1) <= radius_mm, part)


def leaking_contour(spacing_mm: tuple[float, ...], size_cm3: float) -> tuple[Volume, Volume, dict[str, Prompt]]:
    """A round tumour in a scan of lung, and a contour with a leak of a fifth of its size."""
    shape = np.array([round(330 / spacing_mm[0]), 512, 512])
    grid, radius = Grid.axial(shape, spacing_mm, -(shape // 2 * spacing_mm)[::-1]), (size_cm3 * 238.7) ** (1 / 3)
    hu, tumour = np.full(shape, -850, np.int16), ball(grid, (0, 0, 0), radius)
    hu[grid.box_around(tumour.grid)][tumour.array] = 40
    leak = (1.25 * radius, 0, 0)
    prompts: dict[str, Prompt] = {
        "Exclude": Click(leak, include=False),
        "Include": Click((-1.1 * radius, 0, 0)),
        "Stroke": Stroke(((leak[0], -radius / 3, 0), (leak[0], radius / 3, 0)), include=False),
        "Drawn slice": largest_slice(tumour),
        "Box": Bounds((-radius, -radius, -200), ((2 * radius, 0, 0), (0, 2 * radius, 0), (0, 0, 400))),
        "Split": Split(((radius, -radius, 0), (radius, radius, 0)), (0, 0, 1)),
    }
    return Volume(hu, grid), union([tumour, ball(grid, (radius, 0, 0), 0.65 * radius)], grid), prompts


def speed(segmenter: Segmenter) -> None:
    """The clock's time is the least of several runs, and the CPU's is their median, summed over the threads."""
    segmenter.warm_up_corrector()
    earlier = [Click((0, 0, z)) for z in (-2, -1, 0, 1, 2)]
    print(f"{segmenter.device}, load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores. Clock (CPU), in ms:")
    for spacing_mm in SPACINGS_MM:
        for size_cm3 in VOLUMES_CM3:
            ct, mask, prompts = leaking_contour(spacing_mm, size_cm3)
            cells = []
            for name, prompt in prompts.items():
                clock, cpu = zip(
                    *(milliseconds(partial(segmenter.correct, ct, mask, prompt, earlier)) for _ in range(REPEATS)),
                    strict=True,
                )
                cells.append(f"{name} {min(clock):.0f} ({statistics.median(cpu):.0f})")
            print(f"{spacing_mm} mm, {size_cm3} cm³: {', '.join(cells)}", flush=True)


def milliseconds(action: Callable[[], object]) -> tuple[float, float]:
    clock, cpu = time.perf_counter(), time.process_time()
    action()
    return 1000 * (time.perf_counter() - clock), 1000 * (time.process_time() - cpu)


@dataclass(frozen=True)
class Trial:
    scan: Scan
    start: Volume
    reference: Volume


def trials_in(segmenter: Segmenter, folder: Path) -> list[Trial]:
    """Each starts from all the model's candidates together."""
    trials = []
    for image in sorted((folder / "images").iterdir()):
        scan, reference = read_ct(image), joined_mask(read_segments(folder / "labels" / image.name))
        if reference.array.any():
            masks = [candidate.mask for candidate in segmenter.segment(scan).candidates]
            trials.append(Trial(scan, union(masks, scan.ct.grid), reference))
    return trials


def planning_ct_trial(segmenter: Segmenter, folder: Path) -> Trial:
    """It starts from the candidate that covers the tumour best."""
    scan = read_ct(folder)
    reference = reference_mask(read_segments(next((folder / "rtstruct").iterdir()), scan), ["GTV-1"])
    masks = [candidate.mask for candidate in segmenter.segment(scan).candidates]
    return Trial(scan, max(masks, key=partial(dice, reference)), reference)


def write_card(segmenter: Segmenter, data: Path) -> None:
    def curves(trials: list[Trial], from_nothing: bool = False, **habits: Any) -> np.ndarray:
        run = partial(dice_by_clicks, segmenter, clicks=CLICKS)
        return np.array(
            [
                run(each.scan, None if from_nothing else each.start, each.reference, seed=seed, **habits)
                for seed, each in enumerate(trials)
            ]
        )

    crops, chests = (trials_in(segmenter, data / name / "test") for name in ("crops", "chests"))
    exact, careless = curves(crops), curves(crops, careless_mm=3)
    plotted = {
        "From the candidates": exact.mean(axis=0),
        "The same, tenth percentile": np.percentile(exact, 10, axis=0),
        "The same, with clicks up to 3 mm off": careless.mean(axis=0),
        "From the candidates and one drawn slice": curves(crops, draw_first=True).mean(axis=0),
        "From nothing": curves(crops, from_nothing=True).mean(axis=0),
    }
    rows = {f"{len(crops)} crops. {name}": values for name, values in plotted.items()}
    counted = curves(crops, counts_confirming=True).mean(axis=0)
    rows[f"{len(crops)} crops. From the candidates, counting each confirmation as a click"] = counted
    rows[f"{len(chests)} whole chests. From the candidates"] = curves(chests).mean(axis=0)
    rows["LUNG1-001. From its main candidate"] = curves([planning_ct_trial(segmenter, data / "dicom/LUNG1-001")])[0]
    lines = [[name, *(f"{values[count]:.3f}" for count in SHOWN_CLICKS)] for name, values in rows.items()]
    harmful = [f"{(np.diff(each) < -HARMFUL_LOSS).mean():.1%}" for each in (exact, careless)]
    paragraphs = [
        f"![Dice against the number of clicks on the test crops]({CURVE_FILE})",
        markdown_table(["Mean Dice after so many clicks", *map(str, SHOWN_CLICKS)], lines),
        f"From the candidates, {harmful[0]} of the {exact[:, 1:].size} exact clicks on the crops lower Dice by more "
        f"than {HARMFUL_LOSS}, and {harmful[1]} of the careless ones. Run on {segmenter.device}.",
    ]
    print(*paragraphs, sep="\n\n")
    plot(plotted, segmenter.model.folder / CURVE_FILE)
    rewrite_block(segmenter.model.folder / CARD_FILE, "clicks", paragraphs)


def after_a_slip(segmenter: Segmenter, scan: Scan, start: Volume, prompt: Prompt) -> Volume | None:
    """The contour after the prompt, or None if that is held back."""
    try:
        return segmenter.correct(scan, start, prompt).mask
    except HeldBack:
        return None


def harm_of_slips(segmenter: Segmenter, trials: list[Trial]) -> str:
    """A table of what one slip of each kind does to the candidates."""
    outcomes: dict[str, list[tuple[bool, float, float]]] = defaultdict(list)
    for seed, each in enumerate(each for each in trials if dice(each.start, each.reference)):
        for name, prompt in slips(each.scan.ct.canonical(), each.start, each.reference, np.random.default_rng(seed)):
            after = after_a_slip(segmenter, each.scan, each.start, prompt)
            mask = after or each.start
            gain = dice(mask, each.reference) - dice(each.start, each.reference)
            outcomes[name].append((after is None, gain, abs(volume_cm3(mask) - volume_cm3(each.start))))
    lines = []
    for name, values in outcomes.items():
        held, gains, changes_cm3 = np.transpose(values)
        figures = f"{held.sum():.0f} {gains.mean():+.3f} {gains.min():+.3f} {changes_cm3.max():.1f}"
        lines.append([name, str(len(held)), *figures.split()])
    return markdown_table(
        ["The user", "Tries", "Held back", "Mean change in Dice", "Worst", "Largest change, cm³"], lines
    )


def harm_outside_the_lungs(segmenter: Segmenter, trials: list[Trial]) -> str:
    """What a first click outlines where there is no tumour."""
    made, rng = [], np.random.default_rng(0)
    for each in trials:
        scan = each.scan
        assert scan.chest
        for click in clicks_outside_the_lungs(scan.ct.canonical(), scan.chest, each.reference, CLICKS_A_CHEST, rng):
            made.append(after_a_slip(segmenter, scan, union([], scan.ct.grid), click))
    volumes_cm3 = [volume_cm3(mask) for mask in made if mask]
    return (
        f"Of {len(made)} first clicks on healthy soft tissue around the lungs of {len(trials)} whole scans, "
        f"{len(made) - len(volumes_cm3)} are held back. The others outline {np.median(volumes_cm3):.1f} cm³ at the "
        f"median, and {max(volumes_cm3):.0f} cm³ at most."
    )


def write_slips(segmenter: Segmenter, data: Path) -> None:
    whole = [*trials_in(segmenter, data / "chests/test"), planning_ct_trial(segmenter, data / "dicom/LUNG1-001")]
    crops = trials_in(segmenter, data / "crops/test")
    paragraphs = [harm_of_slips(segmenter, crops), harm_outside_the_lungs(segmenter, whole)]
    print(*paragraphs, sep="\n\n")
    rewrite_block(segmenter.model.folder / CARD_FILE, "slips", paragraphs)


def plot(curves: dict[str, np.ndarray], file: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (name, values), marker in zip(curves.items(), "ov^sD", strict=True):
        axes.plot(values, marker=marker, markersize=4, label=name)
    axes.set(xlabel="Clicks", ylabel="Dice", ylim=(0.6, 1), xticks=range(CLICKS + 1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": CURVE_FILE}):
        figure.savefig(file, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="default")
    commands = parser.add_subparsers(dest="what", required=True)
    commands.add_parser("speed")
    writers = {"card": write_card, "slips": write_slips}
    for name in writers:
        commands.add_parser(name).add_argument("data", type=Path)
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    if arguments.what == "speed":
        speed(Segmenter(model, "cpu"))
    else:
        writers[arguments.what](Segmenter(model, "cpu"), arguments.data)


if __name__ == "__main__":
    main()
