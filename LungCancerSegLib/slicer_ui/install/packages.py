"""Installing what Slicer does not bundle: always after asking, and never by changing what it does bundle."""

import importlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from subprocess import CalledProcessError

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from LungCancerSegLib.errors import InputError

ONNX_RUNTIME = "onnxruntime>=1.20"
REQUIRED = [ONNX_RUNTIME, "msgspec>=0.19", "nibabel>=5.3"]
FAST_CPU = ["openvino>=2025.1"]

_BUNDLED = ("numpy", "scipy", "SimpleITK", "pydicom", "highdicom", "pillow", "vtk")
_CONSTRAINT_VARIABLE = "PIP_CONSTRAINT"


def are_installed(requirements: Sequence[str]) -> bool:
    return bool(slicer.packaging.pip_check(list(requirements)))


def installed_version(distribution: str) -> str:
    """The distribution's version, or empty if it is not installed."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution)
    return ""


def required() -> list[str]:
    """The needed packages, without ONNX Runtime if it is there under another name, whose files ours would replace."""
    has_another_runtime = find_spec("onnxruntime") and not installed_version("onnxruntime")
    return [requirement for requirement in REQUIRED if not (requirement == ONNX_RUNTIME and has_another_runtime)]


def fast_cpu() -> list[str]:
    """OpenVINO, or nothing where it cannot be installed. On macOS it would need an older numpy than Slicer's."""
    return FAST_CPU if sys.platform != "darwin" and platform.machine() in ("x86_64", "AMD64") else []


def install_for_first_use(in_testing: bool = False) -> None:
    """Installs what is required, with OpenVINO if that works, since the module can do without it."""
    if are_installed(required()):
        return
    with guarded_install() as constraints:
        try:
            _ensure([*required(), *fast_cpu()], constraints, in_testing)
        except CalledProcessError:
            if not fast_cpu():
                raise
            _ensure(required(), constraints, in_testing, ask=False)


def install(requirements: Sequence[str]) -> None:
    with guarded_install() as constraints:
        _ensure(requirements, constraints)


@contextmanager
def guarded_install() -> Iterator[Path]:
    """Holds Slicer's own packages at their versions, also in a pip that another extension starts."""
    before = os.environ.get(_CONSTRAINT_VARIABLE, "")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("".join(f"{name}=={v}\n" for name in _BUNDLED if (v := installed_version(name))))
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
            if before:
                os.environ[_CONSTRAINT_VARIABLE] = before
            importlib.invalidate_caches()


def _ensure(requirements: Sequence[str], constraints: Path, in_testing: bool = False, ask: bool = True) -> None:
    slicer.packaging.pip_ensure(
        list(requirements),
        constraints=constraints,
        requester="LungCancerSeg",
        skip_in_testing=not in_testing,
        prompt_install=ask and not slicer.app.testingEnabled(),  # under --testing, Slicer's question answers no
    )
