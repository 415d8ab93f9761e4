"""Whether the scans as a whole fit the estimator's schedule and, if they do not, the likely cause."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mrdesign.mapping.estimator import Estimator
from mrdesign.mapping.scans import Scans

# Misfit is about 1 in tissue that fits, and grows in step with the noise.
MISFIT_LIMIT = 3.0
# CSF, skull and scalp lie outside most problems and can be half of a head, so the scans are judged by the
# share of their voxels that fits best.
JUDGED_SHARE = 1 / 3
# Another order of the volumes is believed if it takes the misfit below this share of what it was.
CLEARLY_BETTER = 0.75

SAMPLE_VOXELS = 2000
_SCREENING_RUNS = 100_000  # voxels x swaps
_FINALISTS = 8


@dataclass(frozen=True)
class Fit:
    misfit: float  # which the best-fitting `JUDGED_SHARE` of the voxels stay below
    fault: str | None  # a sentence or two with the cause and the mend; None if the scans fit


@dataclass(frozen=True)
class _Sample:
    """Some voxels, on which other readings of the files are tried."""

    estimator: Estimator
    scans: Scans
    values: NDArray[np.float32]  # (voxels, volume)
    known: Mapping[str, NDArray[np.float32]]

    def misfits(self, order: NDArray[np.intp] | slice = slice(None)) -> NDArray[np.float32]:
        misfit = self.estimator(self.scans.normalise(self.values[:, order]), self.known).misfit
        return np.nan_to_num(misfit, nan=1e9, posinf=1e9)

    def misfit(self, order: NDArray[np.intp] | slice = slice(None)) -> float:
        return float(np.quantile(self.misfits(order), JUDGED_SHARE, method="lower"))

    def part(self, rows: slice) -> "_Sample":
        known = {name: values[rows] for name, values in self.known.items()}
        return replace(self, values=self.values[rows], known=known)


def check_fit(
    estimator: Estimator, scans: Scans, voxels: NDArray[np.intp], known: Mapping[str, NDArray[np.float32]]
) -> Fit:
    """Judge the scans at `voxels`, for each of which `known` has a value."""
    rows = np.random.default_rng(0).choice(len(voxels), min(SAMPLE_VOXELS, len(voxels)), replace=False)
    sample = _Sample(estimator, scans, scans.at(voxels[rows]), {name: at[rows] for name, at in known.items()})
    misfit = sample.misfit()
    if fault := _other_schedule(estimator, scans) or _not_normalised(sample):
        return Fit(misfit, fault)

    tried = {cause: other.misfit(order) for cause, (other, order) in _other_readings(sample).items()}
    cause = min(tried, key=tried.__getitem__)
    if tried[cause] < min(CLEARLY_BETTER * misfit, MISFIT_LIMIT):
        return Fit(
            misfit, f"{cause} Their misfit is {misfit:.1f} as they are, and {tried[cause]:.1f} that way."
        )
    if misfit <= MISFIT_LIMIT:
        return Fit(misfit, None)
    return Fit(
        misfit,
        f"Their misfit is {misfit:.1f}, where scans that fit have about 1 and at most {MISFIT_LIMIT:g}. "
        "The likely causes are: volumes in another order than schedule.csv; scans of another schedule; "
        "motion between the volumes (register them first); an S0 with another receiver gain; "
        f"noise far above the trained {estimator.problem.noise.signal:g} of S0; "
        "or voxels that are mostly not the tissue that was trained for (give a --mask).",
    )


def _other_schedule(estimator: Estimator, scans: Scans) -> str | None:
    """A phantom's sidecar holds its schedule, which tells apart even two with nearly equal signals."""
    stated = scans.image.sidecar.get("schedule")
    own = {name: list(values) for name, values in estimator.metadata.schedule.items()}
    if isinstance(stated, dict) and stated.keys() == own.keys() and stated != own:
        return "Their sidecar says that they follow another schedule. Use the estimator trained for that one."
    return None


def _not_normalised(sample: _Sample) -> str | None:
    level = float(np.median(sample.scans.normalise(sample.values).max(axis=1)))
    if sample.scans.s0_volume is not None or level < 2:
        return None
    return (
        f"They are not normalised: their values reach about {level:.4g}, where S ÷ S0 stays below 1, "
        "and they have no unsaturated scan. Add it as the first volume or with --s0 FILE. "
        "If it is already among them, a scan is missing."
    )


def _other_readings(sample: _Sample) -> dict[str, tuple[_Sample, NDArray[np.intp]]]:
    """The usual mistakes, each with the S0 position and the order of volumes that would undo it."""
    scans = sample.scans
    given = np.arange(sample.values.shape[1])
    in_file = scans.image.values.shape[3]
    start, stop = int(scans.s0 == "first"), in_file - int(scans.s0 == "last")
    backwards = np.r_[given[:start], given[start:stop][::-1], given[stop:]]
    mend = "Put them in the order of schedule.csv."
    readings = {f"The scans seem to be in reversed order. {mend}": (sample, backwards)}
    if scans.s0 != "none":
        moved = replace(sample, scans=replace(scans, s0="last" if scans.s0 == "first" else "first"))
        end = moved.scans.s0
        readings[f"S0 seems to be the {end} volume, not the {scans.s0}: pass --s0 {end}."] = (moved, given)
        readings[f"All the volumes seem to be in reversed order, with S0 {end}. {mend}"] = (
            sample,
            given[::-1],
        )

    swaps = {}
    for pair in _likeliest_swaps(sample, in_file):
        cause = f"Volumes {pair[0] + 1} and {pair[1] + 1} (counting from 1) seem to be swapped. {mend}"
        swaps[cause] = (sample, _swapped(len(given), pair))
    return readings | swaps


def _likeliest_swaps(sample: _Sample, volumes: int) -> list[tuple[int, int]]:
    """Screen every pair on a few voxels, since a hundred scans make five thousand pairs."""
    pairs = list(itertools.combinations(range(volumes), 2))
    few = sample.part(slice(max(12, _SCREENING_RUNS // max(len(pairs), 1))))
    count = sample.values.shape[1]
    return sorted(pairs, key=lambda pair: few.misfit(_swapped(count, pair)))[:_FINALISTS]


def _swapped(count: int, pair: tuple[int, int]) -> NDArray[np.intp]:
    order = np.arange(count)
    order[[*pair]] = pair[::-1]
    return order
