"""Files that earlier releases wrote must open for ever. Add a folder for each release, and change none."""

from pathlib import Path

import numpy as np
import pytest
import torch

from mrdesign.formats.request_parser import load_request
from mrdesign.formats.schedule import read_schedule
from mrdesign.formats.sequence_parser import load_sequence
from mrdesign.formats.training import read_training_config
from mrdesign.mapping.estimator import Estimator
from mrdesign.physics.registry import build_model
from mrdesign.schedules.grid import as_controls
from mrdesign.schedules.scans import Scans

FIRST = Path(__file__).parent / "stored" / "0.1.0"


def test_a_training_result_of_0_1_0_still_maps_its_own_scans():
    config, estimator = read_training_config(FIRST), Estimator(FIRST)
    schedule = read_schedule(FIRST / "schedule.csv", config.problem)
    assert schedule == estimator.metadata.schedule
    assert (config.method, schedule["tsat_s"][3]) == ("gloas", 0.4)

    scans = Scans(config.problem, build_model(config.problem))
    signal = scans.signal(torch.full((1, 5), 0.5), as_controls(schedule))[0]
    estimate, sigma, misfit = estimator(signal.numpy())
    assert (np.abs(estimate - [52.5, 9.5, 50.5, 1.6]) < sigma).all()
    assert misfit < 1


def test_a_sequence_of_0_1_0_still_means_the_same():
    sequence = load_sequence(FIRST / "sequence.mrseq")
    assert (sequence.family, sequence.echo_train, sequence.rows) == ("inversion_recovery", 16, 256)
    assert (sequence.te_s, sequence.inversion_s, sequence.readout_s) == pytest.approx((0.096, 2.42, 0.00512))


def test_a_request_of_0_1_0_still_means_the_same():
    request = load_request(FIRST / "request.req")
    assert (request.goal.maximise, request.fixed) == (True, {"slices": 20})
    assert [clause.strict for clause in request.clauses] == [True] * 5 + [False]
    assert request.clauses[0].right == 120
