"""Against the masks that the real nnU-Net gave: see make_nnunet_fixture.py."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from shapes import stored_as, triples

from LungCancerSegLib.analysis.metrics import dice
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.splits import split_of
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.devices import CpuBackend
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.networks.onnx_backend import OnnxBackend
from LungCancerSegLib.networks.torch_backend import TorchBackend
from LungCancerSegLib.pipeline.recipes.whole_scan import resized
from LungCancerSegLib.pipeline.segmenter import Segmenter

pytestmark = pytest.mark.slow

RESULTS = "results/Dataset900_Balls/nnUNetTrainer__nnUNetPlans__"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nnunet")
    with zipfile.ZipFile(Path(__file__).with_name("nnunet_fixture.zip")) as fixture:
        fixture.extractall(folder)
    return folder


@pytest.fixture
def fullres(made, tmp_path):
    return shutil.copytree(made / f"{RESULTS}3d_fullres", tmp_path / "results")


def run(results, output, *options):
    return main(["import-nnunet", str(results), "-o", str(output), *options])


def found(model, ct, backend=None):
    result = Segmenter(load_model(model), backend or OnnxBackend()).segment(ct)
    return union([candidate.mask for candidate in result.candidates], ct.grid)


def agreement(made, model, configuration="3d_fullres", scan="even", backend=None):
    theirs = joined_mask(read_segments(made / f"masks/{configuration}/{scan}.nii.gz"))
    return dice(found(model, read_ct(made / f"scans/{scan}_0000.nii.gz").ct, backend), theirs)


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def edit_checkpoint(results, change):
    """The fixture is our own file, so it can be trusted."""
    file = results / "fold_all/checkpoint_final.pth"
    change(saved := torch.load(file, weights_only=False))
    torch.save(saved, file)


@pytest.mark.parametrize("configuration", ["3d_fullres", "2d", "3d_cascade_fullres", "residual"])
def test_our_mask_is_nnunets_own(configuration, made, tmp_path):
    assert run(made / f"{RESULTS}{configuration}", tmp_path) == 0
    assert agreement(made, tmp_path, configuration, "even") >= 0.99
    assert agreement(made, tmp_path, configuration, "thick") >= 0.99


def test_every_back_end_runs_an_imported_model(made, tmp_path):
    assert run(made / f"{RESULTS}residual", tmp_path) == 0
    for backend in (TorchBackend("cpu"), CpuBackend()):
        assert agreement(made, tmp_path, "residual", backend=backend) >= 0.99


def test_nobody_is_held_out_from_an_imported_model_or_an_ensemble_that_holds_one(fullres, tmp_path):
    assert main(["import-nnunet", str(fullres), "-o", str(tmp_path / "imported")]) == 0
    assert main(["ensemble", str(tmp_path / "imported"), "luca", "-o", str(tmp_path / "both")]) == 0
    imported, both = (load_model(tmp_path / name).manifest for name in ("imported", "both"))
    assert [split_of(Case("stranger"), manifest) for manifest in (imported, both)] == ["unknown", "unknown"]
    assert split_of(Case("R01-003"), both) == "trained on"


def test_the_network_sees_the_axes_that_it_was_trained_on(made, fullres, tmp_path):
    assert run(fullres, tmp_path / "plain", "--no-mirroring") == 0
    edit(fullres / "plans.json", lambda plans: plans.update(transpose_forward=[1, 0, 2]))
    assert run(fullres, tmp_path / "turned", "--no-mirroring", "--orientation", "ras") == 0
    ct = read_ct(made / "scans/even_0000.nii.gz").ct
    change = np.eye(4)
    change[:3, :3] = [[-1, 0, 0], [0, 0, -1], [0, 1, 0]]  # S to A, P to S, L to R

    def moved(volume):
        return Volume(volume.array, Grid(volume.grid.shape, change @ volume.grid.affine))

    assert load_model(tmp_path / "turned").manifest.recipe.axes == "ASR"
    turned = found(tmp_path / "turned", stored_as(moved(ct), (2, 0, 1), (0, 1, 0)))
    assert dice(turned, moved(found(tmp_path / "plain", ct))) == pytest.approx(1)


def test_plans_in_the_old_schema_under_their_shared_name_are_read(made, fullres, tmp_path):
    def make_old(plans):
        own = plans["configurations"]["3d_fullres"]
        options = own.pop("architecture")["arch_kwargs"]
        own.update(UNet_class_name="PlainConvUNet", UNet_base_num_features=4, unet_max_num_features=6)
        own.update(conv_kernel_sizes=options["kernel_sizes"], pool_op_kernel_sizes=options["strides"])
        own.update(n_conv_per_stage_encoder=[1, 2, 2], n_conv_per_stage_decoder=[1, 2])

    edit(fullres / "plans.json", make_old)
    (fullres / "plans.json").rename(fullres / "nnUNetPlans.json")
    assert run(fullres, tmp_path / "m") == 0
    assert agreement(made, tmp_path / "m") >= 0.99


def test_of_several_labels_the_named_one_is_the_tumour(made, fullres, tmp_path, capsys):
    def split_background(saved):
        weights = saved["network_weights"]
        for key in [key for key in weights if "seg_layers" in key]:
            weights[key] = weights[key][[0, 0, 1]]
            if key.endswith("bias"):
                weights[key][:2] -= np.log(2)

    edit_checkpoint(fullres, split_background)
    edit(fullres / "dataset.json", lambda dataset: dataset.update(labels={"background": 0, "lung": 1, "nodule": 2}))
    assert run(fullres, tmp_path / "m") == 2
    assert "lung, nodule" in capsys.readouterr().err
    assert run(fullres, tmp_path / "m", "--label", "nodule") == 0
    assert agreement(made, tmp_path / "m") >= 0.99


def test_a_checkpoint_with_other_objects_than_tensors_and_numbers_is_not_loaded(fullres, tmp_path, capsys):
    edit_checkpoint(fullres, lambda saved: saved.update(extra=Path("anything")))
    assert run(fullres, tmp_path / "m") == 2
    assert "could run code" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"normalization_schemes": ["CTNormalization"] * 2}, "2 input images"),
        ({"normalization_schemes": ["RGBTo01Normalization"]}, "RGBTo01"),
        ({"resampling_fn_data": "resample_torch_fornnunet"}, "resampling of its own"),
        ({"previous_stage": "3d_lowres"}, "does not fit"),
        ({"patch_size": None}, "not those of nnU-Net"),
    ],
)
def test_what_cannot_be_run_alike_is_refused(change, message, fullres, tmp_path, capsys):
    edit(fullres / "plans.json", lambda plans: plans["configurations"]["3d_fullres"].update(change))
    assert run(fullres, tmp_path / "m") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "m").exists()


def test_a_folder_of_several_models_and_a_truncated_checkpoint_are_refused(made, fullres, tmp_path, capsys):
    assert run(made / "results", tmp_path / "m") == 2
    assert "holds 5 nnU-Net v2 models" in capsys.readouterr().err
    file = fullres / "fold_all/checkpoint_final.pth"
    file.write_bytes(file.read_bytes()[:5000])
    assert run(fullres, tmp_path / "m") == 2
    assert "truncated" in capsys.readouterr().err


@given(triples(st.integers(2, 12)), triples(st.integers(2, 12)), st.sampled_from([("linear", 1), ("cubic", 3)]))
def test_resizing_by_matrices_is_spline_zooming(old, new, method):
    array = np.random.default_rng(0).normal(size=old)
    expected = ndimage.zoom(array, np.divide(new, old), order=method[1], mode="nearest", grid_mode=True)
    assert np.allclose(resized(array, new, method[0], None), expected.clip(array.min(), array.max()), atol=1e-3)
