"""Installing what Slicer does not bundle: always after asking, and never by changing what it does bundle."""

import importlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from subprocess import CalledProcessError

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError

REQUIRED = ["onnxruntime>=1.20", "msgspec>=0.19", "nibabel>=5.3"]
FAST_CPU = ["openvino>=2025.1"]
TORCH_VERSION = ">=2.8"
GPU = [f"torch{TORCH_VERSION}", "monai>=1.5", "safetensors>=0.4"]

_BUNDLED = ("numpy", "scipy", "SimpleITK", "pydicom", "highdicom", "pillow", "vtk")
_CONSTRAINT_VARIABLE = "PIP_CONSTRAINT"


def are_installed(requirements: Sequence[str]) -> bool:
    return bool(slicer.packaging.pip_check(list(requirements)))


def has_nvidia_card() -> bool:
    return shutil.which("nvidia-smi") is not None


def install(requirements: Sequence[str], in_testing: bool = False) -> None:
    with _installing() as constraints:
        slicer.packaging.pip_ensure(
            list(requirements), constraints=constraints, requester="LungCancerSeg", skip_in_testing=not in_testing
        )


def install_for_gpu() -> None:
    """torch comes first and from the PyTorch extension, which picks the build that suits the driver."""
    if not are_installed(GPU[:1]):
        try:
            utilities = importlib.import_module("PyTorchUtils")
        except ImportError as error:
            raise InputError(_("Install the PyTorch extension in the Extensions Manager, and try again.")) from error
        with _installing():
            logic = utilities.PyTorchUtilsLogic()
            if logic.installTorch(askConfirmation=True, torchVersionRequirement=TORCH_VERSION) is None:
                raise RuntimeError
    install(GPU[1:])


@contextmanager
def _installing() -> Iterator[Path]:
    """Holds Slicer's own packages at their versions, also in a pip that another extension starts."""
    before = os.environ.get(_CONSTRAINT_VARIABLE, "")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("".join(_pins()))
        os.environ[_CONSTRAINT_VARIABLE] = f"{before} {constraints.as_uri()}".strip()  # pip splits this at spaces
        try:
            yield constraints
        except RuntimeError as error:
            raise InputError(_("Nothing was installed.")) from error
        except (CalledProcessError, OSError, ImportError) as error:
            raise InputError(
                _("The installation failed: see Slicer's error log. Without internet access, follow docs/install.md.")
            ) from error
        finally:
            os.environ.pop(_CONSTRAINT_VARIABLE)
            os.environ.update({_CONSTRAINT_VARIABLE: before} if before else {})
            importlib.invalidate_caches()


def _pins() -> Iterator[str]:
    for name in _BUNDLED:
        with suppress(metadata.PackageNotFoundError):
            yield f"{name}=={metadata.version(name)}\n"
