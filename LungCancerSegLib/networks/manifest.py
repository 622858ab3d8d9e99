"""The schema of a model folder's manifest.json. Triples are in array order: slice, row, column."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from LungCancerSegLib.imaging.resample import Interpolation

FORMAT_VERSION = 3

Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Size = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0)]
FileName = Annotated[str, Meta(pattern=r"^\w[\w.+-]*$")]


class Strict(Struct, frozen=True, forbid_unknown_fields=True):
    """A struct that refuses unknown keys, as ignoring a preprocessing step would give a silently wrong contour."""


class Window(Strict, frozen=True, tag_field="kind", tag="window"):
    """The input channel (clip(HU, low_hu, high_hu) - subtract) / divide."""

    low_hu: float
    high_hu: float
    subtract: float
    divide: Positive


class ClickChannel(Strict, frozen=True, tag_field="kind", tag="click"):
    """The input channel exp(-d² / 2σ²) at distance d from the click; zeros without one."""

    sigma_mm: Positive


class ZScore(Strict, frozen=True, tag_field="kind", tag="zscore"):
    """The input channel (HU - mean) / standard deviation, both of the whole scan. For `WholeScan` only."""


class Prior(Strict, frozen=True, tag_field="kind", tag="prior"):
    """The input channel that is 1 inside the mask of a cascade's earlier stage. For `WholeScan` only."""


GuidanceName = Literal[
    "contour",
    "in_scan",
    "zoom",
    "direction",
    "newest_spot",
    "newest_extent",
    "newest_field",
    "earlier_spots",
    "included_halo",
    "excluded_halo",
    "drawn",
    "drawn_halo",
]


class GuidanceChannel(Strict, frozen=True, tag_field="kind", tag="guidance"):
    """An input channel that shows the contour or the prompts: see `guidance.py`. For the corrector only."""

    shows: GuidanceName


Channel = Window | ClickChannel | ZScore | Prior | GuidanceChannel


class Tiling(Strict, frozen=True):
    """Tile sides in voxels: multiples of `multiple`, at most `max_size`, and overlapping by at least `overlap`."""

    multiple: tuple[Size, Size, Size]
    max_size: tuple[Size, Size, Size]
    overlap: tuple[Count, Count, Count]

    def __post_init__(self) -> None:
        for multiple, size, overlap in zip(self.multiple, self.max_size, self.overlap, strict=True):
            if size % multiple or overlap >= size:
                raise ValueError("max_size must be a multiple of `multiple`, and greater than `overlap`")


class Architecture(Strict, frozen=True):
    """How torch builds the network: see `architectures.py`."""

    kind: str
    options: dict[str, Any]


class NetworkSpec(Strict, frozen=True):
    """One network, which gives one logit a voxel. A 2-D member takes axial slices as its batch.

    Its logits are averaged over every way of mirroring the input along `mirror_axes`.
    """

    architecture: Architecture
    dimensions: Literal[2, 3]
    spacing_mm: tuple[Positive, Positive, Positive]
    interpolation: Interpolation
    channels: Annotated[tuple[Channel, ...], Meta(min_length=1)]
    tiling: Tiling
    mirror_axes: tuple[Literal[0, 1, 2], ...] = ()


class SecondLook(Strict, frozen=True):
    """A search of up to `places` of the finder's weaker peaks above `threshold`, if nothing was outlined.

    The finder does not vouch for these, so a contour counts only if its mean probability reaches `min_confidence`.
    """

    threshold: Probability
    places: Size
    min_confidence: Probability


Evidence = Literal[
    "size",
    "size_squared",
    "finder_mean",
    "finder_peak",
    "outliners_mean",
    "outliner_peak",
    "agreement",
    "aerated_border",
    "density",
    "elongation",
]


class Verifier(Strict, frozen=True):
    """A candidate's chance of being a lesion is the sigmoid of `bias` plus its weighted evidence: see `ranking.py`.

    Below `likely_chance` it is an unlikely finding. If all are, the best is still listed, with a warning, provided
    that it reaches `least_chance_of_the_best`.
    """

    weights: dict[Evidence, float]
    bias: float
    likely_chance: Probability
    least_chance_of_the_best: Probability


class Grading(Strict, frozen=True):
    """A contour's expected Dice is the sigmoid of `bias` plus `weight` times its mean probability: see `grading.py`.

    Below an expected Dice of `poor_below`, it gets the lowest grade.
    """

    bias: float
    weight: float
    poor_below: Probability


class FindAndRefine(Strict, frozen=True, tag_field="kind", tag="find_and_refine"):
    """A recipe in which `finder` searches the chest, and the weighted `outliners` outline each finding.

    With `core_threshold`, a contour is found and verified by its part above that, however far it is drawn out.
    """

    finder: str
    finder_threshold: Probability
    min_finding_cm3: NotNegative
    lung_margin_mm: NotNegative
    outliners: Annotated[dict[str, Positive], Meta(min_length=1)]
    box_margin_mm: NotNegative
    min_box_mm: Positive
    second_look: SecondLook | None = None
    verifier: Verifier | None = None
    core_threshold: Probability | None = None
    grading: Grading | None = None

    @property
    def member_names(self) -> set[str]:
        return {self.finder, *self.outliners}


