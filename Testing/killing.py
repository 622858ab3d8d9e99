"""What a folder would hold if the process were killed, at each file operation in turn."""

import os
import shutil
import sys

_OPERATIONS = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "open")
_listeners = []


def _tell(event, arguments):
    if _listeners and event in _OPERATIONS and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        listener = _listeners.pop()  # its own file operations do not count
        try:
            listener()
        finally:
            _listeners.append(listener)


sys.addaudithook(_tell)


def contents(folder, pattern="*"):
    """Of the files at any depth, by relative path."""
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not f"/{name}".count("/.")}


def killed_copies(folder, action, into):
    """Runs the action, and returns a copy of the folder in each state that it was in. No process holds their locks."""
    copies, seen = [], []

    def copy():
        if (state := sorted(folder.rglob("*"))) not in seen:
            seen.append(state)
            copies.append(shutil.copytree(folder, into / str(len(copies)) / folder.name))

    _listeners.append(copy)
    try:
        action()
    finally:
        _listeners.clear()
    copy()
    return copies
