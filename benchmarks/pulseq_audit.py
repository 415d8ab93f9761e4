"""Reads a Pulseq file back, and checks it against its sequence and scanner without our timing model."""

from itertools import cycle

import numpy as np
import pypulseq as pp

from mrdesign.formats.scanner import GAMMA_HZ_PER_T
from mrdesign.scanner.pulseq import pulseq_system


def audit(path, sequence, scanner, acquisition_s, b1rms_ut):
    """Assert that the file plays `sequence`, within the scanner's limits, and lasts `acquisition_s`."""
    seq = pp.Sequence(pulseq_system(scanner))
    seq.read(str(path))
    assert seq.check_timing()[0], "pypulseq's timing check"
    assert abs(seq.duration()[0] - acquisition_s) < 1e-6, "duration"
    pulses, readouts = _walk(seq, sequence, scanner)
    _check_rf_load(pulses, scanner, b1rms_ut)
    _check_times(pulses, readouts, sequence, scanner)
    _check_coverage(readouts, sequence)


def _walk(seq, sequence, scanner):
    """Every pulse and readout. Each slice's k is reset by its excitation, and mirrored by refocusing."""
    pulses, readouts, labels = [], [], {}
    now, k, excitation = 0.0, np.zeros(3), None
    slice_pulses = cycle(["excitation"] + ["refocusing"] * sequence.echo_train * (sequence.echo == "spin"))
    for number in seq.block_events:
        block = seq.get_block(number)
        gradients = (block.gx, block.gy, block.gz)
        for gradient in filter(None, gradients):
            tesla_per_m = abs(gradient.amplitude) / GAMMA_HZ_PER_T / (1 + 1e-5)
            assert tesla_per_m <= scanner.max_gradient_mt_per_m / 1e3, "gradient"
            assert tesla_per_m / gradient.rise_time <= scanner.max_slew_t_per_m_per_s, "slew rate"
        labels |= {label.label: label.value for label in (block.label or {}).values()}
        if rf := block.rf:
            centre = rf.delay + rf.shape_dur / 2
            b1_ut = np.abs(rf.signal) / GAMMA_HZ_PER_T * 1e6
            position = rf.freq_offset / block.gz.amplitude / sequence.thickness_mm * 1e3 if block.gz else 0
            # Format 1.4 does not say what a pulse is for, so its waveform and its place must.
            if not block.gz:
                use = "saturation"
            elif np.abs(rf.signal.imag).max() > 0.1 * np.abs(rf.signal).max():
                use = "inversion"
            else:
                use = next(slice_pulses)
            assert scanner.pulseq_version == "1.4" or rf.use == use, "use"
            pulse = {
                "use": use,
                "time": now + centre,
                "duration": rf.shape_dur,
                "peak": b1_ut.max(),
                "energy": np.mean(b1_ut**2) * rf.shape_dur,
                "slice": round(position + (sequence.slices - 1) / 2),
            }
            pulses.append(pulse)
            so_far = _areas(gradients, np.array([centre]))[0]
            if use == "excitation":
                k, excitation = -so_far, pulse
            elif use == "refocusing":
                assert pulse["slice"] == excitation["slice"], "refocused slice"
                k = -(k + so_far) - so_far
        if adc := block.adc:
            times = adc.delay + (np.arange(adc.num_samples) + 0.5) * adc.dwell
            assert abs(adc.num_samples * adc.dwell - sequence.readout_s) < 1e-9, "readout duration"
            assert labels["SLC"] == excitation["slice"], "slice label"
            steps = (k + _areas(gradients, times)) * sequence.fov_mm / 1e3
            readouts.append({"k": steps, "times": now + times - excitation["time"], **labels})
        k = k + [gradient.area if gradient else 0 for gradient in gradients]
        now += seq.block_durations[number]
    return pulses, readouts


