"""Calibrates the default model on the test crops, and writes its manifest and the cross-validated figures of its card.

python benchmarks/calibration.py DATA
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from card_blocks import rewrite_block
from scipy import ndimage

from lungcancerseg_training import card
from lungcancerseg_training.budget import Limits
from lungcancerseg_training.calibration import fitted, trials, with_calibrations
from lungcancerseg_training.data.cohort import find_sources
from lungcancerseg_training.data.prepared import TUMOUR, PreparedScan, prepare
from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.analysis.unsure import border_in, stretches, unsure_zone
from LungCancerSegLib.imaging.resample import resample, union
from LungCancerSegLib.networks.catalogue import CARD_FILE, MANIFEST_FILE
from LungCancerSegLib.networks.loaded_model import LoadedModel
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.pipeline.segmenter import Segmenter

FAR_OFF_MM = 3


def unsure_figures(segmenter: Segmenter, scans: Sequence[PreparedScan]) -> str:
    """How often the border is far from the reference's, where it is marked as unsure and where it is not."""
    is_marked, is_off, counts = [], [], []
    for scan in scans:
        tumour, grid = scan.labels.array == TUMOUR, scan.grid
        off_mm = np.add(*(ndimage.distance_transform_edt(side, grid.spacing_mm) for side in (tumour, ~tumour)))
        for found in segmenter.segment(scan.ct).candidates:
            if dice(found.mask, scan.reference.tumour):
                parts = stretches(border_in(found.mask, unsure_zone(found.percent)))
                border = resample(border_in(found.mask, found.mask), grid, "nearest").array
                is_marked.append(resample(union(parts, grid), grid, "nearest").array[border])
                is_off.append(off_mm[border] > FAR_OFF_MM)
                counts.append(len(parts))
    marked, off = np.concatenate(is_marked), np.concatenate(is_off)
    return (
        f"{np.count_nonzero(counts)} of the search's {len(counts)} contours have unsure stretches, which make up "
        f"{marked.mean():.0%} of all their borders. The border is over {FAR_OFF_MM} mm from the reference's along "
        f"{off[marked].mean():.0%} of those stretches, and along {off[~marked].mean():.0%} of the rest."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    model = load_model()
    with tempfile.TemporaryDirectory() as work:
        scans = [prepare(source, Path(work)) for source in find_sources(parser.parse_args().data / "crops/test")]
        searches, clicks = trials(model, LoadedModel(model, "cpu").backend, scans, Path(work), Limits())
        manifest = with_calibrations(model.manifest, fitted(searches), fitted(clicks))
        (model.folder / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n")
        paragraphs = [*card.calibration_section(searches, clicks), unsure_figures(Segmenter(device="cpu"), scans)]
    rewrite_block(model.folder / CARD_FILE, "calibration", paragraphs)


if __name__ == "__main__":
    main()
