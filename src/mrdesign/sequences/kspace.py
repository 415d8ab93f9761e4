"""k-space from the readouts' amplitudes, with every voxel's own B0 and B1.

Along y, the sum over voxels is done outright, for all readouts at once. Along x, off-resonance is exactly a
displacement, so each voxel is spread to where it appears on a finer grid, and one FFT for each tissue follows.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import fft

from mrdesign.sequences.echoes import Readouts, node_positions
from mrdesign.sequences.ordering import centred
from mrdesign.sequences.phantom import Array, Phantom, Voxels
from mrdesign.sequences.timing import Timing

Floats = NDArray[np.float32]

_OVERSAMPLING = 2
# Readouts are encoded in batches that fill the vector registers and whose grids stay in the cache.
_LANES, _BATCH = 16, 128


def encode(
    timing: Timing, phantom: Phantom, voxels: Voxels, readouts: Readouts, coils: Array
) -> NDArray[np.complex64]:
    """k-space, (coils, readouts, columns), with kx rising in every row. `coils` is (coils, voxels).

    The phase convention is exp(-2πi (k·r + offset · time)).
    """
    sequence, dwell_s = timing.sequence, timing.readout.dwell_s
    kx = centred(sequence.columns)
    grid_size = _OVERSAMPLING * sequence.columns
    nodes = node_positions(timing, phantom, voxels.b0_hz, voxels.b1)
    kspace = np.empty((len(coils), len(readouts.row), len(kx)), np.complex64)
    for direction in (1, -1):
        chosen = np.flatnonzero(readouts.reversed == (direction < 0))
        if not len(chosen):
            continue
        time_s = direction * dwell_s * kx
        shift = _OVERSAMPLING * voxels.column + voxels.b0_hz * (direction * dwell_s * grid_size)
        # Decay and fat's shift during the readout, and the inverse of the spreading kernel's transform.
        along_readout = np.exp(-time_s * (1 / phantom.t2_s + 2j * np.pi * phantom.shift_hz)[:, None])
        along_readout = (along_readout / np.sinc(kx / grid_size) ** 3).astype(np.complex64)
        for batch in np.array_split(chosen, -(-len(chosen) // _BATCH)):
            # Padding repeats the first readouts.
            part = readouts.take(np.resize(batch, -(-len(batch) // _LANES) * _LANES))
            fat_phase = np.exp(-2j * np.pi * phantom.shift_hz[:, None] * part.dephasing_s).astype(
                np.complex64
            )
            amplitude = part.amplitude * fat_phase[:, None, None, :]
            grid = _spread(
                np.ascontiguousarray(np.stack([amplitude.real, amplitude.imag], axis=3)),
                (part.row / sequence.fov_mm).astype(np.float32),
                part.dephasing_s.astype(np.float32),
                voxels.y_mm,
                voxels.b0_hz,
                voxels.pd,
                *nodes,
                shift,
                coils,
                grid_size,
            )
            summed = _sum_tissues(
                fft.fft(grid, axis=2, overwrite_x=True),
                along_readout,
                _exp(-time_s / phantom.t2prime_s[:, None]),
                _exp(-part.dephasing_s / phantom.t2prime_s[:, None]),
            )
            kspace[:, batch] = summed[:, :, : len(batch)].transpose(0, 2, 1)
    return kspace


def _exp(exponent: Array) -> Floats:
    return np.exp(exponent.clip(-30, 30)).astype(np.float32)


@njit(cache=True, fastmath=True, inline="always")
def _turn(cycles: np.float32) -> tuple[np.float32, np.float32]:
    """cos and sin of -2π `cycles`, to 1e-5. Unlike the C library's, this compiles to vector instructions."""
    f = np.float32
    half = f(np.pi) * (np.rint(cycles) - cycles)
    square = half * half
    sin = half * (
        f(1) + square * (f(-1 / 6) + square * (f(1 / 120) + square * (f(-1 / 5040) + square * f(1 / 362880))))
    )
    cos = f(1) + square * (f(-1 / 2) + square * (f(1 / 24) + square * (f(-1 / 720) + square * f(1 / 41400))))
    return f(1) - f(2) * sin * sin, f(2) * sin * cos


