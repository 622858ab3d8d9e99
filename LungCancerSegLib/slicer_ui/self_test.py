"""A whole case on a generated chest, with the real model. It needs no window and no network."""

import tempfile
from pathlib import Path

import numpy as np
import slicer

from LungCancerSegLib.imaging.phantom import chest_phantom
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL
from LungCancerSegLib.slicer_ui import geometry, segments, views
from LungCancerSegLib.slicer_ui.logic import Logic

_LEAST_DICE = 0.8


def play_phantom_case(logic: Logic) -> None:
    ct, tumour = chest_phantom()
    ct_node = geometry.add_ct(ct, "Phantom", views.LUNG_WINDOW)
    truth = segments.add_segmentation("Phantom truth", ct_node)
    segments.write_mask(truth, "Tumour", tumour, ct.grid)
    logic.session.choose(ct_node)
    logic.session.settle()

    chosen, logic.choice = logic.choice, lambda: (DEFAULT_MODEL, "auto")
    try:
        logic.finder.search()
    finally:
        logic.choice = chosen
    logic.wait()
    case = logic.session.case
    assert case is not None
    assert case.listing.in_state("pending"), f"No candidate. {logic.session.notice.text}"

    logic.decider.accept()
    logic.session.act(lambda case: case.scoring.choose(truth, ["Tumour"]))
    logic.wait()
    (entry,) = case.listing.in_state("accepted")
    assert (entry.name, entry.measurements.side) == ("GTVp", "right"), entry
    metrics = case.scoring.comparison and case.scoring.comparison.reviewed
    assert metrics, case.scoring.failure
    assert metrics.dice > _LEAST_DICE, metrics
    assert case.store.linked("table").GetCellText(0, 2) == f"{metrics.dice:.3f}"

    as_slicer_reads_it = slicer.util.arrayFromSegmentBinaryLabelmap(case.mirror.node, entry.key, ct_node)
    assert np.array_equal(as_slicer_reads_it > 0, resample(entry.mask, ct.grid, "nearest").array)

    with tempfile.TemporaryDirectory() as folder:
        logic.transfers.export(Path(folder))
        logic.wait()
        assert list(Path(folder).glob("*/report.html")), logic.session.notice.text
