"""The whole search: start from the table, evolve on the surrogate, and refine on the simulator."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mrdesign.core.progress import Progress, no_progress
from mrdesign.formats.search import GeneticSettings, OptimiserSettings, RefinementSettings
from mrdesign.sequences.search.columns import variables
from mrdesign.sequences.search.fitness import SurrogateFitness
from mrdesign.sequences.search.genetic import Population, evolve
from mrdesign.sequences.search.refinement import Candidate, Refinement
from mrdesign.sequences.search.space import KINDS, Array, Space, to_genes, variables_of
from mrdesign.sequences.search.surrogate import Surrogate
from mrdesign.sequences.search.task import Task, ranking

_ROWS_PER_INDIVIDUAL = 6
_USUAL_PIXELS = 200 * 200
_HALF_LIFE = 0.2  # the share of the rounds in which half the kinds are dropped
_FIRST_REACH = 1.0  # a kind is dropped sooner if it lags by this, which is about the logarithm of a ratio
_MARGIN = 0.01  # by which predictions must meet a clause at first, so that simulations do too
# At first a near miss is as good as a hit, which lets a population cross from one hollow to another.
_FIRST_STRICTNESS, _LAST_STRICTNESS = 2.0, 100.0


@dataclass(frozen=True)
class Answer:
    candidates: list[Candidate]  # the best of each family, best first
    evaluations: int  # of the surrogate
    simulations: int

    @property
    def best(self) -> Candidate | None:
        """The best sequence, if it meets every strict clause."""
        return self.candidates[0] if self.candidates and self.candidates[0].obeys else None


def solve(
    task: Task, surrogate: Surrogate, settings: OptimiserSettings, seed: int, progress: Progress = no_progress
) -> Answer:
    """Search every kind of sequence that `task` allows. The same seed gives the same answer."""
    if not task.spaces:
        return Answer([], 0, 0)
    rng = np.random.default_rng(seed)
    fitness = SurrogateFitness(task, surrogate, settings.genetic)
    generations = search_surrogate(fitness, settings.genetic, rng)
    first = next(generations)
    last = deque(chain([first], generations), maxlen=1).pop()
    size = settings.refinement.population
    refinements = []
    for space, early, late in zip(task.spaces.values(), first.genes, last.genes, strict=True):
        # The last generation has all but converged, so the first lends it some spread.
        genes = np.resize(np.vstack([late[:: max(4 * len(late) // size, 1)], early]), (size, late.shape[1]))
        refinements.append(Refinement(task, surrogate, space, genes, settings.refinement, rng))
        if task.protocol and space.holds(np.array(variables_of(task.protocol.sequence))):
            refinements[-1].start_from(task.protocol)

    _race(refinements, settings.refinement, progress)

    everyone = [candidate for each in refinements for candidate in each.candidates.values()]
    by_family: dict[str, Candidate] = {}
    for candidate in sorted(everyone, key=lambda candidate: candidate.rank):
        by_family.setdefault(candidate.timing.sequence.family, candidate)
    evaluations = fitness.evaluations + sum(each.evaluations for each in refinements)
    return Answer(list(by_family.values()), evaluations, len(everyone))


def _race(refinements: list[Refinement], settings: RefinementSettings, progress: Progress) -> None:
    """Refine every kind at first, and ever fewer as the rounds pass."""
    running = refinements
    for number in range(settings.rounds):
        done = (number + 1) / settings.rounds
        strictness = _FIRST_STRICTNESS * (_LAST_STRICTNESS / _FIRST_STRICTNESS) ** done**2
        for refinement in running:
            best = refinement.best
            margin = _MARGIN * (0.03**done if best and best.obeys else 1 - done / 2)
            # A kind that has yet to obey is pressed to, so that it cannot lead on promises to the end.
            pressure = 1 if best and best.obeys else 1.25 ** min(number, 20)
            refinement.run_round(_simulations(refinement, settings), pressure * strictness, margin)
        left = max(round(len(refinements) * 0.5 ** (done / _HALF_LIFE)), 1)
        # Kinds that were dropped come back if the leaders' hopes fade.
        running = sorted(refinements, key=lambda each: each.hope)[: max(left, 2 if done < 0.8 else 1)]
        within_reach = running[0].hope + _FIRST_REACH * 0.2**done
        running = [each for each in running if each.hope <= within_reach]
        progress(number + 1, settings.rounds)
    # A kind that was dropped may still be offered as an alternative, if it can be brought to obey.
    for refinement in refinements:
        if not (refinement.best and refinement.best.obeys):
            refinement.run_round(_simulations(refinement, settings), _LAST_STRICTNESS, 3 * _MARGIN)


def _simulations(refinement: Refinement, settings: RefinementSettings) -> int:
    """For one round. Large matrices get fewer, so that they take no longer."""
    best = refinement.best
    pixels = best.values["rows"] * best.values["columns"] if best else math.inf
    return max(round(settings.simulations * min(_USUAL_PIXELS / pixels, 1)), 1)


def search_surrogate(
    fitness: SurrogateFitness, settings: GeneticSettings, rng: np.random.Generator
) -> Iterator[Population]:
    """Each generation, with a population for each kind that the task allows."""
    spaces = fitness.task.spaces
    genes = np.array([_start(fitness, kind, settings.population, rng) for kind in spaces])
    return evolve(genes, Space.stack(list(spaces.values())), fitness, settings, rng)


def _start(fitness: SurrogateFitness, kind: str, size: int, rng: np.random.Generator) -> Array:
    """The best of some of the table's sequences of this kind, once they are moved into the task's space."""
    space, values = fitness.task.spaces[kind], variables(fitness.surrogate.table.columns)
    own = values[Space.within(KINDS[kind]).holds(values)]
    genes = to_genes(rng.choice(own if len(own) else values, _ROWS_PER_INDIVIDUAL * size)).clip(
        *space.gene_bounds()
    )
    return genes[ranking(fitness(space.values(genes)))[:size]]
