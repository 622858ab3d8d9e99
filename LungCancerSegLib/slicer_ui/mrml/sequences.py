"""Slicer's sequences, whose one proxy volume shows each frame in turn. A frame goes by its index value.

This loads with Slicer itself, so it imports nothing slow.
"""

import slicer

from LungCancerSegLib.slicer_ui.mrml.scene import Node

BROWSER_CLASS = "vtkMRMLSequenceBrowserNode"


def browser_of(proxy: Node) -> Node:
    """The browser that plays the volume's sequence, or None for an ordinary volume."""
    browsers = slicer.util.getNodesByClass(BROWSER_CLASS) if proxy else ()
    return next((browser for browser in browsers if browser.GetSequenceNode(proxy)), None)


def sequence_of(proxy: Node) -> Node:
    browser = browser_of(proxy)
    return browser and browser.GetSequenceNode(proxy)


def frames_of(proxy: Node) -> list[str]:
    sequence = sequence_of(proxy)
    return [sequence.GetNthIndexValue(index) for index in range(sequence.GetNumberOfDataNodes())] if sequence else []


def frame_node(proxy: Node, frame: str) -> Node:
    """The volume that the sequence keeps for that frame, outside the scene."""
    sequence = sequence_of(proxy)
    return sequence and sequence.GetDataNodeAtValue(frame, True)


def selected_frame(proxy: Node) -> str:
    """The index value of the frame that the sequence is at, or empty for an ordinary volume."""
    browser = browser_of(proxy)
    number = browser.GetSelectedItemNumber() if browser else -1
    is_valid = number >= 0 and number < browser.GetNumberOfItems()
    return str(browser.GetMasterSequenceNode().GetNthIndexValue(number)) if is_valid else ""


def show_frame(proxy: Node, frame: str) -> None:
    browser = browser_of(proxy)
    if browser and (number := browser.GetMasterSequenceNode().GetItemNumberFromIndexValue(frame, True)) >= 0:
        browser.SetPlaybackActive(False)
        browser.SetSelectedItemNumber(number)


def name_of(ct_node: Node, frame: str) -> str:
    sequence = frame and sequence_of(ct_node)
    return f"{sequence.GetName()} [{frame}]" if sequence else str(ct_node.GetName())
