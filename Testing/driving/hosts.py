"""The application that the panel is tested in: the real Slicer if this runs inside one, and else the stand-in.

Both give the same few things: `widget`, `panel_area`, `editor`, `selected_module`, the verbs that open, close, reload
and select a module, and the mouse and the keyboard.
"""

import sys

IN_SLICER = "PythonQt" in sys.modules


def start():
    if IN_SLICER:
        from in_slicer import application
    else:
        from standin import application
    return application.start()
