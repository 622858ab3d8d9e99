"""Writing a model folder: weights stored once, graphs that point into them, the manifest and the card."""

import io
import json
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from safetensors.torch import save_file

from LungCancerSegLib.atomic import file_sha256, staged_files
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.architectures import load_network, stored_names
from LungCancerSegLib.networks.catalogue import CARD_FILE, MANIFEST_FILE
from LungCancerSegLib.networks.manifest import FORMAT_VERSION, Manifest, NetworkSpec, graph_file, weights_file
from LungCancerSegLib.networks.model import FOLDS_FOLDER, Model

UNSTATED_LICENCE = "Not stated; the terms of the training data apply"

_OPSET = 17
_LENGTH_BYTES = 8


def require_free(folder: Path) -> None:
    """Refuses a folder that is not empty. A model takes long to make, and its card would replace a README.md."""
    if folder.is_dir() and any(folder.glob("[!.]*")):
        raise InputError(f"{folder} is not empty. Choose a new folder for the model, or delete this one.")


def networks_of(model: Model) -> dict[str, torch.nn.Module]:
    members = model.manifest.members
    return {name: load_network(member, model.folder / weights_file(name)) for name, member in members.items()}


def write_model(
    folder: Path, manifest: Manifest, networks: Mapping[str, torch.nn.Module], card: str, folds: Sequence[Model] = ()
) -> None:
    """Writes a model folder from `networks` on the CPU, by member name. It copies in the `folds`, and adds hashes."""
    with staged_files(folder, last=MANIFEST_FILE) as staging:
        for name, member in manifest.members.items():
            network = networks[name].eval()
            _write_weights(network, staging / weights_file(name))
            graph = _traced(network, member)
            _point_into(graph.graph, staging / weights_file(name), stored_names(network))
            (staging / graph_file(name)).write_bytes(graph.SerializeToString())
        files = {file.name: file_sha256(file) for file in sorted(staging.iterdir())}
        hashes = {"files": files, "folds": tuple(fold.sha256 for fold in folds)}
        text = msgspec.json.encode(msgspec.structs.replace(manifest, format_version=FORMAT_VERSION, **hashes))
        (staging / MANIFEST_FILE).write_bytes(msgspec.json.format(text, indent=1) + b"\n")
        (staging / CARD_FILE).write_text(card, encoding="utf-8")
        for number, fold in enumerate(folds, 1):
            shutil.copytree(fold.folder, staging / FOLDS_FOLDER / str(number))
        if folds and (folder / FOLDS_FOLDER).exists():
            shutil.rmtree(folder / FOLDS_FOLDER)


def _write_weights(network: torch.nn.Module, path: Path) -> None:
    """Writes the weights. Kernels become float16; biases and normalisation statistics keep their precision."""
    state = network.state_dict()
    tensors = {key: state[key].contiguous() for key in set(stored_names(network).values())}
    save_file({key: tensor.half() if tensor.ndim > 1 else tensor for key, tensor in tensors.items()}, path)
    path.chmod(0o644)


def _traced(network: torch.nn.Module, member: NetworkSpec) -> onnx.ModelProto:
    # The smallest input that the network takes: a whole nnU-Net patch would need gigabytes.
    strides = member.architecture.options.get("strides")
    multiple = (
        np.prod(np.broadcast_arrays(*strides), axis=0) if strides else member.tiling.multiple[-member.dimensions :]
    )
    sides = np.broadcast_to(2 * np.array(multiple), member.dimensions).tolist()
    axes = {0: "batch", **{axis + 2: f"side{axis}" for axis in range(member.dimensions)}}
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros(1, len(member.channels), *sides),),
            buffer,  # type: ignore[arg-type]
            input_names=["channels"],
            output_names=["logits"],
            dynamic_axes={"channels": axes, "logits": axes},
            opset_version=_OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def _point_into(graph: onnx.GraphProto, weights: Path, names: Mapping[str, str]) -> None:
    """Replaces each of the graph's tensors by its byte range in the safetensors file, as ONNX external data."""
    with weights.open("rb") as file:
        header_bytes = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        header = json.loads(file.read(header_bytes))
    for tensor in graph.initializer:
        entry = header[names[tensor.name]]
        start, end = entry["data_offsets"]
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        place = {"location": weights.name, "offset": _LENGTH_BYTES + header_bytes + start, "length": end - start}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        if entry["dtype"] == "F16":
            name, tensor.name, tensor.data_type = tensor.name, f"{tensor.name}.stored", onnx.TensorProto.FLOAT16
            graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
