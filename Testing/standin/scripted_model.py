"""A tiny chest and a model that only reads its brightness, for tests of everything around the real model.

Run as a script, it is the real worker with that model in it. The file named by $SCRIPTED_MODEL_ORDER, while it holds
"wait", "hang", "fail" or "die", makes a run or a correction do that. "die once" empties the file first.
Only while it holds "doubt" are slips held back, since the tiny chest's lesions are as dense as bone.
"""

import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from LungCancerSegLib.analysis.candidates import Candidate, mean_probability, ranked
from LungCancerSegLib.analysis.contours import components, kept_percent
from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.guidance import PointMarks
from LungCancerSegLib.pipeline.correction.corrector import Corrector
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.result import Result

GRID = Grid.axial((24, 64, 72), (3.0, 1.5, 1.5), (-54.0, -48.0, -36.0))
LARGE, SMALL, MISSED = (24.0, 6.0, -9.0), (-27.0, -15.0, 12.0), (-24.0, 21.0, -15.0)
"""Centres in LPS mm. Only a click finds the last."""

REACH_MM = 6
"""A prompt changes the contour this far around it."""

_CERTAIN_HU = 400
_LEAST_LIKELY = 0.55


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
    found = [
        Candidate(0, mask, kept_percent(probability, mask), mean_probability(mask, probability), measure(mask, ct, 0.0))
        for mask in masks
    ]
    unlikely = [each for each in found if click is None and each.confidence < _LEAST_LIKELY]
    candidates = ranked([each for each in found if each not in unlikely])
    return Result(
        candidates=candidates,
        unlikely=ranked(unlikely, len(candidates) + 1),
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


class ScriptedCorrector(Corrector):
    """The real one, around a network that changes whatever is near the prompt."""

    def __init__(self):
        self.loaded_model = SimpleNamespace(model=SimpleNamespace(sha256="cd" * 32))
        self._member = SimpleNamespace(tiling=SimpleNamespace(max_size=(24, 32, 32)), spacing_mm=(2.0, 1.5, 1.5))

    def _predict(self, _hu, guidance):
        mark = guidance.marks[-1]
        is_near = guidance.squared_distance(mark) * guidance.spacing_mm[2] ** 2 <= REACH_MM**2
        wanted = mark.include if isinstance(mark, PointMarks) else mark.side > 0
        return np.where(np.where(is_near, wanted, guidance.contour), np.float32(4), np.float32(-4))


class ScriptedSegmenter:
    """Stands in for the part of `Segmenter` that the worker uses."""

    def __init__(self, model, device):
        self.model, self.device = model, f"{device} (scripted)"

    def warm_up(self):
        pass

    def warm_up_corrector(self):
        pass

    def correct(self, ct, mask, prompt, earlier, node, avoid, confirmed):
        self._obey(lambda *_: None)
        confirmed = confirmed or self._order_file().read_text() != "doubt"
        return ScriptedCorrector().correct(ct.ct, mask, prompt, earlier, node, avoid, confirmed)

    def release_gpu(self):
        self._order_file().with_name("released").touch()

    def segment(self, ct, progress):
        return self.segment_at(ct, None, progress)

    def segment_at(self, ct, point_lps_mm, progress):
        progress("Searching", 0.5)
        self._obey(progress)
        return scripted_result(ct, point_lps_mm, self.model.name, self.device)

    def _obey(self, progress):
        while (order := self._order_file().read_text()) in ("wait", "hang"):
            if order == "wait":
                progress("Searching", 0.5)
            time.sleep(0.01)
        if order == "fail":
            raise ZeroDivisionError("as ordered")
        if order == "die once":
            self._order_file().write_text("")
        if order.startswith("die"):
            os._exit(9)

    def _order_file(self):
        return Path(os.environ["SCRIPTED_MODEL_ORDER"])


if __name__ == "__main__":
    from LungCancerSegLib.worker import server, tasks

    server.Server(Path(sys.argv[1]), idle_seconds=0.3).serve(tasks.Worker(ScriptedSegmenter))