@njit(cache=True, fastmath=True)
def _spread(
    amplitude: Floats,
    ky_per_mm: Floats,
    dephasing_s: Floats,
    y_mm: Array,
    b0_hz: Array,
    pd: Floats,
    along_b1: Array,
    along_b0: Array,
    grid_x: Array,
    coils: Array,
    grid_size: int,
) -> NDArray[np.complex64]:
    """Sum the voxels into (coils, tissues, grid, readouts), with a quadratic B-spline along x.

    `amplitude` is (tissues, B1 nodes, B0 nodes, real and imaginary, readouts).
    """
    f = np.float32
    tissues, count = len(amplitude), len(ky_per_mm)
    grid = np.zeros((len(coils), tissues, grid_size, count), np.complex64)
    flat = grid.view(np.float32)
    cos, sin, signal = np.empty(count, f), np.empty(count, f), np.empty(2 * count, f)
    for voxel in range(len(y_mm)):
        y, b0 = f(y_mm[voxel]), f(b0_hz[voxel])
        for n in range(count):
            cos[n], sin[n] = _turn(ky_per_mm[n] * y + dephasing_s[n] * b0)
        i, j = int(along_b1[voxel]), int(along_b0[voxel])
        past_i, past_j = f(along_b1[voxel] - i), f(along_b0[voxel] - j)
        nearest = int(np.rint(grid_x[voxel]))
        past = grid_x[voxel] - nearest
        middle = nearest % grid_size
        left, right = middle - 1 if middle else grid_size - 1, middle + 1 if middle + 1 < grid_size else 0
        for tissue in range(tissues):
            if pd[voxel, tissue] == 0:
                continue
            if amplitude.shape[2] == 1:
                for n in range(count):
                    re = amplitude[tissue, i, 0, 0, n] + past_i * (
                        amplitude[tissue, i + 1, 0, 0, n] - amplitude[tissue, i, 0, 0, n]
                    )
                    im = amplitude[tissue, i, 0, 1, n] + past_i * (
                        amplitude[tissue, i + 1, 0, 1, n] - amplitude[tissue, i, 0, 1, n]
                    )
                    signal[2 * n], signal[2 * n + 1] = re * cos[n] - im * sin[n], re * sin[n] + im * cos[n]
            else:
                a, b, c, d = (
                    (f(1) - past_i) * (f(1) - past_j),
                    past_i * (f(1) - past_j),
                    (f(1) - past_i) * past_j,
                    past_i * past_j,
                )
                for n in range(count):
                    re = (
                        a * amplitude[tissue, i, j, 0, n]
                        + b * amplitude[tissue, i + 1, j, 0, n]
                        + c * amplitude[tissue, i, j + 1, 0, n]
                        + d * amplitude[tissue, i + 1, j + 1, 0, n]
                    )
                    im = (
                        a * amplitude[tissue, i, j, 1, n]
                        + b * amplitude[tissue, i + 1, j, 1, n]
                        + c * amplitude[tissue, i, j + 1, 1, n]
                        + d * amplitude[tissue, i + 1, j + 1, 1, n]
                    )
                    signal[2 * n], signal[2 * n + 1] = re * cos[n] - im * sin[n], re * sin[n] + im * cos[n]
            for coil in range(len(coils)):
                weight = pd[voxel, tissue] * coils[coil, voxel]
                for target, share in (
                    (left, (0.5 - past) ** 2 / 2),
                    (middle, 0.75 - past**2),
                    (right, (0.5 + past) ** 2 / 2),
                ):
                    tap = f(weight * share)
                    for n in range(2 * count):
                        flat[coil, tissue, target, n] += tap * signal[n]
    return grid


@njit(cache=True, fastmath=True, error_model="numpy")
def _sum_tissues(
    spectra: NDArray[np.complex64],
    along_readout: NDArray[np.complex64],
    by_column: Floats,
    by_readout: Floats,
) -> NDArray[np.complex64]:
    """(coils, columns, readouts). T2' decay, exp(-|time| / T2'), is the smaller of a product and its inverse."""
    coils, tissues, grid_size, count = spectra.shape
    columns = along_readout.shape[1]
    kspace = np.zeros((coils, columns, count), np.complex64)
    source, target = spectra.view(np.float32), kspace.view(np.float32)
    for coil in range(coils):
        for column in range(columns):
            kx = (column - columns // 2) % grid_size
            for tissue in range(tissues):
                factor, product = along_readout[tissue, column], by_column[tissue, column]
                for n in range(count):
                    decay = min(
                        product * by_readout[tissue, n], np.float32(1) / (product * by_readout[tissue, n])
                    )
                    re, im = (
                        decay * source[coil, tissue, kx, 2 * n],
                        decay * source[coil, tissue, kx, 2 * n + 1],
                    )
                    target[coil, column, 2 * n] += factor.real * re - factor.imag * im
                    target[coil, column, 2 * n + 1] += factor.real * im + factor.imag * re
    return kspace
