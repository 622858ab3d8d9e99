import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungcancerseg_training import budget
from lungcancerseg_training.budget import Budget, Limits, Paused, results_in_time

SHARES = {"first": 0.5, "second": 0.3, "third": 0.1, "reserve": 0.1}
ITEMS = 40


class Run:
    """Three stages with more work than time, on a clock that only the work and the setting up move."""

    def __init__(self, folder, set_up_s):
        self.folder, self.set_up_s, self.now = folder, set_up_s, 0.0

    def work(self, item):
        self.now += 30
        return item

    def call(self, pause_after_s):
        run = Budget(Limits(2100, self.now + pause_after_s), SHARES, self.folder)
        self.now += self.set_up_s
        counts = []
        for name in list(SHARES)[:-1]:
            files = {self.folder / name / str(item): item for item in range(ITEMS)}
            with run.rest_of_stage(name) as limits:
                counts.append(len(results_in_time(self.work, files, int, limits, name)))
        return counts


@pytest.mark.slow
@pytest.mark.parametrize(("set_up_s", "pause_after_s"), [(0, 1e9), (40, 540), (15, 200), (0, 0)])
def test_a_run_keeps_to_its_time_however_it_is_paused(set_up_s, pause_after_s, tmp_path, monkeypatch):
    run, counts = Run(tmp_path, set_up_s), None
    monkeypatch.setattr(budget, "monotonic", lambda: run.now)
    while not counts:
        began = run.now
        try:
            counts = run.call(pause_after_s)
        except Paused:
            assert pause_after_s < run.now - began <= pause_after_s + 60
    assert 0.88 * 2100 < run.now < 0.95 * 2100
    assert [count / sum(counts) for count in counts] == pytest.approx([5 / 9, 3 / 9, 1 / 9], abs=0.04)
    assert run.call(pause_after_s) == counts


@given(st.floats(0, 900))
def test_what_one_stage_saves_or_loses_is_shared_by_the_rest(tmp_path_factory, first_s):
    run = Budget(Limits(1000), SHARES, tmp_path_factory.getbasetemp(), writes=False)
    with run.stage("first"):
        pass
    run.took_at_least("first", first_s)
    with run.stage("second") as limits:
        assert limits.budget_s == pytest.approx(0.6 * (1000 - first_s), abs=5)
