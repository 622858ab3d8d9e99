"""The panel's worker passes on what a correction says about the model."""

from standin.scripted_model import LARGE, ball, small_chest

from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.pipeline.prompts import Bounds, Click
from LungCancerSegLib.worker import jobs
from LungCancerSegLib.worker.tasks import Worker


def test_the_reply_names_the_model_only_if_its_network_ran(answering):
    segmenter = answering("no change")
    worker = Worker(lambda *_: segmenter)
    worker.hold(Scan(small_chest()))
    box = Bounds(LARGE, ((50, 0, 0), (0, 50, 0), (0, 0, 50)))
    clicked, boxed = (
        worker.answer(jobs.Correct("default", "cpu", ball(LARGE, 10), prompt, (), False, ()), lambda *_: None)
        for prompt in (Click(LARGE), box)
    )
    assert (clicked.model_sha256, boxed.model_sha256) == (segmenter.model.sha256, "")
