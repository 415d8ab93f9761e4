"""Other optimisers, run on the simulator alone.

Each gets all that our search has but its surrogate: the same genes, bounds, repair, fitted TR and scaled
clauses, and a start among usual sequences of every family.
"""

import contextlib
import time

import numpy as np

from mrdesign.sequences.sampling import random_sequence
from mrdesign.sequences.search.columns import simulate_columns
from mrdesign.sequences.search.space import Space, to_genes, variables_of
from mrdesign.sequences.search.task import COST, UNPLAYABLE, VIOLATION, merit

STRICTNESS = 10.0


class SpentError(Exception):
    pass


class Objective:
    """Simulates vectors from 0 to 1, keeps the best that obeys, and raises when the budget is spent."""

    def __init__(self, task, seconds, simulations):
        self.task, self.deadline, self.budget = task, time.process_time() + seconds, simulations
        spaces = Space.stack(list(task.spaces.values()))
        self.space = Space(spaces.low.min((0, 1)), spaces.high.max((0, 1)))
        self.low, self.high = self.space.gene_bounds()
        self.free = self.high > self.low
        self.size, self.seen, self.best, self.best_cost = int(self.free.sum()), {}, None, np.inf

    def starts(self, count, rng):
        sequences = [random_sequence(rng, self.task.simulator.scanner, max_matrix=256) for _ in range(count)]
        genes = to_genes(np.array([variables_of(sequence) for sequence in sequences]))
        return ((genes - self.low)[:, self.free] / (self.high - self.low)[self.free]).clip(0, 1)

    def score(self, vector):
        if time.process_time() > self.deadline or len(self.seen) >= self.budget:
            raise SpentError
        genes = self.low.copy()
        genes[self.free] += np.clip(vector, 0, 1) * (self.high - self.low)[self.free]
        timings, _ = self.task.repair(self.space.values(genes[None]))
        if not timings:
            return np.full(3, UNPLAYABLE)
        sequence = timings[0].sequence
        if sequence not in self.seen:
            score = self.seen[sequence] = self.task.score(simulate_columns(self.task.simulator, timings))[0]
            if score[VIOLATION] == 0 and score[COST] < self.best_cost:
                self.best, self.best_cost = sequence, score[COST]
        return self.seen[sequence]

    def __call__(self, vector):
        return float(merit(self.score(vector), STRICTNESS))


def pymoo_ga(objective, rng):
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.optimize import minimize

    class Problem(ElementwiseProblem):
        def _evaluate(self, x, out, *args, **kwargs):
            out["F"] = objective(x)

    algorithm = GA(pop_size=40, sampling=objective.starts(120, rng))
    minimize(Problem(n_var=objective.size, n_obj=1, xl=0, xu=1), algorithm, ("n_gen", 10**6), seed=1)


def cma_es(objective, rng):
    import cma

    while True:
        start = min(objective.starts(120, rng), key=objective)
        options = {"bounds": [0, 1], "verbose": -9, "seed": int(rng.integers(1, 2**30)), "tolfun": 1e-3}
        cma.CMAEvolutionStrategy(start, 0.15, options).optimize(objective)


def optuna_tpe(objective, rng):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, multivariate=True))
    for start in objective.starts(60, rng):
        study.enqueue_trial({str(index): value for index, value in enumerate(start.tolist())})
    study.optimize(
        lambda trial: objective([trial.suggest_float(str(i), 0, 1) for i in range(objective.size)])
    )


def direct(objective, rng):
    """SciPy's differential evolution, started afresh each time that it converges."""
    from scipy.optimize import differential_evolution

    while True:
        starts = np.array(sorted(objective.starts(600, rng), key=objective)[:60])
        bounds = [(0, 1)] * objective.size
        differential_evolution(
            objective,
            bounds,
            strategy="randtobest1bin",
            maxiter=10**6,
            init=starts,
            tol=0,
            atol=1e-3,
            recombination=0.9,
            polish=False,
            rng=rng,
        )


PEERS = {"pymoo GA": pymoo_ga, "CMA-ES": cma_es, "Optuna TPE": optuna_tpe}


def run(optimiser, task, seconds=np.inf, simulations=np.inf):
    """The best obeying sequence that `optimiser` finds, or None, and how many sequences it simulated."""
    objective = Objective(task, seconds, simulations)
    with contextlib.suppress(SpentError):
        optimiser(objective, np.random.default_rng(0))
    return objective.best, len(objective.seen)