def _areas(gradients, times):
    """The area of each trapezoid up to `times`, (times, 3)."""
    areas = np.zeros((len(times), 3))
    for axis, g in enumerate(gradients):
        if g:
            rising = np.clip(times - g.delay, 0, g.rise_time)
            past_top = np.clip(times - g.delay - g.rise_time, 0, g.flat_time + g.fall_time)
            falling = np.maximum(past_top - g.flat_time, 0)
            areas[:, axis] = g.amplitude * (
                rising**2 / (2 * g.rise_time) + past_top - falling**2 / (2 * g.fall_time)
            )
    return areas


def _check_rf_load(pulses, scanner, b1rms_ut):
    time, duration, peak, energy = (
        np.array([p[key] for p in pulses]) for key in ("time", "duration", "peak", "energy")
    )
    assert peak.max() <= scanner.max_b1_ut * (1 + 1e-5), "peak B1"
    assert duration.max() <= scanner.max_rf_duration_ms / 1e3 + 1e-9, "longest pulse"
    ends = np.searchsorted(time, time + 10 - 1e-6)

    def worst(amount):
        total = np.concatenate([[0], np.cumsum(amount)])
        return (total[ends] - total[:-1]).max() / 10

    assert worst(duration) <= scanner.max_rf_duty * (1 + 1e-4), "RF duty cycle"
    assert worst(energy) ** 0.5 <= scanner.max_b1rms_ut * (1 + 1e-4), "B1rms"
    # Whole pulses are counted here, so the two figures may differ by part of one.
    assert abs(worst(energy) - b1rms_ut**2) <= energy.max() / 10 + 1e-3 * b1rms_ut**2, "stated B1rms"


def _check_times(pulses, readouts, sequence, scanner):
    def times(use, index):
        return np.array([p["time"] for p in pulses if p["use"] == use and p["slice"] == index])

    for index in range(sequence.slices):
        excitations = times("excitation", index)
        assert np.abs(np.diff(excitations) - sequence.tr_s).max(initial=0) < 1e-6, "TR"
        if sequence.inversion_s is not None:
            assert np.abs(excitations - times("inversion", index) - sequence.inversion_s).max() < 1e-6, "TI"
    saturations = sum(p["use"] == "saturation" for p in pulses)
    assert saturations == sequence.fat_saturation * sum(p["use"] == "excitation" for p in pulses), (
        "fat pulses"
    )
    for readout in readouts:
        if readout["LIN"] == sequence.rows // 2 and not (readout.get("REF") and sequence.epi_factor > 1):
            te_s = readout["times"][np.abs(readout["k"][:, 0]).argmin()]
            assert abs(te_s - sequence.te_s) <= scanner.tick_s / 2 + 1e-7, "TE"


def _check_coverage(readouts, sequence):
    rows, kx = np.arange(sequence.rows), np.arange(sequence.columns) - sequence.columns // 2
    for readout in readouts:
        k = readout["k"][::-1] if readout["REV"] else readout["k"]
        assert np.abs(k[:, 0] - kx).max() < 0.02, "kx"
        assert np.abs(k[:, 1] - (readout["LIN"] - sequence.rows // 2)).max() < 0.02, "ky"
        assert np.abs(k[:, 2]).max() < 0.02, "kz"
    lines = sequence.reference_lines
    first = sequence.rows // 2 - lines // 2
    imaging = rows[(rows - sequence.rows // 2) % 2 == 0] if lines else rows
    slices, measurements = range(sequence.slices), range(sequence.measurements)

    def read(wanted):
        return sorted((r["SLC"], r["AVG"], r["LIN"]) for r in readouts if wanted(r))

    expected = [(s, m, row) for s in slices for m in measurements for row in imaging]
    assert read(lambda r: not r.get("REF") or r["IMA"]) == expected, "rows"
    measurements = range(1) if sequence.epi_factor > 1 else measurements
    expected = [(s, m, row) for s in slices for m in measurements for row in range(first, first + lines)]
    assert read(lambda r: r.get("REF")) == expected, "reference lines"
