"""Recognising a 4D-CT in the scene: by the DICOM files behind its volumes, or without those by their names."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.phase_names import (
    AVERAGE,
    MIP,
    Arrangement,
    NotBreathing,
    arrange_phases,
    percent_phase,
    projection_kind,
)
from LungCancerSegLib.imaging.identity import place_of, same_view
from LungCancerSegLib.motion.phase_checks import ScanSummary, require_one_scan
from LungCancerSegLib.slicer_ui.mrml import mrml_keys, sequences
from LungCancerSegLib.slicer_ui.mrml.geometry import volume_of
from LungCancerSegLib.slicer_ui.mrml.patients import is_same_patient, patient_of, unstraightened
from LungCancerSegLib.slicer_ui.mrml.scene import CT_CLASS, Node
from LungCancerSegLib.slicer_ui.phases import phase_sources
from LungCancerSegLib.slicer_ui.phases.phase_sources import Files, PhaseHeaders, UnreadPhases, read_token
from LungCancerSegLib.slicer_ui.state.scene_watcher import is_usable
from LungCancerSegLib.worker import jobs

_FEWEST_NUMBERED = 4
_SAYS_PHASE = re.compile("phase|frame|4d", re.IGNORECASE)


@dataclass(frozen=True)
class SceneImage:
    """A volume, or one frame of a sequence. `label` is a phase's, or "average" or "mip", or else empty."""

    ct_node: Node
    frame: str = ""
    label: str = ""

    @property
    def is_computed(self) -> bool:
        return bool(self.ct_node.GetAttribute(mrml_keys.IS_COMPUTED))

    @property
    def voxels_node(self) -> Node:
        return sequences.frame_node(self.ct_node, self.frame) if self.frame else self.ct_node


@dataclass(frozen=True)
class FoundPhases:
    """A 4D-CT in the scene. `phases` are in breathing order, and `warnings` say whether they cover the breath.

    `projections` are called averages and MIPs, the scanner's first. `others` are the patient's other CTs of that study.
    `error` says why there are no phases, and `is_expected` whether the user can have expected any. `unread` are phases
    whose files Slicer has loaded in another form.
    """

    phases: tuple[SceneImage, ...] = ()
    missing: tuple[str, ...] = ()
    warnings: tuple[Caution, ...] = ()
    projections: tuple[SceneImage, ...] = ()
    others: tuple[SceneImage, ...] = ()
    error: str = ""
    is_expected: bool = False
    unread: UnreadPhases | None = None

    @property
    def error_to_show(self) -> str:
        """The error, if the user can have expected phases."""
        return self.error if self.is_expected else ""


def original_volumes() -> list[Node]:
    """The scene's CTs, without straightened copies, which their originals stand for."""
    nodes = list(filter(is_usable, slicer.util.getNodesByClass(CT_CLASS)))
    copies = [node.GetNodeReference(mrml_keys.STRAIGHTENED_COPY_ROLE) for node in nodes]
    return [node for node in nodes if node not in copies]


