"""Which features there are, by family and by set, and which are dropped."""

from collections.abc import Sequence

DEEP = "deep"
HANDCRAFTED = "hand-crafted"
HYBRID = "hybrid"

_FAMILIES = {
    "morph": "shape",
    "stat": "first order",
    "ih": "first order",
    "cm": "GLCM",
    "rlm": "GLRLM",
    "szm": "GLSZM",
    "ngt": "NGTDM",
    "ngl": "GLDM",
    "deep": DEEP,
}
_REASONS = {
    "counts voxels": "morph_vol_approx",
    "counts voxels, times an intensity that is kept": "morph_integ_int stat_energy",
    "counts voxels, runs or zones, times its normalised form, which is kept": (
        "rlm_glnu rlm_rlnu szm_glnu szm_zsnu ngl_glnu ngl_dcnu"
    ),
    "counts voxels in the histogram, or locates that count": "ih_max_grad ih_max_grad_g ih_min_grad ih_min_grad_g",
    "is a function of morph_sphericity": "morph_comp_1 morph_comp_2 morph_sph_dispr morph_asphericity",
    "is twice cm_joint_avg": "cm_sum_avg",
    "equals cm_clust_tend": "cm_sum_var",
    "equals cm_diff_avg": "cm_dissimilarity",
    "is always 1": "ngl_dc_perc",
    "repeats an intensity statistic on the binned values": (
        "ih_mean ih_var ih_skew ih_kurt ih_median ih_min ih_p10 ih_p90 ih_max ih_mode ih_iqr ih_range ih_mad ih_rmad "
        "ih_medad ih_cov ih_qcod"
    ),
    "divides by a sum of HU, which passes through zero in tumours": "morph_com stat_cov stat_qcod",
}
DROPPED = {name: reason for reason, names in _REASONS.items() for name in names.split()}
"""The reason, by IBSI tag."""


def family(feature: str) -> str:
    """A feature's family. A column that users add counts as hand-crafted, of the family "other"."""
    return _FAMILIES.get(feature.partition("_")[0], "other")


def feature_families(features: Sequence[str]) -> dict[str, list[int]]:
    """The columns of each family, the deep features' last."""
    names = sorted(dict.fromkeys(map(family, features)), key=lambda name: name == DEEP)
    return {name: [column for column, feature in enumerate(features) if family(feature) == name] for name in names}


def feature_sets(features: Sequence[str]) -> dict[str, list[int]]:
    """The columns of each set. Without deep features there is only the hand-crafted one."""
    deep = [column for column, name in enumerate(features) if family(name) == DEEP]
    handcrafted = [column for column, name in enumerate(features) if family(name) != DEEP]
    if not (deep and handcrafted):
        return {DEEP: deep} if deep else {HANDCRAFTED: handcrafted}
    return {HANDCRAFTED: handcrafted, DEEP: deep, HYBRID: handcrafted + deep}
