"""The default model must do no worse than its card says, less 0.01."""

import numpy as np

from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.files.segmentations import joined_mask, read_segments
from LungCancerSegLib.imaging.resample import union


def scores(segmenter, folder):
    by_patient = {}
    for image in sorted((folder / "images").glob("*.nii.gz")):
        ct = read_ct(image).ct
        found = union([candidate.mask for candidate in segmenter.segment(ct).candidates], ct.grid)
        by_patient[image.name[:-7]] = dice(found, joined_mask(read_segments(folder / "labels" / image.name)))
    return by_patient


def test_the_test_crops(default_segmenter, real_data):
    by_patient = scores(default_segmenter, real_data("crops/test/*") / "crops/test")
    assert len(by_patient) == 60
    assert not by_patient.keys() & set(default_segmenter.model.manifest.training_patients)
    assert np.mean(list(by_patient.values())) >= 0.732


def test_the_test_chests(default_segmenter, real_data):
    by_patient = scores(default_segmenter, real_data("chests/test/*") / "chests/test")
    with_a_tumour = [by_patient[name] for name in ("QIN-LSC-0049", "LIDC-IDRI-0001", "QIN-LUNG-01-0007")]
    assert np.mean(with_a_tumour) >= 0.866
