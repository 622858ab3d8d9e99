"""A tiny chest and a model that only reads its brightness, for tests of everything around the real model.

Run as a script, it is the real worker with that model in it. The file named by $SCRIPTED_MODEL_ORDER, while it holds
"wait", "hang", "fail" or "die", makes a run do that.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

from LungCancerSegLib.analysis.candidates import rank_candidates
from LungCancerSegLib.analysis.components import components
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Result

GRID = Grid.axial((24, 64, 72), (3.0, 1.5, 1.5), (-54.0, -48.0, -36.0))
LARGE, SMALL, MISSED = (24.0, 6.0, -9.0), (-27.0, -15.0, 12.0), (-24.0, 21.0, -15.0)
"""Centres in LPS mm. Only a click finds the last."""

_CERTAIN_HU = 400


def _distance_mm(centre, grid):
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    return np.linalg.norm(points - centre, axis=-1)


def ball(centre, radius_mm, grid=GRID):
    return Volume(_distance_mm(centre, grid) <= radius_mm, grid).trimmed()


def small_chest(lesions=((LARGE, 10, 0.9), (SMALL, 6, 0.75), (MISSED, 5, 0.4)), grid=GRID):
    """Each lesion is a centre, a width in mm and a peak probability."""
    hu = sum(peak * _CERTAIN_HU * np.exp(-0.5 * (_distance_mm(at, grid) / width) ** 2) for at, width, peak in lesions)
    hu = np.zeros(grid.shape) + hu
    hu[:, :6] = -1000
    return Volume(hu.astype(np.int16), grid)


def scripted_result(scan, click=None, model_name="scripted", device="CPU (scripted)"):
    ct = scan.ct
    probability = ct.with_array((ct.array / _CERTAIN_HU * (2 if click else 1)).clip(0, 1).astype(np.float32))
    masks = list(components(probability.with_array(probability.array > 0.5)))
    masks = [mask for mask in masks if click is None or mask.grid.contains(click)]
    candidates = rank_candidates([(mask, probability) for mask in masks], ct, 0.0)
    return Result(
        candidates=candidates,
        scan=scan.identity.without_patient(),
        prompt=click and Click(tuple(click)),
        hidden_specks=2,
        min_volume_cm3=0.05,
        threshold=0.5,
        midline_x_mm=0.0,
        model_name=model_name,
        model_sha256="ab" * 32,
        device=device,
        warnings=scan.warnings,
    )


class ScriptedSegmenter:
    """Follows the worker's `Segmenting` protocol, as the real `Segmenter` does."""

    def __init__(self, model, device):
        self.model, self.device = model, f"{device} (scripted)"

    def warm_up(self):
        pass

    def release_gpu(self):
        self._order_file().with_name("released").touch()

    def segment(self, ct, progress):
        return self.segment_at(ct, None, progress)

    def segment_at(self, ct, point_lps_mm, progress):
        progress("Searching", 0.5)
        while (order := self._order_file().read_text()) in ("wait", "hang"):
            if order == "wait":
                progress("Searching", 0.5)
            time.sleep(0.01)
        if order == "fail":
            raise ZeroDivisionError("as ordered")
        if order == "die":
            os._exit(9)
        return scripted_result(ct, point_lps_mm, self.model.name, self.device)

    def _order_file(self):
        return Path(os.environ["SCRIPTED_MODEL_ORDER"])


if __name__ == "__main__":
    from LungCancerSegLib.worker import server, tasks

    server.Server(Path(sys.argv[1]), idle_seconds=0.3).serve(tasks.Tasks(ScriptedSegmenter))
