"""A correction does the same work however many prompts came before it, and those still hold."""

from collections import Counter

import numpy as np
import pytest
from shapes import ball
from synthetic_pet import hot_spot

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.networks.guidance import Guidance, PointMarks
from LungCancerSegLib.pipeline.correction import constraints, history
from LungCancerSegLib.pipeline.correction.limiting import uptake_limit
from LungCancerSegLib.pipeline.prompts import Bounds, Click, DrawnSlice, Split, Stroke

GRID = Grid.axial((21, 31, 31), (2, 2, 2), (-30, -30, -20))
TUMOUR = ball(GRID, (0, 0, 0), 12)
CT = TUMOUR.with_array(np.where(TUMOUR.array, 40, -850).astype(np.int16))
PET = hot_spot(GRID, (0, 0, 0), 8)

KINDS = {
    "click": lambda at: Click((at, 2, 0)),
    "stroke": lambda at: Stroke(((-8, at, 0), (8, at, 0), (0, 0, 8))),
    "drawn slice": lambda at: DrawnSlice(((-6, -6, at), (6, -6, at), (0, 6, at))),
    "box": lambda at: Bounds((-20 - at, -20, -99), ((45, 0, 0), (0, 45, 0), (0, 0, 200))),
    "split": lambda at: Split(((14 + at, -9, 0), (14 + at, 9, 0)), (0, 0, 1)),
    "limit": lambda at: uptake_limit(TUMOUR, PET, 50 + at),
}


def whole(mask):
    return resample(mask, GRID, "nearest").array


@pytest.fixture
def work(monkeypatch):
    """Counts the prompts that are placed and written, and the marks that the network is shown."""
    counts = Counter()

    def count(owner, name, amount=lambda *_: 1):
        original = getattr(owner, name)

        def counted(*arguments):
            counts[name] += amount(*arguments)
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(history, "placed")
    count(history, "with_kept_side")
    for kind in constraints.Constraint.__args__:
        count(kind, "write")
    count(
        Guidance, "channels", lambda shown: sum(len(m.voxels) if isinstance(m, PointMarks) else 1 for m in shown.marks)
    )
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_work_does_not_grow_with_the_earlier_prompts(answering, work, kind):
    segmenter, prompts, amounts = answering("no change"), [KINDS[kind](step % 4) for step in range(121)], []
    for count in (40, 120):
        segmenter.correct(CT, TUMOUR, Click((0, 0, 0)), prompts[:count])
        work.clear()
        segmenter.correct(CT, TUMOUR, Click((0, 0, 0)), prompts[: count + 1])
        amounts.append(dict(work))
    assert amounts[0]["placed"] == 1
    assert amounts[1] == amounts[0]


def test_prompts_that_the_network_is_no_longer_shown_still_hold(answering):
    earlier = [Click((14, 0, 0), include=False), Click((-10, 0, 0)), *[Click((0, 0, 2))] * 100]
    grown = whole(answering("everything").correct(CT, TUMOUR, Click((14, 2, 0)), earlier, confirmed=True).mask)
    shrunk = whole(
        answering("nothing").correct(CT, TUMOUR, Click((-8, 0, 0), include=False), earlier, confirmed=True).mask
    )
    assert grown[10, 15, 21:24].tolist() == [True, False, True]
    assert shrunk[10, 15, 10:13].tolist() == [True, False, False]


def test_an_old_split_holds_until_nothing_of_the_kept_part_remains(answering):
    segmenter = answering("everything")
    splits = [KINDS["split"](0), *(Split(((-9, y, 0), (9, y, 0)), (0, 0, 1)) for y in (20, 22, 24, 26))]
    for _ in range(2):
        assert not whole(segmenter.correct(CT, TUMOUR, Click((12, 0, 0)), splits, confirmed=True).mask)[..., 23:].any()
    beyond = ball(GRID, (22, 0, 0), 4)
    grown = whole(segmenter.correct(CT, beyond, Click((26, 0, 0)), splits, confirmed=True).mask)
    assert grown[..., 23:].sum() > 10 * beyond.array.sum()
    assert not grown[..., :22].any()


@pytest.mark.slow
def test_the_answer_does_not_depend_on_what_was_corrected_before(answering):
    used, click = answering("noise"), Click((10, 0, 0))
    mixed = [make(step) for step in range(2) for make in KINDS.values()]
    moved = CT.crop((slice(2, 21), slice(3, 31), slice(1, 31)))
    as_arrays = [[Click(np.array([at, 0.0, 0]), include=False)] for at in (14, 16)]
    histories = [mixed[:5], mixed, mixed[:-3], mixed[::-1], *as_arrays, [], mixed]
    for ct, earlier in [*((CT, earlier) for earlier in histories), (moved, mixed)]:
        one, other = (
            segmenter.correct(ct, TUMOUR, click, earlier, confirmed=True) for segmenter in (used, answering("noise"))
        )
        assert same_voxels(one.mask, other.mask)
        assert np.array_equal(one.probability.array, other.probability.array)
