"""A whole case on a generated chest, with the real model. It needs no window and no network."""

import tempfile
from pathlib import Path

import numpy as np
import slicer

from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.imaging.phantom import chest_phantom
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.catalogue import DEFAULT_MODEL
from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic
from LungCancerSegLib.slicer_ui.mrml import geometry, segments

_LEAST_DICE = 0.8


def play_phantom_case(logic: LungCancerSegLogic) -> None:
    ct, tumour = chest_phantom()
    ct_node = geometry.add_ct(ct, "Phantom", LUNG_WINDOW)
    truth = segments.add_segmentation("Phantom truth", ct_node)
    segments.write_mask(truth, "Tumour", tumour, ct.grid)
    logic.choose_ct(ct_node)
    logic.run(DEFAULT_MODEL, "auto")
    logic.wait()
    assert logic.accept(), logic.notice.text
    logic.compare_with(truth, ["Tumour"])
    logic.wait()

    opened = logic.current
    assert opened is not None
    (entry,) = opened.listing.in_state("accepted")
    assert (entry.name, entry.measurements.side) == ("GTVp", "right"), entry
    metrics = opened.reference.comparison and opened.reference.comparison.reviewed
    assert metrics, opened.reference.failure
    assert metrics.dice > _LEAST_DICE, metrics
    assert opened.stored.linked("table").GetCellText(0, 2) == f"{metrics.dice:.3f}"

    as_slicer_reads_it = slicer.util.arrayFromSegmentBinaryLabelmap(opened.segmentation_node, entry.key, ct_node)
    assert np.array_equal(as_slicer_reads_it > 0, resample(entry.mask, ct.grid, "nearest").array)

    with tempfile.TemporaryDirectory() as folder:
        logic.export(folder)
        logic.wait()
        assert list(Path(folder).glob("*/report.html")), logic.notice.text
