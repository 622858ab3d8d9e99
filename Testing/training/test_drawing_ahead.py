import multiprocessing
import os
import sys
from contextlib import closing
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch

from lungcancerseg_training.drawing_ahead import DrawingAhead, Supply
from lungcancerseg_training.methods.default_batches import DefaultBatches, PatchSampling
from lungcancerseg_training.methods.default_design import default_design
from lungcancerseg_training.methods.patches import PatchSource
from lungcancerseg_training.methods.sampling_sites import SamplingSites

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers are forks")

SAMPLING = PatchSampling((48, 48, 48), tumour_share=0.8, pasted_share=1, jitter=0.3, faded_share=0.4)


@pytest.fixture(scope="module")
def batches_on(prepared, crops, chests, cpu):
    """Call with a device for the refiner's batches from scans of which every other one is resident."""
    scans = prepared(crops)[:2] + prepared(chests)

    def make(device):
        compute = replace(cpu, device=torch.device(device))
        sources = [PatchSource(scan, compute, resident=number % 2) for number, scan in enumerate(scans)]
        sites = SamplingSites(sources, compute, np.random.default_rng(0))
        return DefaultBatches(sites, default_design().members["refiner"], SAMPLING, 16, compute)

    return make


def test_each_worker_hears_of_its_own_batches_in_order_and_ends_with_the_supply():
    heard = []
    ahead = DrawingAhead(2, lambda step: (step, os.getpid(), list(heard)), tuple, lambda logits: logits, heard.append)
    drawn = []
    with closing(Supply(ahead, first_step=10, seeded=lambda step: step, pinned=False)) as supply:
        for _ in range(8):
            drawn.append(supply.draw())
            supply.after_step(drawn[-1][0])
    steps, processes, news = zip(*drawn, strict=True)
    assert steps == tuple(range(10, 18))
    assert len({os.getpid(), *processes}) == 3
    assert news == ([], [], [], [], [10], [11], [10, 12], [11, 13])
    assert not set(processes) & {child.pid for child in multiprocessing.active_children()}


@pytest.mark.slow
def test_a_batch_that_is_drawn_ahead_is_the_batch_that_is_drawn_in_place(batches_on):
    batches = batches_on("cpu")
    with closing(Supply(batches.ahead(1), 0, np.random.default_rng, pinned=False)) as supply:
        supply.draw()
        torch.manual_seed(0)
        ahead = supply.draw()
    torch.manual_seed(0)
    assert all(map(torch.equal, astuple(ahead), astuple(batches.draw(np.random.default_rng(1)))))


@pytest.mark.slow
def test_workers_leave_the_device_alone_and_the_trainer_never_waits_for_it(batches_on):
    """A tensor on the device 'meta' has no values, so whatever would wait for a GPU's result fails on it."""
    ahead = batches_on("meta").ahead(1)
    plan = ahead.prepare(np.random.default_rng(0))
    assert {type(sample.move).__name__ for sample in plan.samples} == {"Transplant", "Fading", "NoneType"}
    assert plan.cuttings.ready.is_cpu
    assert 0 < len(plan.cuttings.ready) < len(plan.cuttings.places)
    assert ahead.finish(plan).inputs.is_meta
