import inspect
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays, boolean_dtypes, floating_dtypes, integer_dtypes
from standin import scripted_model
from standin.scripted_model import MISSED, small_chest

from LungCancerSegLib.networks.catalogue import shipped_models
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.pipeline.segmenter import Segmenter
from LungCancerSegLib.worker import client as client_module
from LungCancerSegLib.worker import jobs, protocol
from LungCancerSegLib.worker.client import Client, Job
from LungCancerSegLib.worker.process import SCRIPT
from LungCancerSegLib.worker.tasks import JOBS

COMMAND = [sys.executable, scripted_model.__file__]
CT = small_chest()


@pytest.fixture
def order(tmp_path, monkeypatch):
    (tmp_path / "order").touch()
    (tmp_path / "temp ü").mkdir()
    monkeypatch.setenv("SCRIPTED_MODEL_ORDER", str(tmp_path / "order"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp ü"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "order"


@pytest.fixture
def client(order):
    client = Client(COMMAND)
    yield client
    client.close()
    assert not list(order.with_name("temp ü").iterdir())


def until(condition, poll=lambda: None):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        poll()
        time.sleep(0.005)


def search(client, news, ct=CT, key="ct", click=None, model="default"):
    request = jobs.RunModel(model, "cpu", click and Click(click))
    return client.submit(
        Job(request, news.append, news.append, lambda stage, _: news.append(stage), ct=jobs.LoadedCt(ct), ct_key=key)
    )


def answer(client, **keywords):
    news = []
    search(client, news, **keywords)
    until(lambda: not client.is_busy, client.poll)
    return news[-1]


@given(arrays(integer_dtypes() | floating_dtypes() | boolean_dtypes(), array_shapes(max_dims=3)))
def test_any_array_crosses_unchanged(tmp_path_factory, array):
    folder = tmp_path_factory.mktemp("message")
    protocol.write(folder, "message", (array, array[::-1].T))
    one, other = protocol.read(folder, "message", tuple[np.ndarray, np.ndarray])
    assert (one.dtype, one.tobytes(), other.tobytes()) == (array.dtype, array.tobytes(), array[::-1].T.tobytes())


@pytest.mark.slow
def test_one_worker_keeps_the_ct_between_jobs_and_leaves_none_on_the_disk(client, order):
    run, pid = answer(client), client.pid
    assert (len(run.candidates), run.scan.sha256) == (2, CT.sha256())
    other = small_chest([(MISSED, 8, 0.9)])
    assert answer(client, ct=other, click=MISSED).scan.sha256 == CT.sha256()
    assert answer(client, ct=other, key="other").scan.sha256 == other.sha256()
    client.forget_ct()
    assert answer(client, key="other").scan.sha256 == CT.sha256()
    assert client.pid == pid

    (folder,) = order.with_name("temp ü").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {path.name for path in folder.iterdir()} == {"events.jsonl", "log.txt"}
    until(order.with_name("released").exists)


@pytest.mark.parametrize(("behaviour", "is_replaced"), [("wait", False), ("hang", True)])
@pytest.mark.slow
def test_a_cancelled_job_is_never_heard_of_and_the_next_is_answered(client, order, monkeypatch, behaviour, is_replaced):
    monkeypatch.setattr(client_module, "_CANCEL_GRACE_SECONDS", 0.1 if is_replaced else 60)
    order.write_text(behaviour)
    news = []
    job = search(client, news)
    until(lambda: news, client.poll)
    pid = client.pid
    client.cancel(job)
    until(lambda: not client.is_busy, client.poll)
    order.write_text("")
    assert len(answer(client).candidates) == 2
    assert (news, client.pid != pid) == (["Searching"], is_replaced)


@pytest.mark.slow
def test_the_default_model_answers_clicks_for_a_model_that_cannot(client, tmp_path):
    folder = shutil.copytree(shipped_models()["default"], tmp_path / "model")
    manifest = json.loads((folder / "manifest.json").read_text()) | {"name": "clickless", "click": None}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert answer(client, model=str(folder), click=MISSED).model_name == "default"
    assert answer(client, model=str(folder)).model_name == "clickless"


@pytest.mark.slow
def test_a_worker_that_cannot_start_is_reported(order):
    assert "could not be used" in answer(Client([str(order.with_name("no such python"))]))
    assert "process stopped" in answer(Client([sys.executable, "-c", "import no_such_package"]))
    assert not list(order.with_name("temp ü").iterdir())


@pytest.mark.slow
def test_the_worker_and_its_files_go_when_the_parent_is_killed_during_a_job(order):
    order.write_text("hang")
    script = f"""
import os, time
from standin.scripted_model import small_chest
from LungCancerSegLib.worker import client, jobs
worker = client.Client({COMMAND!r})
search = jobs.RunModel("default", "cpu")
worker.submit(client.Job(search, on_progress=lambda *_: os.kill(os.getpid(), 9), ct=jobs.LoadedCt(small_chest())))
while worker.is_busy:
    worker.poll()
    time.sleep(0.01)
"""
    path = os.pathsep.join([str(Path(scripted_model.__file__).parents[1]), str(SCRIPT.parents[2])])
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}).returncode == -9
    until(lambda: not list(order.with_name("temp ü").iterdir()))


def test_the_worker_keeps_slicers_itk_plug_ins_from_simpleitk():
    script = f"""
import os, runpy, sys
sys.addaudithook(lambda e, a: e == "import" and a[0] == "numpy" and os._exit(7 + ("ITK_AUTOLOAD_PATH" in os.environ)))
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""
    assert subprocess.call([sys.executable, "-c", script], env=os.environ | {"ITK_AUTOLOAD_PATH": "plug-ins"}) == 7


def test_the_scripted_segmenter_takes_what_the_real_one_takes():
    for name, scripted in vars(scripted_model.ScriptedSegmenter).items():
        if inspect.isfunction(scripted) and not name.startswith("_"):
            names = list(inspect.signature(scripted).parameters)
            assert list(inspect.signature(getattr(Segmenter, name)).parameters)[: len(names)] == names


def test_every_request_has_a_function_in_the_table():
    assert set(JOBS) == set(jobs.Request.__subclasses__())
