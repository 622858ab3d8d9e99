"""Combining models into one that averages their probabilities."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from lungcancerseg_training import card
from lungcancerseg_training.model_folder import require_free, write_model
from LungCancerSegLib.cohort.splits import inherited_patients
from LungCancerSegLib.networks.architectures import load_network
from LungCancerSegLib.networks.manifest import (
    Ensemble,
    FindAndRefine,
    LungSlices,
    Manifest,
    Part,
    SingleRecipe,
    weights_file,
)
from LungCancerSegLib.networks.model import Model


def write_ensemble(models: Sequence[Model], weights: Sequence[float], output: Path) -> None:
    """The result holds copies of the networks. It takes clicks and corrections as the first model that does."""
    require_free(output)
    prefixed = [(f"m{index}_", model) for index, model in enumerate(models, 1)]
    members = {prefix + name: member for prefix, model in prefixed for name, member in model.manifest.members.items()}
    networks = {
        prefix + name: load_network(member, model.folder / weights_file(name))
        for prefix, model in prefixed
        for name, member in model.manifest.members.items()
    }
    parts = [part for own, weight in zip(prefixed, weights, strict=True) for part in _parts(*own, weight)]
    clicks = (
        replace(click, outliners=_prefixed(prefix, click.outliners))
        for prefix, model in prefixed
        if (click := model.manifest.click)
    )
    noise_limits = {model.manifest.most_noise_hu for model in models}
    manifest = Manifest(
        name=output.resolve().name,
        description=f"The mean of the probabilities of {', '.join(model.name for model in models)}.",
        licence="; and ".join(dict.fromkeys(model.manifest.licence for model in models)),
        recipe=Ensemble(tuple(parts)),
        click=next(clicks, None),
        corrector=next((prefix + name for prefix, model in prefixed if (name := model.manifest.corrector)), None),
        threshold=0.5,
        min_volume_cm3=min(model.manifest.min_volume_cm3 for model in models),
        most_noise_hu=noise_limits.pop() if len(noise_limits) == 1 else None,
        members=members,
        training_patients=tuple(sorted(inherited_patients(model.manifest for model in models))),
    )
    origin = "\n".join(
        f"- {card.plain(model.name)} (SHA-256 {model.sha256[:12]}), with weight {weight / sum(weights):.2g}"
        for model, weight in zip(models, weights, strict=True)
    )
    sections = {"Figures": [card.NO_FIGURES], "Origin": [origin], "Failures": card.failures_section([])}
    write_model(output, manifest, networks, card.model_card(manifest, sections))


def _parts(prefix: str, model: Model, weight: float) -> Iterator[Part]:
    """An ensemble's own parts share its weight."""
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