def scene_stamp() -> Hashable:
    """A quick value that stays equal for as long as `PhaseFinder.find` would find the same."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    stamps = []
    for node in (*original_volumes(), *phase_sources.multi_volumes()):
        frames, item, image = tuple(sequences.frames_of(node)), hierarchy.GetItemByDataNode(node), node.GetImageData()
        name, parent = "" if frames else node.GetName(), item and hierarchy.GetItemParent(item)
        geometry = (image and image.GetDimensions(), node.GetOrigin(), node.GetSpacing())
        has_files = not frames and bool(node.GetAttribute("DICOM.instanceUIDs"))
        stamps.append((node, name, frames, parent, geometry, has_files))
    return tuple(stamps)


class PhaseFinder:
    def __init__(self, headers: PhaseHeaders) -> None:
        self._headers = headers
        self._summaries: dict[Hashable, ScanSummary] = {}

    def find(self, ct_node: Node) -> FoundPhases:
        """The 4D-CT that this volume, if there is one, is a part of. Raises `NotListedYet`."""
        found = self._around(unstraightened(ct_node)) if ct_node else FoundPhases()
        if not found.phases:
            self._summaries = {}
        if found.unread or not (multi_volumes := phase_sources.multi_volumes()):
            return found
        in_use = {file for image in found.phases for file in phase_sources.files_of(image.voxels_node)}
        for node in (node for node in multi_volumes if not _read_with(node)):
            files = frozenset(phase_sources.files_of(node))
            if not files.isdisjoint(in_use):
                continue
            if files and (listing := self._headers.of(files)).arrangement:
                return replace(found, unread=_unread([node], listing, listing.arrangement, {}))
            if files and listing.has_repeats and not found.phases:
                found = FoundPhases(error=listing.error, is_expected=True)
        return found

    def _around(self, ct_node: Node) -> FoundPhases:
        study = [node for node in original_volumes() if _is_of_one_study(node, ct_node)]
        alike = [node for node in study if node is ct_node or _has_same_view(node, ct_node)]
        found = _as_read(ct_node, alike) or self._by_files(ct_node, alike) or _by_names(ct_node, alike)
        if not found.phases:
            return found
        try:
            self._require_one_scan(found.phases)
        except InputError as error:
            return FoundPhases(error=str(error), is_expected=found.is_expected)
        computed = [image for image in _called_projections(alike) if image.is_computed]
        projections = [*(image for image in found.projections if not image.is_computed), *computed]
        used = [image.ct_node for image in (*found.phases, *projections)]
        others = [node for node in study if not (node in used or sequences.frames_of(node) or read_token(node))]
        others = [node for node in others if is_same_patient(node, ct_node)]
        return replace(found, projections=tuple(projections), others=tuple(map(SceneImage, others)))

    def _by_files(self, ct_node: Node, alike: Sequence[Node]) -> FoundPhases | None:
        """Finds phases by their headers, or None if those do not tell. A phase must have exactly its own files."""
        if len(alike) == 1 and not (sequences.frames_of(ct_node) or phase_sources.may_hold_phases(ct_node)):
            return None
        by_frame = {node: phase_sources.files_by_frame(node) for node in dict.fromkeys([ct_node, *alike])}
        by_node = {node: phase_sources.files_of_sequence(node).union(*own.values()) for node, own in by_frame.items()}
        if not by_node[ct_node]:
            return None
        listing = self._headers.of(frozenset().union(*by_node.values()))
        arrangement, is_sequence = listing.arrangement, len(by_frame[ct_node]) > 1
        if arrangement is None:
            is_called = len({percent_phase(node.GetName()) for node in alike} - {None}) > 1
            is_expected = is_called or listing.has_repeats or (is_sequence and bool(listing.volumes))
            says_nothing = listing.is_unnamed or len(listing.volumes) < 2
            if is_called and says_nothing and not (listing.has_repeats or is_sequence):
                return None
            return FoundPhases(error=listing.error, is_expected=is_expected)
        images = [(SceneImage(node, frame), files) for node, own in by_frame.items() for frame, files in own.items()]
        loaded = _loaded(listing, images)
        parts = [index for index in (*arrangement.phases, arrangement.average, arrangement.mip) if index is not None]
        files = {file for index in parts for file in listing.volumes[index].files}
        if not (by_node[ct_node] & files or SceneImage(ct_node).is_computed):
            return FoundPhases()
        if all(index in loaded for index in arrangement.phases):
            return replace(_arranged(loaded, arrangement), is_expected=True)
        # The DICOM module may load the same files as a MultiVolume too.
        by_node |= {node: frozenset(phase_sources.files_of(node)) for node in phase_sources.multi_volumes()}
        sources = [node for node, own in by_node.items() if own & files]
        return FoundPhases(unread=_unread(sources, listing, arrangement, loaded))

    def _require_one_scan(self, phases: Sequence[SceneImage]) -> None:
        known, self._summaries, by_label = self._summaries, {}, {}
        for image in phases:
            node = image.voxels_node
            if (ct := volume_of(node)) is None:
                raise InputError(_("One of the phases holds no image. Load the 4D-CT again."))
            key = node.GetImageData().GetMTime(), place_of(ct.grid)
            by_label[image.label] = self._summaries[key] = known.get(key) or ScanSummary.of_voxels(ct)
        require_one_scan(by_label)


def _loaded(listing: jobs.DicomPhases, images: Sequence[tuple[SceneImage, Files]]) -> dict[int, SceneImage]:
    """The first image that has just each volume's files, by its index. Volumes that share a file have none."""
    files = [frozenset(volume.files) for volume in listing.volumes]
    first = {own: image for image, own in reversed(images)}
    return {index: first[own] for index, own in enumerate(files) if own in first and files.count(own) == 1}


def _unread(
    sources: Sequence[Node], listing: jobs.DicomPhases, arrangement: Arrangement, loaded: dict[int, SceneImage]
) -> UnreadPhases:
    indices = dict(zip(arrangement.labels, arrangement.phases, strict=True))
    kinds = ((AVERAGE, arrangement.average), (MIP, arrangement.mip))
    indices |= {label: index for label, index in kinds if index is not None}
    whole = {
        label: loaded[index].ct_node for label, index in indices.items() if index in loaded and not loaded[index].frame
    }
    volumes = {label: listing.volumes[index] for label, index in indices.items() if label not in whole}
    return UnreadPhases(tuple(sources), volumes, whole, arrangement.labels[0])


