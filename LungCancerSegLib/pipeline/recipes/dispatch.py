"""Running the recipe that a manifest names, and averaging an ensemble of them."""

import numpy as np

from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.networks.manifest import Ensemble, FindAndRefine, LungSlices, Recipe, WholeScan
from LungCancerSegLib.pipeline.inference import Inference, Outline
from LungCancerSegLib.pipeline.outlining import highest
from LungCancerSegLib.pipeline.recipes.find_and_refine import find_and_refine
from LungCancerSegLib.pipeline.recipes.whole_scan import whole_scan


def run_recipe(inference: Inference, recipe: Recipe, chest: Chest | None) -> list[Outline]:
    match recipe:
        case FindAndRefine():
            return find_and_refine(inference, recipe, chest)
        case WholeScan():
            return whole_scan(inference, recipe, chest)
        case LungSlices():
            from LungCancerSegLib.pipeline.recipes.luca import luca  # scipy.spatial would slow every run's start

            return luca(inference, recipe, chest)
        case Ensemble():
            return _ensemble(inference, recipe, chest)


def _ensemble(inference: Inference, recipe: Ensemble, chest: Chest | None) -> list[Outline]:
    mean = np.zeros(inference.ct.grid.shape, np.float32)
    total_weight, count = sum(part.weight for part in recipe.parts), len(recipe.parts)
    for done, part in enumerate(recipe.parts):
        with inference.part(done / count, (done + 1) / count):
            outlines = run_recipe(inference, part.recipe, chest)
        if outlines:
            probability = highest([outline.probability for outline in outlines], inference.ct.grid)
            mean[inference.ct.grid.box_around(probability.grid)] += probability.array * (part.weight / total_weight)
    return [Outline.above(inference.ct.with_array(mean), inference.manifest.threshold)]
