"""Installing a build of torch that works on this computer's NVIDIA card."""

import importlib
import shutil
import subprocess
import sys
from typing import Any

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.slicer_ui.install import packages

TORCH_VERSION = ">=2.8"
PACKAGES = [f"torch{TORCH_VERSION}", "monai>=1.5", "safetensors>=0.4"]

# The PyTorch extension takes the newest build that the driver allows, and those have no kernels for older cards.
_LEAST_CAPABILITY_FOR_NEWEST_BUILD = 7.5
_BUILD_FOR_OLDER_CARDS = "cu126"
_QUERY_SECONDS = 10


def has_nvidia_card() -> bool:
    return shutil.which("nvidia-smi") is not None


def install(trial_failed: bool) -> None:
    """Installs torch by the PyTorch extension, and then the rest. A torch that cannot use the card is replaced."""
    version = packages.installed_version("torch")
    replacing = bool(version) and (trial_failed or _is_cpu_only(version))
    if replacing or not packages.are_installed(PACKAGES[:1]):
        torch_logic = _pytorch_extension()
        with packages.guarded_install():
            if replacing:
                _uninstall_torch(version)
            installed = torch_logic.installTorch(
                askConfirmation=not replacing,
                forceComputationBackend=_build_for_card(),
                torchVersionRequirement=TORCH_VERSION,
            )
            if installed is None:
                raise RuntimeError
    packages.install(PACKAGES[1:])


def _is_cpu_only(version: str) -> bool:
    """Whether this torch has no CUDA. PyPI's build for Windows has none, and does not say so."""
    return "+cpu" in version or (sys.platform == "win32" and "+cu" not in version)


def _uninstall_torch(version: str) -> None:
    question = _(
        "The installed PyTorch ({version}) cannot use this card. Replace it with a build that can (about 3 GB)? "
        "Other extensions that use PyTorch will get the new one too."
    )
    if not slicer.util.confirmOkCancelDisplay(question.format(version=version)):
        raise RuntimeError
    slicer.packaging.pip_uninstall(["torch", "torchvision"])


def _pytorch_extension() -> Any:
    try:
        return importlib.import_module("PyTorchUtils").PyTorchUtilsLogic()
    except ImportError as error:
        if hasattr(slicer.app, "extensionsManagerModel"):  # absent from some builds of Slicer
            slicer.app.extensionsManagerModel().installExtensionFromServer("PyTorch", False)  # it asks first
        advice = _(
            "The GPU needs Slicer's PyTorch extension. Once the Extensions Manager has installed it, "
            "restart Slicer and press Set up the GPU again."
        )
        raise InputError(advice) from error


def _build_for_card() -> str | None:
    """The CUDA build that an older card needs, or None to leave the choice to the PyTorch extension."""
    command = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_QUERY_SECONDS)
        capability = float(answer.stdout.split()[0])
    except (subprocess.SubprocessError, OSError, ValueError, IndexError):
        return None
    return _BUILD_FOR_OLDER_CARDS if capability < _LEAST_CAPABILITY_FOR_NEWEST_BUILD else None
