"""RF load over the worst 10 s of a scan. It is B1rms, from the waveforms, and not SAR."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mrdesign.formats.scanner import Scanner

WINDOW_S = 10.0


@dataclass(frozen=True)
class RfLoad:
    """What a scan asks of the transmitter."""

    peak_b1_ut: float
    longest_pulse_s: float
    b1rms_ut: float
    duty: float

    def faults(self, scanner: Scanner) -> list[str]:
        """A sentence for each of the scanner's limits that this load passes."""
        checks = [
            ("peak B1", self.peak_b1_ut, scanner.max_b1_ut, " µT"),
            ("the longest RF pulse", self.longest_pulse_s * 1e3, scanner.max_rf_duration_ms, " ms"),
            ("B1rms over 10 s", self.b1rms_ut, scanner.max_b1rms_ut, " µT"),
            ("the RF duty cycle over 10 s", self.duty, scanner.max_rf_duty, ""),
        ]
        # The margin covers the six digits that a Pulseq file keeps.
        return [
            f"{name} is {value:.4g}{unit}, above the scanner's {limit:g}{unit}"
            for name, value, limit, unit in checks
            if value > limit * (1 + 1e-5)
        ]


def worst_window_mean(
    start_s: NDArray[np.float64], duration_s: NDArray[np.float64], amount: NDArray[np.float64]
) -> float:
    """The largest total of `amount` in any 10 s, per second. Nothing plays before or after the scan.

    The arrays have one entry for each pulse, in order of time. A pulse's amount is spread evenly over it.
    """
    end_s = start_s + duration_s
    total = np.cumsum(amount)
    times = np.column_stack([start_s, end_s]).ravel()
    totals = np.column_stack([total - amount, total]).ravel()
    # The worst window begins as a pulse begins, or ends as one ends.
    from_starts = np.interp(start_s + WINDOW_S, times, totals) - (total - amount)
    to_ends = total - np.interp(end_s - WINDOW_S, times, totals)
    return float(max(from_starts.max(), to_ends.max())) / WINDOW_S
