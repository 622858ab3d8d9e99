"""Everything that Slicer only prints: VTK's errors, exceptions in slots and observers, and failed connections."""

import sys
import traceback

import vtk

_HARMLESS = ("bad X server connection",)

_faults = []
_vtk_output = vtk.vtkStringOutputWindow()
_vtk_output_read = 0


def listen():
    vtk.vtkOutputWindow.SetInstance(_vtk_output)
    vtk.vtkLogger.SetStderrVerbosity(vtk.vtkLogger.VERBOSITY_OFF)
    sys.excepthook = lambda _kind, error, _trace: report_exception(error)


def report(text):
    _faults.append(text)


def report_exception(error):
    report("".join(traceback.format_exception(error)))


def take():
    """Those since the last call."""
    global _vtk_output_read
    output = _vtk_output.GetOutput()
    messages, _vtk_output_read = output[_vtk_output_read:].split("\n\n"), len(output)
    taken = _faults + [text for text in messages if text.strip() and not any(part in text for part in _HARMLESS)]
    _faults.clear()
    return taken
