"""The desktop's dialogs, which no test can press. They give prepared answers."""

from typing import ClassVar

import slicer

answers = []
"""A folder or a text (empty to cancel), a list of files, or True or False, for each dialog that is to come."""
questions = []


class QFileDialog:
    @staticmethod
    def getExistingDirectory(_parent, _caption, _start):
        return str(answers.pop(0))

    @staticmethod
    def getOpenFileNames(_parent, _caption, _start):
        return tuple(map(str, answers.pop(0)))


class QInputDialog:
    @staticmethod
    def getText(_parent, _title, _question, _mode, _text):
        return answers.pop(0)


class QDesktopServices:
    opened: ClassVar = []

    @staticmethod
    def openUrl(url):
        QDesktopServices.opened.append(url.toLocalFile())


def _confirm(text, *_arguments, **_keywords):
    questions.append(text)
    return answers.pop(0)


def install(qt):
    qt.QFileDialog, qt.QInputDialog, qt.QDesktopServices = QFileDialog, QInputDialog, QDesktopServices
    slicer.util.confirmOkCancelDisplay = _confirm


def reset():
    answers.clear()
    questions.clear()
