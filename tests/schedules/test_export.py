import torch

from mrdesign.learning.network import seeded
from mrdesign.schedules.estimator import Estimator
from mrdesign.schedules.export import export_estimator
from mrdesign.schedules.grid import Grid, as_controls
from mrdesign.schedules.methods.fixed import random_candidates
from mrdesign.schedules.scoring import Delivered
from mrdesign.schedules.uncertainty import Uncertainty
from mrdesign.workflows.configure import configure


def test_the_folded_graph_computes_what_the_trained_networks_do(scans_of):
    scans, recipe, generator = scans_of(known=["b1_scale=0.7:1.3"]), configure().recipe, seeded(0)
    grid = Grid(scans.problem)
    schedule = grid.schedule(random_candidates(grid, generator))
    tissues, observed = scans.sample(1000, as_controls(schedule), generator)
    estimator = Estimator(scans, recipe.estimator, generator)
    estimator.whiten(observed)
    trained = Uncertainty(estimator, recipe.uncertainty, tissues, observed, generator)
    trained.scale_misfit(observed)

    estimate, sigma, _, decoded = trained.outputs(observed)
    misfit = ((observed[:, :10] - decoded) / trained.residual_rms).square().mean(1).sqrt()
    delivered = Delivered(export_estimator(trained, schedule), scans)(observed)
    torch.testing.assert_close(delivered, (estimate, sigma, misfit), atol=1e-4, rtol=1e-4)
