from dataclasses import replace

import numpy as np
import pytest

from mrdesign.core.presets import presets
from mrdesign.formats.scanner import load_scanner
from mrdesign.formats.sequence_parser import load_sequence
from mrdesign.sequences.search.columns import describe, simulate_columns
from mrdesign.sequences.search.features import LEARNED, features, from_outputs, to_outputs
from mrdesign.sequences.search.fitting import Room, fit_tr
from mrdesign.sequences.search.space import KINDS, VARIABLES, Space, repair, to_genes, variables_of
from mrdesign.sequences.search.table import Scene
from mrdesign.sequences.search.textbook import textbook_signals
from mrdesign.sequences.timing import plan_timing

SCANNER = load_scanner()
ANY_ROOM = Room(0, np.inf, np.inf)


def planned(name, **changes):
    return plan_timing(replace(load_sequence(name), **changes), SCANNER)


@pytest.mark.parametrize("name", presets("sequence"))
def test_a_protocol_survives_being_turned_into_genes(name):
    sequence = planned(name).sequence
    values = Space.within().values(to_genes(np.array(variables_of(sequence))))
    assert repair(values.tolist(), SCANNER).sequence == sequence


@pytest.mark.parametrize("kind", KINDS)
def test_any_genes_repair_to_a_playable_sequence_with_finite_features(kind):
    space, rng = Space.within(KINDS[kind]), np.random.default_rng(0)
    genes = rng.uniform(-0.1, 1.1, (60, len(VARIABLES))).clip(*space.gene_bounds())
    repaired = [repair(values, SCANNER) for values in space.values(genes).tolist()]
    timings = [fit_tr(timing, Room(0, np.inf, 100)) for timing in repaired if timing]
    assert len(timings) > 30
    for timing in timings:
        assert plan_timing(timing.sequence, SCANNER) == timing
        assert (timing.sequence.family == "inversion_recovery") == kind.startswith("inverted")
    assert np.isfinite(features(describe(timings), Scene(3.0, 30, 20))).all()


def test_tr_stretches_to_save_a_pass_unless_it_is_bounded():
    one_pass_s = 20 * planned("t1-spin-echo", slices=20).min_tr_s
    timing = planned("t1-spin-echo", slices=20, tr_s=0.9 * one_pass_s)
    fitted = fit_tr(timing, ANY_ROOM)
    assert (timing.passes, fitted.passes) == (2, 1)
    assert fitted.acquisition_s < 0.6 * timing.acquisition_s
    assert fit_tr(timing, ANY_ROOM._replace(longest_tr_s=timing.sequence.tr_s)) is timing


def test_tr_shrinks_to_the_time_allowed():
    fitted = fit_tr(planned("t2-turbo-spin-echo"), ANY_ROOM._replace(longest_scan_s=60))
    assert 59.99 < fitted.acquisition_s <= 60


def test_the_networks_outputs_hold_every_learned_metric(simulator):
    columns = simulate_columns(simulator, [planned("epi"), planned("flair", rows=64, columns=64)])
    metrics = from_outputs(to_outputs(columns), columns)
    for name in (*LEARNED, "gwc", "cgc", "cwc"):
        assert metrics[name] == pytest.approx(columns[name])


@pytest.mark.parametrize("name", ["t1-spin-echo", "t1-gradient-echo", "t2-turbo-spin-echo", "flair"])
def test_closed_forms_give_white_matters_simulated_signal_roughly(name, simulator):
    columns = simulate_columns(simulator, [planned(name, rows=128, columns=128)])
    signal = np.sinh(textbook_signals(columns, 3.0)[0][2]) * 0.01
    assert signal == pytest.approx(columns["snr_wm"] * columns["noise"], rel=0.12)
