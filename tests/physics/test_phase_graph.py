import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mrdesign.physics.phase_graph import Steps, phase_graph

T1_S, T2_S = 1.0, 0.5


def isochromats(flips_rad, phases_rad, dephasing, wait_s, count=256):
    """The mean transverse magnetisation after each pulse, from plain rotations of evenly dephased spins."""
    m = np.tile([0.0, 0.0, 1.0], (count, 1))
    signals = []
    for flip, phase, units in zip(flips_rad, phases_rad, dephasing, strict=True):
        m = Rotation.from_rotvec(np.outer(2 * np.pi * units * np.arange(count) / count, [0, 0, 1])).apply(m)
        m = m * np.exp(-wait_s / np.array([T2_S, T2_S, T1_S])) + [0, 0, 1 - np.exp(-wait_s / T1_S)]
        m = Rotation.from_rotvec(flip * np.array([np.cos(phase), np.sin(phase), 0])).apply(m)
        signals.append((m[:, 0] + 1j * m[:, 1]).mean() * np.exp(-1j * phase))
    return np.array(signals)


@pytest.mark.parametrize("seed", range(3))
def test_any_train_of_pulses_matches_rotated_spins(seed):
    rng, count = np.random.default_rng(seed), 110  # enough to go round the ring of states
    flips_rad, phases_rad = rng.uniform(0, 0.6 * (seed + 1), count), rng.uniform(0, 2 * np.pi, count)
    dephasing, pulses = rng.integers(0, 3, count), np.arange(count)
    steps = Steps(np.zeros(count, int), dephasing, pulses, phases_rad, pulses)
    spin = np.array([T1_S]), np.array([T2_S]), np.ones(1, np.complex64)
    states = phase_graph(
        steps, np.array([0.01]), flips_rad[:, None], np.zeros(count, bool), *spin, range(1), 120
    )
    assert states[:, 0, 0] == pytest.approx(isochromats(flips_rad, phases_rad, dephasing, 0.01), abs=1e-4)
