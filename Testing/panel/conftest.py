"""Every test of the panel fails on anything that Slicer would only print, and on any unlisted use of Qt."""

from pathlib import Path

import pytest
from standin import api_list, faults, nodes, pythonqt, scripted_model
from standin.application import start
from standin.user import User

start()  # before the tests are collected, since they import modules that need `qt` and a scene


@pytest.fixture(autouse=True)
def application():
    application = start()
    application.reset()
    faults.take()
    pythonqt.used.clear()
    yield application
    application.reset()
    assert not faults.take()
    assert not api_list.unlisted(pythonqt.used), "Check these against Slicer, then list them in docs/slicer-api.md"


@pytest.fixture
def order(tmp_path, monkeypatch):
    """Puts the scripted model into the worker. Write to this file to make it wait, fail or die."""
    file = tmp_path / "order"
    file.touch()
    monkeypatch.setenv("SCRIPTED_MODEL_ORDER", str(file))
    monkeypatch.setattr("LungCancerSegLib.slicer_ui.work.SCRIPT", Path(scripted_model.__file__))
    return file


@pytest.fixture
def ct_node(application):
    return nodes.add_volume(scripted_model.small_chest())


@pytest.fixture
def user(application, order, ct_node):
    """At the open panel, with the small chest loaded."""
    application.open_module()
    user = User(application)
    user.wait()
    return user


@pytest.fixture
def reviewer(user):
    """After a run, which lists the large lesion and the small one."""
    user.click("run")
    return user
