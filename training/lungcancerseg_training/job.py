"""What a method is given, and what it gives back."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from lungcancerseg_training.budget import Budget, Limits
from lungcancerseg_training.compute import Compute
from lungcancerseg_training.data.patients import Fold
from lungcancerseg_training.data.prepared import PreparedScan
from lungcancerseg_training.engine import NetworkTask, TrainingState, checkpoint_file, fit
from lungcancerseg_training.model_folder import write_model
from LungCancerSegLib.cohort.splits import TRAINED_ON, split_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.architectures import build_network, load_network
from LungCancerSegLib.networks.manifest import Manifest, NetworkSpec, weights_file
from LungCancerSegLib.networks.model import FOLDS_FOLDER, Model, load_model

_TUMOUR_PRIOR_LOGIT = -4.0


def is_known_to(initial: Model | None, scan: PreparedScan) -> bool:
    """Whether the model that a run starts from was trained on the scan's patient."""
    return initial is not None and split_of(scan.source, initial.manifest) == TRAINED_ON


@dataclass(frozen=True)
class Trained:
    """A method's result: the manifest, the networks, and paragraphs for the model card."""

    manifest: Manifest
    networks: dict[str, torch.nn.Module]
    card_paragraphs: tuple[str, ...] = ()

    def as_model(self, folder: Path) -> Model:
        """A draft that the library can run."""
        write_model(folder, self.manifest, self.networks, card="")
        return load_model(folder)


@dataclass(frozen=True)
class TrainingJob:
    """What a method trains on.

    `folder` holds what the run needs to resume. `states` fills with how far each network was trained. The job of a
    `fold` has in `planned_from` the whole run's training scans, since nnU-Net's folds share one plan.
    """

    training: list[PreparedScan]
    validation: list[PreparedScan]
    compute: Compute
    folder: Path
    limits: Limits
    seed: int
    initial: Model | None = None
    states: dict[str, TrainingState] = field(default_factory=dict)
    fold: Fold | None = None
    planned_from: list[PreparedScan] = field(default_factory=list)

    def for_fold(self, fold: Fold) -> "TrainingJob":
        return replace(
            self,
            training=fold.training,
            validation=fold.validation,
            folder=self.folder / FOLDS_FOLDER / str(fold.number),
            seed=self.seed + fold.number,
            states={},
            fold=fold,
            planned_from=self.training,
        )

    def network(self, member: NetworkSpec, initial_name: str) -> torch.nn.Module:
        """That member of the initial model; without one, random weights that expect few tumour voxels."""
        if self.initial:
            return load_network(member, self.initial.folder / weights_file(initial_name))
        torch.manual_seed(self.seed + len(self.states))
        network = build_network(member)
        if heads := [module for module in network.modules() if getattr(module, "out_channels", 0) == 1]:
            torch.nn.init.constant_(heads[-1].get_parameter("bias"), _TUMOUR_PRIOR_LOGIT)
        return network

    def fit_within(self, task: NetworkTask, budget: Budget) -> None:
        """Trains for as long as the budget's stage of the task's name allows."""
        with budget.stage(task.name) as limits:
            limits = replace(limits, budget_s=self.compute.from_first(limits.budget_s))
            if limits.budget_s <= 0 and not checkpoint_file(self.folder, task).is_file():
                raise InputError(
                    f"The time was used up before '{task.name}' could be trained. Raise --minutes: try double."
                )
            self.states[task.name] = fit(task, self.compute, self.folder, limits, self.seed)
        budget.took_at_least(task.name, self.states[task.name].seconds)

    def fit(self, task: NetworkTask, share_of_budget: float = 1.0) -> None:
        budget_s = self.limits.budget_s * share_of_budget
        self.states[task.name] = fit(
            task, self.compute, self.folder, replace(self.limits, budget_s=budget_s), self.seed
        )
