"""Times the command line and the library on one CT, beside nnU-Net's low-resolution model.

python benchmarks/speed.py CT [--others CT ...] [--cohort DIR] [--peer-python PYTHON] [--device cpu|cuda] [--avx2]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from LungCancerSegLib.analysis.metrics import compare
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.backend import Backend, Network
from LungCancerSegLib.networks.manifest import graph_file
from LungCancerSegLib.networks.model import Model, load_model
from LungCancerSegLib.networks.onnx_backend import OnnxBackend
from LungCancerSegLib.networks.openvino_backend import OpenVinoBackend
from LungCancerSegLib.pipeline.segmenter import Segmenter

REPEATS = 5
COMMAND = Path(sys.executable).with_name("lungcancerseg")
HELD_TO_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}
"""For OpenVINO, torch and numpy. ONNX Runtime has no such switch."""


class FlopCounter(OnnxBackend):
    """Counts the work of each call on a network without data."""

    gflop = 0.0

    def load(self, model: Model, member_name: str) -> Network:
        import torch
        from torch.utils.flop_counter import FlopCounterMode

        from LungCancerSegLib.networks.architectures import build_network

        run, shadow = super().load(model, member_name), build_network(model.manifest.members[member_name]).to("meta")

        def counted(batch: np.ndarray) -> np.ndarray:
            with FlopCounterMode(display=False) as counter:
                shadow.eval()(torch.zeros(batch.shape, device="meta"))
            self.gflop += counter.get_total_flops() / 1e9
            return run(batch)

        return counted


class KernelLister(OpenVinoBackend):
    def convolution_kernels(self, model: Model) -> set[str]:
        """Their names say which instructions and precision they use."""
        kernels = set()
        for name in model.manifest.outlining_members:
            member = model.manifest.members[name]
            compiled = self._core.compile_model(model.folder / graph_file(name), "CPU", {"PERF_COUNT": True})
            request = compiled.create_infer_request()
            request.infer(np.zeros((1, len(member.channels), *[48] * member.dimensions), np.float32))
            kernels |= {layer.exec_type for layer in request.profiling_info if "Convolution" in layer.node_type}
        return kernels


def median_seconds(action: Callable[[], object]) -> float:
    action()
    return statistics.median(seconds_of(action) for _ in range(REPEATS))


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def peak_gb_of(*arguments: str | Path) -> float:
    """GNU time is the parent, since a child of this large process would inherit its peak."""
    done = subprocess.run(["time", "-f", "%M", COMMAND, *arguments], capture_output=True, check=True, text=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e9


def time_command(path: Path, device: str, folder: Path) -> float:
    peaks: list[float] = []
    seconds = median_seconds(
        lambda: peaks.append(peak_gb_of("segment", path, "-o", folder, "--replace", "--device", device))
    )
    report = json.loads((folder / "report.json").read_text())
    print(f"segment {path.name}: {seconds:.2f} s, {max(peaks):.2f} GB, {report['device']}, {report['timings_s']}")
    return seconds


def time_library(ct: Volume, device: str | Backend) -> None:
    segmenter = Segmenter(load_model(), device)
    candidates = segmenter.segment(ct).candidates
    print(f"warm, array to candidates, {segmenter.device}: {median_seconds(lambda: segmenter.segment(ct)):.2f} s")
    for candidate in candidates[:1]:
        click = partial(segmenter.segment_at, ct, candidate.measurements.centre_lps_mm or ())
        print(f"  a click: {median_seconds(click):.2f} s")
    if device == "cuda":
        import torch

        print(f"  the most GPU memory that torch held: {torch.cuda.max_memory_reserved() / 1e9:.2f} GB")


def time_metrics() -> None:
    for volume_cm3 in (1, 500):
        radius_mm = (volume_cm3 * 3000 / 4 / np.pi) ** (1 / 3)
        side = int(2 * radius_mm) + 3
        ball = np.linalg.norm(np.indices((side,) * 3) - side / 2, axis=0) < radius_mm
        pair = [Volume(ball, Grid.axial(ball.shape, (1, 1, 1), (shift_mm, 0, 0))) for shift_mm in (0, 8)]
        print(f"all metrics, {volume_cm3} cm3 at 1 mm: {median_seconds(partial(compare, *pair)):.3f} s")


def time_batch(cohort: Path, folder: Path) -> None:
    for run in ("first", "resumed"):
        seconds = seconds_of(lambda: peak_gb_of("batch", cohort, "-o", folder))
        print(f"batch, {len(list(folder.glob('*/report.json')))} cases, {run}: {seconds:.1f} s")


def count_work(ct: Volume) -> None:
    counter, matrix = FlopCounter(), np.ones((4096, 4096), np.float32)
    Segmenter(load_model(), counter).segment(ct)
    ceiling = 2 * 4096**3 / 1e9 / median_seconds(lambda: matrix @ matrix.copy())
    print(f"our networks: {counter.gflop:.0f} GFLOP; a float32 matrix product reaches {ceiling:.0f} GFLOP/s here")


def time_peer(ct: Volume, python: str, folder: Path) -> float:
    np.save(folder / "ct.npy", ct.canonical().array)
    script, spacing = Path(__file__).with_name("nnunet_peer.py"), map(str, ct.canonical().grid.spacing_mm)
    figures = json.loads(subprocess.check_output([python, script, folder / "ct.npy", *spacing]).splitlines()[-1])
    print(f"nnU-Net 3d_lowres, array to mask: {figures}")
    return float(figures["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ct", type=Path)
    parser.add_argument("--others", type=Path, nargs="*", default=[], help="more scans for the whole command")
    parser.add_argument("--cohort", type=Path, help="a folder of scans for `batch`")
    parser.add_argument("--peer-python", help="the Python of an environment with nnunetv2")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--avx2", action="store_true", help="use no newer instructions, on either side")
    arguments = parser.parse_args()
    if arguments.avx2 and not HELD_TO_AVX2.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | HELD_TO_AVX2)
    print(f"OpenVINO's kernels: {', '.join(sorted(KernelLister().convolution_kernels(load_model())))}")
    print(f"{os.cpu_count()} cores; medians of {REPEATS}. --help: {median_seconds(lambda: peak_gb_of('--help')):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        ours, *_ = [time_command(path, arguments.device, Path(folder)) for path in (arguments.ct, *arguments.others)]
        for path in (arguments.ct, *arguments.others[:1]):
            for device in (arguments.device, OnnxBackend()):
                time_library(read_ct(path).ct, device)
        time_metrics()
        if arguments.cohort:
            time_batch(arguments.cohort, Path(folder, "batch"))
        ct = read_ct(arguments.ct).ct
        count_work(ct)
        if arguments.peer_python:
            print(f"ratio: {time_peer(ct, arguments.peer_python, Path(folder)) / ours:.0f}")


if __name__ == "__main__":
    main()
