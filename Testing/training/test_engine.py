from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lungcancerseg_training import engine
from lungcancerseg_training.budget import Limits, Paused
from lungcancerseg_training.engine import Batch, NetworkTask, fit
from lungcancerseg_training.methods.losses import cross_entropy, deeply_supervised_loss, dice_loss, lesion_loss
from LungCancerSegLib.errors import InputError


def noise(rng, sign=1):
    inputs = torch.from_numpy(rng.normal(size=(2, 1, 8, 8))).float()
    return Batch(inputs, (sign * inputs > 0).float(), torch.ones_like(inputs))


def a_task(**changes):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(1, 4, 1), torch.nn.BatchNorm2d(4), torch.nn.Dropout2d(0.2), torch.nn.Conv2d(4, 1, 1)
    task = NetworkTask(
        name="net",
        network=torch.nn.Sequential(*layers),
        dimensions=2,
        make_optimiser=torch.optim.Adam,
        learning_rate=lambda _, done: 0.05 * (1 - done),
        loss=cross_entropy,
        draw=lambda _, rng: noise(rng),
        validation=list,
        epochs=3,
        batches_per_epoch=4,
    )
    return replace(task, **changes)


def same_weights(one, other):
    return all(map(torch.equal, one.network.state_dict().values(), other.network.state_dict().values()))


def curve(folder, name):
    return [event.value for event in EventAccumulator(str(folder / "curves/net")).Reload().Scalars(name)]


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(cpu, tmp_path, monkeypatch):
    def dying(step, rng):
        if step == 7:
            raise KeyboardInterrupt
        return noise(rng)

    monkeypatch.setattr(engine, "CHECKPOINT_EVERY_S", 0)
    fit(unbroken := a_task(), cpu, tmp_path / "a", Limits(), seed=1)
    with pytest.raises(KeyboardInterrupt):
        fit(a_task(draw=dying), cpu, tmp_path / "b", Limits(), seed=1)
    steps = []
    fit(resumed := a_task(draw=lambda step, rng: steps.append(step) or noise(rng)), cpu, tmp_path / "b", Limits(), 1)
    assert steps == list(range(7, 12))
    assert same_weights(resumed, unbroken)
    assert len(curve(tmp_path / "b", "loss")) == 3


def test_a_pause_loses_no_step(cpu, tmp_path):
    for _ in range(2):
        with pytest.raises(Paused):
            fit(a_task(), cpu, tmp_path, Limits(pause_at=0), seed=1)
    fit(resumed := a_task(), cpu, tmp_path, Limits(), seed=1)
    fit(unbroken := a_task(), cpu, tmp_path / "unbroken", Limits(), seed=1)
    assert same_weights(resumed, unbroken)


def test_a_time_budget_squeezes_the_schedule(cpu, tmp_path, monkeypatch):
    shares = []
    monkeypatch.setattr(engine, "monotonic", lambda: float(len(shares)))
    task = a_task(epochs=1000, learning_rate=lambda _, done: shares.append(done) or 0.01)
    assert fit(task, cpu, tmp_path, Limits(budget_s=5), seed=1).step == 5
    assert shares == [0, 0.2, 0.4, 0.6, 0.8]


def test_a_worsening_validation_loss_halves_the_rate_then_stops_and_restores_the_best(cpu, tmp_path):
    def worsening(epochs):
        return a_task(
            epochs=epochs,
            validation=lambda: [noise(np.random.default_rng(0), sign=-1)],
            learning_rate=lambda state, _: 0.04 * 0.5**state.plateaus,
            plateau_epochs=2,
            patience_epochs=5,
        )

    assert fit(stopped := worsening(100), cpu, tmp_path, Limits(), seed=1).step == 6 * 4
    assert curve(tmp_path, "learning_rate") == pytest.approx([0.04, 0.04, 0.04, 0.02, 0.02, 0.01])
    fit(first_epoch := worsening(1), cpu, tmp_path / "short", Limits(), seed=1)
    assert same_weights(stopped, first_epoch)


def test_diverged_weights_are_never_saved(cpu, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        fit(a_task(loss=lambda logits, _: logits.sum() * torch.nan), cpu, tmp_path, Limits(), seed=1)
    assert not list(tmp_path.glob("checkpoints/*"))


@pytest.mark.parametrize("loss", [dice_loss, deeply_supervised_loss, lesion_loss])
def test_an_ignored_region_is_neither_tumour_nor_background(loss):
    tumour, known = torch.zeros(2, 1, 8, 8), torch.ones(2, 1, 8, 8)
    tumour[..., :2], known[..., 5:] = 1, 0
    logits = torch.zeros_like(tumour, requires_grad=True)
    loss(logits, Batch(tumour, tumour, known)).backward()
    assert (logits.grad[..., :2] < 0).all()
    assert (logits.grad[..., 2:5] > 0).all()
    assert not logits.grad[..., 5:].any()