class WholeScan(Strict, frozen=True, tag_field="kind", tag="whole_scan"):
    """nnU-Net's inference: the logits of `folds` are averaged. With `earlier_folds`, their mask is the `Prior`.

    `axes` names the side that each of the networks' array axes runs to. The members' triples are in that order.
    With `lung_margin_mm`, only the lungs' box and that margin are searched.
    """

    folds: Annotated[tuple[str, ...], Meta(min_length=1)]
    earlier_folds: tuple[str, ...] = ()
    axes: str = "SPL"
    lung_margin_mm: NotNegative | None = None

    def __post_init__(self) -> None:
        if sorted(self.axes.translate(str.maketrans("RAI", "LPS"))) != ["L", "P", "S"]:
            raise ValueError("`axes` must hold one of L and R, one of P and A, and one of S and I")

    @property
    def member_names(self) -> set[str]:
        return {*self.folds, *self.earlier_folds}


LungOrigin = Literal["computed", "given"]


class LungSlices(Strict, frozen=True, tag_field="kind", tag="lung_slices"):
    """LuCa: a 2-D member sees each lung slice, resized to `size_pixels`. `lungs` is the masks' origin in training."""

    member: str
    size_pixels: Size
    lungs: LungOrigin = "computed"

    @property
    def member_names(self) -> set[str]:
        return {self.member}


SingleRecipe = FindAndRefine | WholeScan | LungSlices


class Part(Strict, frozen=True):
    weight: Positive
    recipe: SingleRecipe


class Ensemble(Strict, frozen=True, tag_field="kind", tag="ensemble"):
    """The weighted mean of the parts' probabilities. A part gives 0 where it did not look."""

    parts: Annotated[tuple[Part, ...], Meta(min_length=1)]

    @property
    def member_names(self) -> set[str]:
        return {name for part in self.parts for name in part.recipe.member_names}


Recipe = SingleRecipe | Ensemble


class ClickRecipe(Strict, frozen=True):
    """How a click is outlined: `outliners` are averaged, with these weights, in a cube of `box_mm`."""

    outliners: Annotated[dict[str, Positive], Meta(min_length=1)]
    box_mm: Positive
    threshold: Probability
    grading: Grading | None = None


class Manifest(Strict, frozen=True, kw_only=True):
    """A model's description.

    Member NAME has the files NAME.safetensors and NAME.onnx; `files` holds the SHA-256 of each. The member that
    `corrector` names sees one tile of its `max_size`, zoomed out from its `spacing_mm` to the lesion. A scan whose soft
    tissue is noisier than `most_noise_hu` is blurred for the finder and the outliners. The outliners see a box that
    would have more than `most_box_voxels` zoomed out until it fits. `validation_patients` are those of
    `training_patients` who only guided the training; None if that was not recorded. `folds` holds the SHA-256 of each
    model in folds/, which were trained without some of the patients.
    """

    format_version: int = FORMAT_VERSION
    name: str
    description: str
    licence: str
    recipe: Recipe
    click: ClickRecipe | None = None
    corrector: str | None = None
    most_noise_hu: Positive | None = None
    most_box_voxels: Annotated[int, Meta(ge=2**15)] | None = None
    threshold: Probability
    min_volume_cm3: NotNegative
    members: dict[FileName, NetworkSpec]
    files: dict[FileName, str] = {}
    training_patients: tuple[str, ...]
    validation_patients: tuple[str, ...] | None = None
    folds: tuple[str, ...] = ()

    @property
    def single_recipes(self) -> list[SingleRecipe]:
        return [part.recipe for part in self.recipe.parts] if isinstance(self.recipe, Ensemble) else [self.recipe]

    @property
    def verifier(self) -> Verifier | None:
        return self.recipe.verifier if isinstance(self.recipe, FindAndRefine) else None

    @property
    def core_threshold(self) -> float | None:
        return self.recipe.core_threshold if isinstance(self.recipe, FindAndRefine) else None

    @property
    def lungs(self) -> LungOrigin | None:
        """Where the model's lung masks come from, or None if it uses none."""
        return next((recipe.lungs for recipe in self.single_recipes if isinstance(recipe, LungSlices)), None)

    @property
    def outlining_members(self) -> set[str]:
        """The names of the members that a search or a click runs."""
        return self.recipe.member_names | set(self.click.outliners if self.click else ())

    def __post_init__(self) -> None:
        used = self.outlining_members | set(filter(None, [self.corrector]))
        if unknown := sorted(used - set(self.members)):
            raise ValueError(f"the recipe uses {', '.join(unknown)}, which `members` lacks")
        if len({recipe.lungs for recipe in self.single_recipes if isinstance(recipe, LungSlices)}) > 1:
            raise ValueError("an ensemble's parts must agree on `lungs`")
        whole = [recipe for recipe in self.single_recipes if isinstance(recipe, WholeScan)]
        for name in used:
            kinds = {type(channel) for channel in self.members[name].channels}
            if (GuidanceChannel in kinds) != (name == self.corrector):
                raise ValueError(f"{name} must have guidance channels if, and only if, it is the corrector")
            if ZScore in kinds and not any(name in recipe.member_names for recipe in whole):
                raise ValueError(f"{name} has a zscore channel, which only a whole_scan recipe fills")
            if (Prior in kinds) != any(name in recipe.folds and recipe.earlier_folds for recipe in whole):
                raise ValueError(f"{name} must have a prior channel if, and only if, it follows `earlier_folds`")


def weights_file(member_name: str) -> str:
    return f"{member_name}.safetensors"


def graph_file(member_name: str) -> str:
    return f"{member_name}.onnx"
