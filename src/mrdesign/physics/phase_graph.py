"""Extended phase graphs (Hennig 1988; Weigel 2015), for many kinds of spin at once.

A state's order counts the units of dephasing that it carries. Pulses are instantaneous.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

# Added to every longitudinal state, so that none decays into denormal numbers, which are slow.
_FLOOR = 1e-15


class Steps(NamedTuple):
    """One entry for each pulse. A step waits, dephases, plays its pulse, and records."""

    wait: NDArray[np.int64]  # index of a duration
    dephasing: NDArray[np.int64]  # units gained while waiting, or SPOIL
    pulse: NDArray[np.int64]  # index of a row of flip angles
    phase_rad: NDArray[np.float64]
    record: NDArray[np.int64]  # index of the result that the states are added to, or -1


SPOIL = -1  # one unit, and a gradient along another axis, which multiplies by each spin's `spoiling`


def phase_graph(
    steps: Steps,
    durations_s: NDArray[np.float64],
    flips_rad: NDArray[np.float64],
    crushed: NDArray[np.bool_],
    t1_s: NDArray[np.float64],
    t2_s: NDArray[np.float64],
    spoiling: NDArray[np.complex64],
    orders: range,
    max_order: int,
) -> NDArray[np.complex64]:
    """Transverse states just after the recorded pulses, (records, orders, spins), from equilibrium.

    `flips_rad` is (pulses, spins). A `crushed` pulse scales what it finds and starts no new pathway.
    Phases are relative to that of the recorded pulse, as for a receiver that follows it.
    Orders above `max_order` are dropped.
    """
    free = ~crushed[:, None]
    rotation = np.stack(
        [
            np.cos(flips_rad / 2) ** 2,
            free * np.sin(flips_rad / 2) ** 2,
            free * np.sin(flips_rad),
            np.cos(flips_rad),
        ],
        1,
    )
    decay = np.exp(-durations_s[:, None, None] / np.stack([t1_s, t2_s]))
    states = np.zeros((steps.record.max() + 1, len(orders), len(t1_s)), np.complex64)
    _play(
        *steps,
        _flushed(rotation),
        _flushed(decay),
        np.stack([spoiling.real, spoiling.imag]),
        orders.start,
        max_order,
        states,
    )
    return states


def _flushed(values: NDArray[np.float64]) -> NDArray[np.float32]:
    return np.where(np.abs(values) < 1e-9, 0, values).astype(np.float32)


@njit(cache=True, fastmath=True)
def _play(
    wait: NDArray[np.int64],
    dephasing: NDArray[np.int64],
    pulse: NDArray[np.int64],
    phase_rad: NDArray[np.float64],
    record: NDArray[np.int64],
    rotation: NDArray[np.float32],
    decay: NDArray[np.float32],
    spoiling: NDArray[np.float32],
    first_order: int,
    max_order: int,
    states: NDArray[np.complex64],
) -> None:
    spins = rotation.shape[2]
    # F(k) and F(-k) live in rings, so dephasing moves two origins and no data. Real and imaginary parts are
    # apart, and spins innermost, so that the loop over spins compiles to vector instructions.
    mask = 1
    while mask < max_order + 4:
        mask = 2 * mask + 1
    up_re, up_im = np.zeros((mask + 1, spins), np.float32), np.zeros((mask + 1, spins), np.float32)
    down_re, down_im = np.zeros((mask + 1, spins), np.float32), np.zeros((mask + 1, spins), np.float32)
    z_re, z_im = np.zeros((max_order + 1, spins), np.float32), np.zeros((max_order + 1, spins), np.float32)
    z_re[0] = 1
    up = down = top = 0
    one, half, floor = np.float32(1), np.float32(0.5), np.float32(_FLOOR)

    for step in range(len(wait)):
        for _ in range(abs(dephasing[step])):
            vacated = down
            up, down, top = (up - 1) & mask, (down + 1) & mask, min(top + 1, max_order)
            for spin in range(spins):
                up_re[up, spin], up_im[up, spin] = down_re[down, spin], down_im[down, spin]
                down_re[vacated, spin] = down_im[vacated, spin] = 0
        for order in range(top + 1 if dephasing[step] == SPOIL else 0):
            i, j = (up + order) & mask, (down + order) & mask
            for spin in range(spins):
                re, im = spoiling[0, spin], spoiling[1, spin]
                ar, ai, br, bi = up_re[i, spin], up_im[i, spin], down_re[j, spin], down_im[j, spin]
                up_re[i, spin], up_im[i, spin] = re * ar - im * ai, re * ai + im * ar
                down_re[j, spin], down_im[j, spin] = re * br - im * bi, re * bi + im * br
        cos, sin = np.float32(np.cos(phase_rad[step])), np.float32(np.sin(phase_rad[step]))
        cos2, sin2 = cos * cos - sin * sin, np.float32(2) * sin * cos
        w, p = wait[step], pulse[step]
        for order in range(top + 1):
            i, j, recovers = (up + order) & mask, (down + order) & mask, np.float32(order == 0)
            for spin in range(spins):
                e1, e2 = decay[w, 0, spin], decay[w, 1, spin]
                stay, swap, tip = rotation[p, 0, spin], rotation[p, 1, spin], rotation[p, 2, spin]
                ar, ai = up_re[i, spin] * e2, up_im[i, spin] * e2
                br, bi = down_re[j, spin] * e2, down_im[j, spin] * e2
                zr = z_re[order, spin] * e1 + recovers * (one - e1) + floor
                zi = z_im[order, spin] * e1 + floor
                up_re[i, spin] = stay * ar + swap * (cos2 * br + sin2 * bi) + tip * (sin * zr + cos * zi)
                up_im[i, spin] = stay * ai + swap * (sin2 * br - cos2 * bi) + tip * (sin * zi - cos * zr)
                down_re[j, spin] = stay * br + swap * (cos2 * ar + sin2 * ai) + tip * (sin * zr - cos * zi)
                down_im[j, spin] = stay * bi + swap * (sin2 * ar - cos2 * ai) - tip * (sin * zi + cos * zr)
                z_re[order, spin] = rotation[p, 3, spin] * zr + half * tip * (
                    cos * (ai + bi) - sin * (ar + br)
                )
                z_im[order, spin] = rotation[p, 3, spin] * zi + half * tip * (
                    cos * (br - ar) + sin * (bi - ai)
                )
        if record[step] >= 0:
            for order in range(max(first_order, -top), min(first_order + states.shape[1], top + 1)):
                result = states[record[step], order - first_order]
                if order >= 0:
                    real, imaginary = up_re[(up + order) & mask], up_im[(up + order) & mask]
                else:
                    real, imaginary = down_re[(down - order) & mask], down_im[(down - order) & mask]
                for spin in range(spins):
                    result[spin] += complex(
                        cos * real[spin] + sin * imaginary[spin], cos * imaginary[spin] - sin * real[spin]
                    )
