"""Combining models into one that averages their probabilities."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from lungcancerseg_training import card
from lungcancerseg_training.model_folder import networks_of, require_free, write_model
from LungCancerSegLib.atomic import staging_folder
from LungCancerSegLib.cohort.patients import patient_key
from LungCancerSegLib.cohort.splits import with_patients_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.networks.manifest import Ensemble, FindAndRefine, LungSlices, Manifest, Part, SingleRecipe
from LungCancerSegLib.networks.model import Model, load_folds, load_model


def write_ensemble(models: Sequence[Model], weights: Sequence[float], output: Path) -> None:
    """Writes a model with copies of the networks. It takes clicks and corrections as the first that does."""
    require_free(output)
    if {"given", "computed"} <= {model.manifest.lungs for model in models}:
        raise InputError("One model needs given lung contours, and another computed ones. Combine models of one kind.")
    name, folds = output.resolve().name, []
    with staging_folder(output.absolute().parent) as drafts:
        for number, choice in enumerate(_fold_choices(models), 1):
            _write_mean(choice, weights, drafts / str(number), f"{name}, fold {number}")
            folds.append(load_model(drafts / str(number)))
        _write_mean(models, weights, output, name, folds)


def _fold_choices(models: Sequence[Model]) -> list[list[Model]]:
    """Ways to take each model or one of its folds, so that every patient who can be held out is held out by one."""
    options = [[model, *load_folds(model)] for model in models]
    seen = [[set(map(patient_key, option.manifest.training_patients)) for option in own] for own in options]
    patients_of: dict[tuple[int, ...], set[str]] = {}
    for key in set().union(*(own[0] for own in seen)):
        unseen_by = [[index for index, keys in enumerate(own) if key not in keys] for own in seen]
        if all(unseen_by):
            patients_of.setdefault(tuple(indices[0] for indices in unseen_by), set()).add(key)
    choices: list[tuple[int, ...]] = []
    for choice in sorted(patients_of, key=lambda choice: (choice.count(0), choice)):
        served = (all(patients_of[choice].isdisjoint(own[i]) for own, i in zip(seen, c, strict=True)) for c in choices)
        if not any(served):
            choices.append(choice)
    return [[own[index] for own, index in zip(options, choice, strict=True)] for choice in choices]


def _write_mean(
    models: Sequence[Model], weights: Sequence[float], output: Path, model_name: str, folds: Sequence[Model] = ()
) -> None:
    prefixed = [(f"m{index}_", model) for index, model in enumerate(models, 1)]
    members = {prefix + name: member for prefix, model in prefixed for name, member in model.manifest.members.items()}
    networks = {prefix + name: network for prefix, model in prefixed for name, network in networks_of(model).items()}
    parts = [part for own, weight in zip(prefixed, weights, strict=True) for part in _parts(*own, weight)]
    clicks = (
        replace(click, outliners=_prefixed(prefix, click.outliners))
        for prefix, model in prefixed
        if (click := model.manifest.click)
    )
    noise_limits = {model.manifest.most_noise_hu for model in models}
    box_limits = {model.manifest.most_box_voxels for model in models if model.manifest.click}
    manifest = Manifest(
        name=model_name,
        description=f"The mean of the probabilities of {', '.join(model.name for model in models)}.",
        licence="; and ".join(dict.fromkeys(model.manifest.licence for model in models)),
        recipe=Ensemble(tuple(parts)),
        click=next(clicks, None),
        corrector=next((prefix + name for prefix, model in prefixed if (name := model.manifest.corrector)), None),
        threshold=0.5,
        min_volume_cm3=min(model.manifest.min_volume_cm3 for model in models),
        most_noise_hu=noise_limits.pop() if len(noise_limits) == 1 else None,
        most_box_voxels=box_limits.pop() if len(box_limits) == 1 else None,
        members=members,
        training_patients=(),
    )
    manifest = with_patients_of(manifest, [model.manifest for model in models])
    origin = "\n".join(
        f"- {card.plain(model.name)} (SHA-256 {model.sha256[:12]}), with weight {weight / sum(weights):.2g}"
        for model, weight in zip(models, weights, strict=True)
    )
    paragraphs = [origin, card.HAS_FOLDS] if folds else [origin]
    write_model(output, manifest, networks, card.unscored_card(manifest, paragraphs), folds)


def _parts(prefix: str, model: Model, weight: float) -> Iterator[Part]:
    """A model's recipes as parts of an ensemble, which share its weight."""
    recipe = model.manifest.recipe
    parts = recipe.parts if isinstance(recipe, Ensemble) else (Part(1, recipe),)
    for part in parts:
        yield Part(weight * part.weight / sum(other.weight for other in parts), _renamed(prefix, part.recipe))


def _renamed(prefix: str, recipe: SingleRecipe) -> SingleRecipe:
    if isinstance(recipe, FindAndRefine):
        return replace(recipe, finder=prefix + recipe.finder, outliners=_prefixed(prefix, recipe.outliners))
    if isinstance(recipe, LungSlices):
        return replace(recipe, member=prefix + recipe.member)
    folds, earlier = (tuple(prefix + name for name in names) for names in (recipe.folds, recipe.earlier_folds))
    return replace(recipe, folds=folds, earlier_folds=earlier)


def _prefixed(prefix: str, weights: dict[str, float]) -> dict[str, float]:
    return {prefix + name: weight for name, weight in weights.items()}
