"""The cascade: a coarse network searches the chest, and finer ones outline each finding."""

from functools import partial

from LungCancerSegLib.analysis.candidates import components
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.imaging.anatomy import Chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region, merged, merged_where_cheaper
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.manifest import FindAndRefine
from LungCancerSegLib.pipeline.outlining import highest, outline_in_box
from LungCancerSegLib.pipeline.run import Outline, Run


def find_and_refine(run: Run, recipe: FindAndRefine, chest: Chest | None) -> list[Outline]:
    scan = Region.of(run.ct.grid)
    with run.stage("Searching", 0.05, 0.55):
        searched = chest.search_region(recipe.lung_margin_mm).within(scan) if chest else scan
        findings = _findings(run.predict(recipe.finder, searched), recipe, scan)
    boxes = merged_where_cheaper([part.widened(recipe.box_margin_mm).at_least(recipe.min_box_mm) for part in findings])
    outlines = []
    for done, box in enumerate(boxes):
        with run.stage("Outlining", 0.55 + 0.4 * done / len(boxes), 0.55 + 0.4 * (done + 1) / len(boxes)):
            choose = partial(_at_findings, findings=[part for part in findings if part.within(box).volume_cm3])
            outlines.append(outline_in_box(run, box, recipe.outliners, run.manifest.threshold, choose))
    outlines = [outline for outline in outlines if outline.mask.array.any()]
    return merged(outlines, _meet, partial(_joined, lattice=run.ct.grid))


def _findings(probability: Volume, recipe: FindAndRefine, scan: Region) -> list[Region]:
    parts = components(probability.with_array(probability.array > recipe.finder_threshold))
    regions = [Region.of(part.grid).within(scan) for part in parts if volume_cm3(part) >= recipe.min_finding_cm3]
    return [region for region in regions if region.volume_cm3]


def _at_findings(parts: list[Volume], findings: list[Region]) -> list[Volume]:
    return [part for part in parts if any(Region.of(part.grid).within(found).volume_cm3 for found in findings)]


def _meet(one: Outline, other: Outline) -> bool:
    """Whether the masks could touch, and so be one lesion."""
    reach_mm = float(one.mask.grid.spacing_mm.max())
    return Region.of(one.mask.grid).widened(reach_mm).within(Region.of(other.mask.grid)).volume_cm3 > 0


def _joined(one: Outline, other: Outline, lattice: Grid) -> Outline:
    return Outline(union([one.mask, other.mask], lattice), highest([one.probability, other.probability], lattice))
