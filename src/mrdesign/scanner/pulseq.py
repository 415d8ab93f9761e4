"""Pulseq files for a given scanner. Schedules and sequences are both checked and written here."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pypulseq as pp

from mrdesign.core.errors import InfeasibleError
from mrdesign.formats.scanner import GAMMA_HZ_PER_T, HZ_PER_UT, Scanner
from mrdesign.scanner.rf_load import RfLoad, worst_window_mean


def pulseq_system(scanner: Scanner) -> pp.Opts:
    """The scanner as pypulseq describes one. Pass it to the sequence and to every event."""
    return pp.Opts(
        B0=scanner.field_t,
        gamma=GAMMA_HZ_PER_T,
        max_grad=scanner.max_gradient_mt_per_m,
        grad_unit="mT/m",
        max_slew=scanner.max_slew_t_per_m_per_s,
        slew_unit="T/m/s",
        grad_raster_time=scanner.gradient_raster_us / 1e6,
        block_duration_raster=scanner.block_raster_us / 1e6,
        rf_raster_time=scanner.rf_raster_us / 1e6,
        adc_raster_time=scanner.adc_raster_us / 1e6,
        rf_dead_time=scanner.rf_dead_time_us / 1e6,
        rf_ringdown_time=scanner.rf_ringdown_us / 1e6,
        adc_dead_time=scanner.adc_dead_time_us / 1e6,
        adc_samples_divisor=scanner.adc_samples_divisor,
    )


def measure_rf_load(seq: pp.Sequence) -> RfLoad:
    """The RF load of a Pulseq sequence, from its waveforms."""
    waveforms: dict[tuple[float, ...], tuple[float, float, float]] = {}
    pulses = []
    time_s = 0.0
    for block, events in seq.block_events.items():
        if events[1]:
            amplitude, magnitude_shape, _, time_shape, _, delay_s = seq.rf_library.data[events[1]][:6]
            # Pulses that differ only in phase or frequency are unpacked once.
            key = (amplitude, magnitude_shape, time_shape)
            if key not in waveforms:
                waveforms[key] = _duration_peak_and_energy(seq.get_block(block).rf)
            pulses.append((time_s + delay_s, *waveforms[key]))
        time_s += seq.block_durations[block]
    if not pulses:
        return RfLoad(0.0, 0.0, 0.0, 0.0)
    start_s, duration_s, peak_ut, energy_ut2_s = np.array(pulses).T
    return RfLoad(
        peak_b1_ut=float(peak_ut.max()),
        longest_pulse_s=float(duration_s.max()),
        b1rms_ut=worst_window_mean(start_s, duration_s, energy_ut2_s) ** 0.5,
        duty=worst_window_mean(start_s, duration_s, duration_s),
    )


def limit_faults(seq: pp.Sequence, scanner: Scanner) -> list[str]:
    """A sentence for each limit of the scanner that the sequence's RF pulses and trapezoids pass."""
    faults = measure_rf_load(seq).faults(scanner)
    library = seq.grad_library
    trapezoids = [library.data[key][:4] for key, kind in library.type.items() if kind == "t"]
    if trapezoids:
        amplitude, rise_s, _, fall_s = np.abs(trapezoids).T
        tesla_per_m = amplitude / GAMMA_HZ_PER_T
        for name, value, limit, unit in (
            ("gradient", 1e3 * tesla_per_m.max(), scanner.max_gradient_mt_per_m, "mT/m"),
            (
                "slew rate",
                (tesla_per_m / np.minimum(rise_s, fall_s)).max(),
                scanner.max_slew_t_per_m_per_s,
                "T/m/s",
            ),
        ):
            if value > limit * (1 + 1e-5):
                faults.append(f"the {name} is {value:.4g} {unit}, above the scanner's {limit:g} {unit}")
    return faults


def write_pulseq(seq: pp.Sequence, scanner: Scanner, path: Path) -> None:
    """Write `seq` in the scanner's version of the format, or raise `InfeasibleError` if it cannot play it."""
    faults = limit_faults(seq, scanner)
    faults += [
        f"block {fault.block} fails Pulseq's timing check ({fault.event} {fault.field}: {fault.error_type})"
        for fault in _distinct_blocks(seq).check_timing()[1][:3]
    ]
    if faults:
        raise InfeasibleError(f"The scanner cannot play {path.name}: {'; '.join(faults)}.")
    seq.write(str(path), check_timing=False, v141_compat=scanner.pulseq_version == "1.4")


def _distinct_blocks(seq: pp.Sequence) -> pp.Sequence:
    """A view of `seq` with one block of each timing, since pypulseq unpacks every block that it checks."""
    first: dict[tuple[Any, ...], int] = {}
    for block, events in seq.block_events.items():
        _, rf, gx, gy, gz, adc, _ = events.tolist()
        # Shapes, centre and delay; samples, dwell and delay.
        timing = rf and tuple(seq.rf_library.data[rf][1:6]), adc and tuple(seq.adc_library.data[adc][:3])
        first.setdefault((seq.block_durations[block], gx, gy, gz, timing), block)
    view = copy(seq)
    view.block_events = {block: seq.block_events[block] for block in first.values()}
    view.use_block_cache = False
    return view


def _duration_peak_and_energy(rf: Any) -> tuple[float, float, float]:
    """In s, µT and µT²·s."""
    b1_ut = np.abs(rf.signal) / HZ_PER_UT
    # Samples stand at the middles of raster steps, unless the pulse has its own times, which start at 0.
    energy = np.trapezoid(b1_ut**2, rf.t) if rf.t[0] == 0 else np.mean(b1_ut**2) * rf.shape_dur
    return float(rf.shape_dur), float(b1_ut.max()), float(energy)
