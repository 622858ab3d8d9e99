"""The ways in which a model's members can combine."""

from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.pipeline.find_and_refine import find_and_refine
from LungCancerSegLib.pipeline.run import Outline, Run


def run_recipe(run: Run, chest: Chest | None) -> list[Outline]:
    return find_and_refine(run, run.manifest.recipe, chest)
