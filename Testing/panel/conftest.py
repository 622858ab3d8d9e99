"""These tests run on the stand-in, and with `make test-slicer` in the real Slicer.

Each fails on anything that Slicer would only print, and on the stand-in also on any unlisted use of Qt.
"""

import os
from pathlib import Path

import pytest
from driving import faults, hosts, nodes
from standin import scripted_model

from LungCancerSegLib.worker import client
from LungCancerSegLib.worker.process import Process

hosts.start()  # before the tests are collected, since they import modules that need `qt` and a scene


@pytest.fixture(autouse=True)
def application():
    application = hosts.start()
    application.reset()
    faults.take()
    yield application
    application.reset()
    assert not faults.take()


@pytest.fixture(autouse=True)
def no_missed_events(monkeypatch):
    monkeypatch.setattr("driving.user.User.checks_events", True)


@pytest.fixture(autouse=not hosts.IN_SLICER)
def only_listed_members():
    from standin import api_list, pythonqt

    pythonqt.used.clear()
    yield
    assert not api_list.unlisted(pythonqt.used), f"Check these in Slicer, then list them in {api_list.ALLOWED.name}"


@pytest.fixture
def standin(application):
    """For a test that needs what only the stand-in can fake."""
    if hosts.IN_SLICER:
        pytest.skip("needs the stand-in")
    return application


@pytest.fixture
def real_slicer(application):
    if not hosts.IN_SLICER:
        pytest.skip("needs the real Slicer: make test-slicer")
    return application


@pytest.fixture(scope="session")
def spare_workers():
    """Starting a worker takes longer than most tests, so each test leaves its idle one to the next."""
    workers = []
    yield workers
    for worker in workers:
        worker.stop()


@pytest.fixture
def order(application, spare_workers, tmp_path_factory, monkeypatch):
    """Puts the scripted model into the worker. Write to this file to make it wait, fail or die."""
    from LungCancerSegLib.slicer_ui.logic import LungCancerSegLogic

    file = tmp_path_factory.getbasetemp() / "order"
    file.write_text("")
    monkeypatch.setenv("SCRIPTED_MODEL_ORDER", str(file))
    monkeypatch.setattr("LungCancerSegLib.slicer_ui.state.job_runner.SCRIPT", Path(scripted_model.__file__))
    monkeypatch.setattr(client, "Process", lambda command: spare_workers.pop() if spare_workers else Process(command))
    if hosts.IN_SLICER:
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).resolve().parents[2]), prepend=os.pathsep)
    yield file
    used = LungCancerSegLogic._instance and LungCancerSegLogic._instance._runner.client
    if used and used.pid and not used.is_busy and used._process.is_alive:
        spare_workers.append(used._process)
        used._process = None


@pytest.fixture
def ct_node(application):
    return nodes.add_volume(scripted_model.small_chest())


@pytest.fixture
def user(application, order, ct_node):
    """At the open panel, with the small chest loaded."""
    from driving.user import User

    return User.at_panel(application)


@pytest.fixture
def reviewer(user):
    """After a run, which lists the large lesion and the small one."""
    user.click("run")
    return user
