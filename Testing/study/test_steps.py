"""How `reproduce` resumes and redoes its steps, with commands that only copy text."""

from pathlib import Path

import pytest

from lungcancerseg_study.reproduction.steps import PaperStep, require_own_folders, run_steps
from LungCancerSegLib.errors import InputError


class Chain:
    """'first' reads a file and a setting, 'second' reads first's result, and 'third' second's."""

    def __init__(self, folder):
        self.source, self.out, self.statuses = folder / "source.txt", folder / "out", {}
        self.source.write_text("a")

    def steps(self, setting="x", names=("first", "second", "third")):
        steps = []
        for name in names:
            source, folder = steps[-1].results[0] if steps else self.source, self.out / name
            words = (name, source, "" if steps else setting)
            steps.append(PaperStep(folder, folder, words, (folder / "result",), tuple(steps[-1:])))
        return steps

    def run(self, *arguments):
        ran = []

        def command(words):
            name, source, setting, _, output = words
            ran.append(name)
            Path(output, "result").write_text(Path(source).read_text() + setting)
            return self.statuses.get(name, 0)

        run_steps(self.steps(*arguments), command, lambda: None)
        return ran

    def results(self):
        return {file.parent.name: file.read_text() for file in self.out.glob("*/result")}


@pytest.fixture
def chain(tmp_path):
    return Chain(tmp_path)


@pytest.mark.parametrize("stopped", range(3))
def test_a_stopped_run_goes_on_from_its_step(chain, stopped):
    names = ["first", "second", "third"]
    chain.statuses = {names[stopped]: 130}
    with pytest.raises(KeyboardInterrupt):
        chain.run()
    chain.statuses = {}
    assert (chain.run(), chain.run()) == (names[stopped:], [])


def test_no_result_of_another_setting_stays_in_place_and_none_is_lost(chain):
    chain.run("x")
    chain.statuses = {"first": 2}
    with pytest.raises(InputError, match="first failed"):
        chain.run("y")
    assert chain.results() == {"first": "ay"}
    assert chain.run("x") == []
    assert chain.results() == {"first": "ax", "second": "ax", "third": "ax"}


def test_a_changed_input_is_seen_by_its_content_wherever_things_lie(chain, tmp_path):
    chain.run()
    chain.source, chain.out = chain.source.rename(tmp_path / "moved.txt"), chain.out.rename(tmp_path / "moved")
    assert chain.run() == []
    chain.source.write_text("b")
    assert (chain.run(), chain.results()["third"]) == (["first", "second", "third"], "bx")


def test_what_follows_an_edited_or_deleted_result_is_done_again(chain):
    chain.run()
    (chain.out / "first" / "result").write_text("edited")
    assert (chain.run(), chain.results()["third"]) == (["second", "third"], "edited")
    (chain.out / "second" / "result").unlink()
    assert chain.run() == ["second"]
    (chain.out / "third" / "step.json").write_text("{")
    assert chain.run() == ["third"]


def test_a_step_with_failed_cases_lets_the_rest_run_and_is_tried_again(chain):
    chain.statuses = {"second": 1}
    assert (chain.run(), chain.run()) == (["first", "second", "third"], ["second"])


def test_a_step_that_leaves_no_result_stops_the_run(chain):
    with pytest.raises(InputError, match="first wrote no result"):
        run_steps(chain.steps(), lambda words: 0, lambda: None)


def test_a_step_that_is_no_longer_asked_for_is_set_aside(chain):
    chain.run()
    assert (chain.run("x", ("first", "second")), sorted(chain.results())) == ([], ["first", "second"])
    assert (chain.out / "outdated/third/1/result").read_text() == "ax"


def test_a_folder_of_the_users_own_is_left_alone(chain):
    (chain.out / "second").mkdir(parents=True)
    (chain.out / "second" / "notes.txt").touch()
    with pytest.raises(InputError, match="not written by 'reproduce'"):
        require_own_folders(chain.steps())
