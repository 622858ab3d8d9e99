"""`slicer.ScriptedLoadableModule`, `slicer.i18n` and `slicer.packaging`, which the wheel lacks."""

import importlib.metadata
import os
import subprocess
import sys
import types
import unittest
from dataclasses import dataclass, field
from pathlib import Path

import slicer
from packaging.requirements import Requirement


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent = parent
        self.layout = parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    pass


@dataclass
class Pip:
    """Installs nothing. It notes what was asked for, and from then on counts that as present."""

    missing: set = field(default_factory=set)
    present: set = field(default_factory=set)
    unavailable: set = field(default_factory=set)
    testing: bool = False
    refusal: Exception | None = None
    installs: list = field(default_factory=list)

    def pip_check(self, req):
        assert isinstance(req, str | list), "slicer.packaging takes a text or a list"
        return all(self._has(Requirement(text)) for text in ([req] if isinstance(req, str) else req))

    def pip_ensure(self, requirements, constraints=None, *, prompt_install=True, requester=None, skip_in_testing=True):
        wanted = [text for text in requirements if not self.pip_check(text)]
        if not wanted or (self.testing and skip_in_testing):
            return
        if self.testing and prompt_install:
            raise RuntimeError("User declined package installation")  # under --testing, the question answers no
        if self.refusal:
            raise self.refusal
        if self.unavailable & {Requirement(text).name for text in wanted}:
            raise subprocess.CalledProcessError(1, "pip")
        self.note_install(wanted, Path(constraints).read_text() if constraints else "")

    def pip_uninstall(self, requirements):
        self.present -= set(requirements)
        self.missing |= set(requirements)

    def note_install(self, wanted, constraints):
        self.installs.append((wanted, constraints, os.environ.get("PIP_CONSTRAINT")))
        self.present |= {Requirement(text).name for text in wanted}

    def _has(self, requirement):
        if requirement.name in self.present | self.missing:
            return requirement.name in self.present
        try:
            return importlib.metadata.version(requirement.name) in requirement.specifier
        except importlib.metadata.PackageNotFoundError:
            return False


def add_scripting_modules(current_pip):
    """`current_pip` gives the `Pip` of the moment."""
    classes = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest)
    _add_module("ScriptedLoadableModule", **{kind.__name__: kind for kind in classes})
    _add_module("i18n", tr=lambda text: text, translate=lambda _context, text: text)
    _add_module(
        "packaging",
        pip_check=lambda req: current_pip().pip_check(req),
        pip_uninstall=lambda requirements: current_pip().pip_uninstall(requirements),
        pip_ensure=lambda *arguments, **keywords: current_pip().pip_ensure(*arguments, **keywords),
    )


def _add_module(name, **members):
    module = sys.modules[f"slicer.{name}"] = types.ModuleType(f"slicer.{name}")
    vars(module).update(members)
    setattr(slicer, name, module)
