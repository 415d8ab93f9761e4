"""Proton densities and relaxation times of the head's tissues, by field strength.

Sources:
- 3 T and 7 T, and the proton densities: the BrainWeb table of MRzeroCore 1.2. It takes its 3 T values of T1
  and T2, muscle's included, from the review by Bojorquez et al., Magn Reson Imaging 35:69 (2017).
- 1.5 T: BrainWeb's own table, as brainweb-dl ships it, with T2' from its T2 and T2*. Its CSF is replaced by
  the 3 T values: a FLAIR tuned on a T1 of 2.57 s would leave real CSF bright.
- Where these have no figure, the nearest field's stands in: muscle's T2', and muscle at 7 T.
"""

from typing import NamedTuple

from mrdesign.core.errors import InputError


class Tissue(NamedTuple):
    """Proton density is relative to water's."""

    pd: float
    t1_s: float
    t2_s: float
    t2prime_s: float


_TABLES = {
    1.5: {
        "csf": Tissue(1.0, 4.16, 1.65, 0.059),
        "grey_matter": Tissue(0.8, 0.833, 0.083, 0.41),
        "white_matter": Tissue(0.7, 0.5, 0.070, 0.47),
        "fat": Tissue(1.0, 0.35, 0.070, 0.34),
        "muscle": Tissue(1.0, 0.9, 0.047, 0.083),
    },
    3.0: {
        "csf": Tissue(1.0, 4.16, 1.65, 0.059),
        "grey_matter": Tissue(0.8, 1.56, 0.083, 0.32),
        "white_matter": Tissue(0.7, 0.83, 0.075, 0.18),
        "fat": Tissue(1.0, 0.37, 0.125, 0.012),
        "muscle": Tissue(1.0, 1.1, 0.040, 0.083),
    },
    7.0: {
        "csf": Tissue(1.0, 4.0, 0.8, 0.204),
        "grey_matter": Tissue(0.8, 1.67, 0.043, 0.82),
        "white_matter": Tissue(0.7, 1.22, 0.037, 0.65),
        "fat": Tissue(1.0, 0.374, 0.125, 0.0117),
        "muscle": Tissue(1.0, 1.1, 0.040, 0.083),
    },
}

# The lesion is a model, not a measurement: white matter in fast exchange with this share of free water.
LESION_WATER_SHARE = 0.4


def tissues_at(field_t: float) -> dict[str, Tissue]:
    """The five tissues and the lesion. A nominal field covers real ones within 10%, such as 2.89 T."""
    nominal_t = min(_TABLES, key=lambda known: abs(known - field_t))
    if abs(field_t / nominal_t - 1) > 0.1:
        known = ", ".join(f"{field:g}" for field in _TABLES)
        raise InputError(f"Images can be simulated at {known} T, but the scanner's field_t is {field_t:g}.")
    table = _TABLES[nominal_t]
    white, water, share = table["white_matter"], table["csf"], LESION_WATER_SHARE
    lesion = Tissue(
        (1 - share) * white.pd + share * water.pd,
        1 / ((1 - share) / white.t1_s + share / water.t1_s),
        1 / ((1 - share) / white.t2_s + share / water.t2_s),
        white.t2prime_s,
    )
    return table | {"lesion": lesion}