def _read_with(node: Node) -> list[Node]:
    """The volumes that we have read from the same files."""
    token = read_token(node)
    volumes = original_volumes() if token else []
    return [each for each in volumes if each.GetAttribute(mrml_keys.PHASE_LABEL) and read_token(each) == token]


def _as_read(ct_node: Node, alike: Sequence[Node]) -> FoundPhases | None:
    """The phases that we have read, by the labels that the whole 4D-CT gave them, so that a deleted one is missed."""
    by_label = {node.GetAttribute(mrml_keys.PHASE_LABEL): node for node in reversed(_read_with(ct_node))}
    if sum(not projection_kind(label) for label in by_label) < 2:
        return None
    found = _arranged(dict(enumerate(map(SceneImage, by_label.values()))), arrange_phases([*by_label]))
    beside = _called_projections([node for node in alike if not read_token(node)])
    return replace(found, projections=(*found.projections, *beside), is_expected=True)


def _by_names(ct_node: Node, alike: Sequence[Node]) -> FoundPhases:
    proxies = [node for node in alike if len(sequences.frames_of(node)) > 1]
    volumes = [node for node in alike if node not in proxies]
    projections, names = _called_projections(volumes), [node.GetName() for node in volumes]
    is_projection = ct_node in [image.ct_node for image in projections]
    if ct_node in proxies or (is_projection and len(proxies) == 1):
        proxy = ct_node if ct_node in proxies else proxies[0]
        if phase_sources.is_from_dicom(proxy):
            text = _("Slicer's sequence may mix the phases. Import its DICOM files again, and choose the sequence.")
            return FoundPhases(error=text, is_expected=proxy is ct_node)
        found = _frames(proxy)
        return replace(found, projections=(*projections, *found.projections))
    is_expected = len({percent_phase(name) for name in names} - {None}) > 1
    try:
        arrangement = arrange_phases(names)
    except InputError as error:
        return FoundPhases(error=str(error) if len(names) > 1 else "", is_expected=is_expected)
    is_part = is_projection or ct_node in [volumes[index] for index in arrangement.phases]
    if not (is_part and _is_plainly_breathing(arrangement, names)):
        return FoundPhases()
    found = _arranged(dict(enumerate(map(SceneImage, volumes))), arrangement)
    return replace(found, projections=tuple(projections), is_expected=is_expected)


def _frames(proxy: Node) -> FoundPhases:
    """A sequence's frames as phases. They are in breathing order, unless their names give another."""
    frames, unit = sequences.frames_of(proxy), sequences.sequence_of(proxy).GetIndexUnit() or ""
    percent = "%" if "%" in unit else ""
    names = [(frame + percent, sequences.frame_node(proxy, frame).GetName() or "") for frame in frames]
    numbered = arrange_phases([""] * len(frames), in_order=True)
    try:
        named = arrange_phases(names, in_order=True)
    except NotBreathing as error:
        return FoundPhases(error=str(error))
    except InputError:
        named = numbered
    images = {index: SceneImage(proxy, frame) for index, frame in enumerate(frames)}
    return replace(_arranged(images, numbered if named.others else named), is_expected=True)


def _arranged(images: dict[int, SceneImage], arrangement: Arrangement) -> FoundPhases:
    pairs = zip(arrangement.phases, arrangement.labels, strict=True)
    kinds = (("average", arrangement.average), ("mip", arrangement.mip))
    projections = (replace(images[index], label=kind) for kind, index in kinds if index is not None and index in images)
    phases = tuple(replace(images[index], label=label) for index, label in pairs)
    return FoundPhases(phases, arrangement.missing, arrangement.warnings, tuple(projections))


def _called_projections(nodes: Sequence[Node]) -> list[SceneImage]:
    kinds = ((node, projection_kind(node.GetName())) for node in nodes if not sequences.frames_of(node))
    return [SceneImage(node, "", kind) for node, kind in kinds if kind and kind != "minip"]


def _is_plainly_breathing(arrangement: Arrangement, names: Sequence[str]) -> bool:
    """Whether the names mean phases. A few numbered volumes may as well be copies of a scan, or several patients."""
    own = [names[index] for index in arrangement.phases]
    is_said = all(percent_phase(name) or _SAYS_PHASE.search(name) for name in own)
    return is_said or len(own) >= _FEWEST_NUMBERED


def _is_of_one_study(node: Node, other: Node) -> bool:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    items = map(hierarchy.GetItemByDataNode, (node, other))
    studies = {item and hierarchy.GetItemAncestorAtLevel(item, "Study") for item in items}
    is_known = [patient_of(each) is not None for each in (node, other)]
    return len(studies) == 1 and (is_same_patient(node, other) or not any(is_known))


def _has_same_view(node: Node, other: Node) -> bool:
    one, another = volume_of(node), volume_of(other)
    return bool(one and another and same_view(place_of(one.grid), place_of(another.grid)))
