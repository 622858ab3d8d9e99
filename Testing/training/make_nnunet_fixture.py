"""Makes nnunet_fixture.zip: tiny models that the real nnU-Net v2 planned and trained on generated scans, and its masks.

Run it with a Python that has nnunetv2 (not the project's): python make_nnunet_fixture.py EMPTY_FOLDER
"""

import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

DATASET = "Dataset900_Balls"
CONFIGURATIONS = ("3d_fullres", "2d", "3d_lowres", "3d_cascade_fullres", "residual")


def write_scan(image, label, seed, shape=(24, 44, 52), spacing_mm=(2.0, 1.0, 1.0)):
    """Two soft balls of tumour in a lung, beside a wall."""
    rng = np.random.default_rng(seed)
    points = np.stack(np.indices(shape), -1) * spacing_mm
    centres = rng.uniform(0.25, 0.75, (2, 3)) * shape * spacing_mm
    depth = np.max([rng.uniform(8, 12) - np.linalg.norm(points - centre, axis=-1) for centre in centres], axis=0)
    hu = -800 + 850 * (0.5 + 0.5 * np.tanh(depth / 3)) + 24 * rng.integers(-2, 3, shape)
    hu[:, :, :4] = 150
    for path, array in ((image, (hu // 8 * 8).astype(np.int16)), (label, (depth > 0).astype(np.uint8))):
        volume = sitk.GetImageFromArray(array)
        volume.SetSpacing(spacing_mm[::-1])
        path.parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(volume, str(path))


def shrink(plans):
    def tiny(name, patch, strides, depths="n_conv_per_stage", **more):
        own = plans["configurations"].setdefault(name, json.loads(json.dumps(plans["configurations"]["3d_fullres"])))
        kernels = [[3] * len(patch)] * 3 if len(patch) == 2 else [[1, 3, 3], [3, 3, 3], [3, 3, 3]]
        options = own["architecture"]["arch_kwargs"]
        del options["n_conv_per_stage"]
        options.update(n_stages=3, features_per_stage=[4, 6, 6], kernel_sizes=kernels, strides=strides)
        options.update({depths: [1, 2, 2], "n_conv_per_stage_decoder": [1, 2]})
        own.update(patch_size=patch, batch_size=2 if len(patch) == 3 else 12, **more)
        return own

    strides = [[1, 1, 1], [1, 2, 2], [2, 2, 2]]
    residual = tiny("residual", [16, 32, 32], strides, "n_blocks_per_stage")
    residual["architecture"]["network_class_name"] = (
        "dynamic_network_architectures.architectures.unet.ResidualEncoderUNet"
    )
    tiny(
        "3d_lowres",
        [16, 24, 24],
        strides,
        spacing=[2.5, 1.6, 1.6],
        data_identifier="low",
        next_stage="3d_cascade_fullres",
    )
    tiny("3d_fullres", [16, 32, 32], strides)
    tiny("2d", [32, 32], [[1, 1], [2, 2], [2, 2]])
    plans["configurations"]["3d_cascade_fullres"] = {"inherits_from": "3d_fullres", "previous_stage": "3d_lowres"}


def main(work):
    os.environ.update({f"nnUNet_{kind}": str(work / kind) for kind in ("raw", "preprocessed", "results")})
    os.environ.update(nnUNet_n_proc_DA="1", nnUNet_compile="f", nnUNet_def_n_proc="1")
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    raw, cpu = work / "raw" / DATASET, torch.device("cpu")
    for seed in range(5):
        write_scan(raw / f"imagesTr/ball{seed}_0000.nii.gz", raw / f"labelsTr/ball{seed}.nii.gz", seed)
    write_scan(work / "scans/even_0000.nii.gz", work / "truth/even.nii.gz", 10, (30, 50, 44), (1.7, 1.2, 1.2))
    write_scan(work / "scans/thick_0000.nii.gz", work / "truth/thick.nii.gz", 11, (9, 56, 60), (3.3, 0.8, 0.8))
    description = {"channel_names": {"0": "CT"}, "labels": {"background": 0, "tumour": 1}}
    (raw / "dataset.json").write_text(json.dumps(description | {"numTraining": 5, "file_ending": ".nii.gz"}))
    planning.extract_fingerprints([900], num_processes=1)
    planning.plan_experiments([900])
    plans_file = work / "preprocessed" / DATASET / "nnUNetPlans.json"
    shrink(plans := json.loads(plans_file.read_text()))
    plans_file.write_text(json.dumps(plans))
    planning.preprocess([900], configurations=CONFIGURATIONS[:3], num_processes=[1])
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    with zipfile.ZipFile(Path(__file__).with_name("nnunet_fixture.zip"), "w", zipfile.ZIP_DEFLATED) as fixture:
        for name in CONFIGURATIONS:
            folds = ["0", "1"] if name == "2d" else ["all"]
            for fold in folds:
                trainer = get_trainer_from_args("900", name, fold if fold == "all" else int(fold), device=cpu)
                trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 2, 60, 1
                trainer.run_training()
                if name == "3d_lowres":
                    trainer.perform_actual_validation()
            folder = Path(trainer.output_folder_base)
            predictor = nnUNetPredictor(device=cpu, perform_everything_on_device=False, allow_tqdm=False)
            predictor.initialize_from_trained_model_folder(str(folder), folds)
            (work / "masks" / name).mkdir(parents=True)
            earlier = str(work / "masks/3d_lowres") if "cascade" in name else None
            predictor.predict_from_files_sequential(
                str(work / "scans"), str(work / "masks" / name), folder_with_segs_from_prev_stage=earlier
            )
            for file in (folder / "plans.json", folder / "dataset.json", *folder.glob("fold_*/checkpoint_final.pth")):
                fixture.write(file, file.relative_to(work))
        for file in (*work.glob("scans/*"), *work.glob("masks/*/*.nii.gz")):
            fixture.write(file, file.relative_to(work))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
