"""The ways in which a model's members can combine."""

import numpy as np

from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.networks.manifest import Ensemble, FindAndRefine, LungSlices, Recipe, WholeScan
from LungCancerSegLib.pipeline.find_and_refine import find_and_refine
from LungCancerSegLib.pipeline.outlining import highest
from LungCancerSegLib.pipeline.run import Outline, Run
from LungCancerSegLib.pipeline.whole_scan import whole_scan


def run_recipe(run: Run, chest: Chest | None) -> list[Outline]:
    return _outlines(run, run.manifest.recipe, chest)


def _outlines(run: Run, recipe: Recipe, chest: Chest | None) -> list[Outline]:
    match recipe:
        case FindAndRefine():
            return find_and_refine(run, recipe, chest)
        case WholeScan():
            return whole_scan(run, recipe, chest)
        case LungSlices():
            from LungCancerSegLib.pipeline.luca import luca  # scipy.spatial would slow every run's start

            return luca(run, recipe, chest)
        case Ensemble():
            return _ensemble(run, recipe, chest)


def _ensemble(run: Run, recipe: Ensemble, chest: Chest | None) -> list[Outline]:
    mean = np.zeros(run.ct.grid.shape, np.float32)
    total_weight, count = sum(part.weight for part in recipe.parts), len(recipe.parts)
    for done, part in enumerate(recipe.parts):
        with run.part(done / count, (done + 1) / count):
            outlines = _outlines(run, part.recipe, chest)
        if outlines:
            probability = highest([outline.probability for outline in outlines], run.ct.grid)
            mean[run.ct.grid.box_around(probability.grid)] += probability.array * (part.weight / total_weight)
    return [Outline.above(run.ct.with_array(mean), run.manifest.threshold)]
