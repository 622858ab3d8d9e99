"""The stand-in is only worth anything while it is as strict as Slicer."""

import ast
import gc
import json
import time
from pathlib import Path

import numpy as np
import pytest
import slicer
from driving import faults

from standin import api_list, pythonqt
from standin.application import start

KNOWN_DIFFERENCES = {
    # The stand-in never calls an overridden virtual method. The module overrides none.
    "S=type('S',(qt.QWidget,),{'showEvent':lambda s,e:r.append(1)}); x=S(); x.show(); r": "[]",
    # It turns a numpy number into a Python one, where PythonQt keeps the object.
    "i.setData(qt.Qt.UserRole,np.float32(.5)); type(i.data(qt.Qt.UserRole)).__name__": "'float'",
}


@pytest.fixture
def qt():
    start()
    faults.take()
    import qt

    yield qt
    faults.take()


def answer_to(snippet, qt):
    box = qt.QComboBox()
    box.addItem("A", "da")
    box.addItem("B", "db")
    names = {"qt": qt, "np": np, "gc": gc, "time": time, "w": qt.QWidget(), "l": qt.QLabel("a"), "c": box, "r": []}
    names |= {"t": qt.QTableWidget(2, 2), "i": qt.QTableWidgetItem("it"), "b": qt.QCheckBox(), "s": qt.QDoubleSpinBox()}
    *statements, last = ast.parse(snippet).body
    try:
        exec(compile(ast.Module(statements, []), "", "exec"), names)
        value = eval(ast.unparse(last), names) if isinstance(last, ast.Expr) else exec(ast.unparse(last), names)
    except Exception as error:
        return f"!{type(error).__name__}"
    return "<callable>" if callable(value) else repr(value)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_it_refuses_all_that_real_pythonqt_refuses_and_otherwise_agrees_or_is_stricter(qt):
    real = json.loads(Path(__file__).with_name("pythonqt_answers.json").read_text())
    ours = {snippet: answer_to(snippet, qt) for snippet in real if "settings.ini" not in snippet}
    differences = {snippet: answer for snippet, answer in ours.items() if answer != real[snippet]}
    assert differences == KNOWN_DIFFERENCES
    assert not [snippet for snippet in differences if real[snippet].startswith("!")]


@pytest.mark.parametrize(
    "mistake", ["l.text()", "l.enable = True", "l.setText(text='x')", "t.rowCount()", "i.text = 'x'"]
)
def test_pyside_habits_raise(qt, mistake):
    assert answer_to(mistake, qt).startswith("!")


def test_what_slicer_only_prints_is_collected(qt):
    button, node = qt.QPushButton(), slicer.vtkMRMLTableNode()
    button.connect("clikced()", print)
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    node.AddObserver("ModifiedEvent", lambda *_: {}["observer"])
    node.Modified()
    node.SetCellText(5, 5, "outside")
    found = faults.take()
    assert len(found) == 4
    assert all(part in fault for part, fault in zip(["clikced", "Zero", "observer", "SetCellText"], found, strict=True))


def test_a_member_that_only_qt_6_has_is_not_on_the_list(qt):
    pythonqt.used.clear()
    exec("qt.QCheckBox().checkStateChanged.connect(print)", {"__name__": "LungCancerSegLib.any", "qt": qt})
    assert api_list.unlisted(pythonqt.used) == ["QCheckBox.checkStateChanged"]


def test_names_that_only_the_wheel_has_are_gone(qt):
    assert not hasattr(slicer, "arrayFromVolume")
