# The evaluation of Plump et al., section V. Each cell runs with density adaption on and off,
# and with the correlation-aware operators on and off.
requests: [paper, t2-weighted, snapshot, flair]
populations: [20, 100, 500]
mutation_probabilities: [0.1, 0.8]  # of each child; the paper gives only the high one
generations: 500
most_individuals: 250000            # population times generations, past which a run stops early
offspring_share: 0.3
crossover_probability: 0.3
seeds: 10
thinning:
  family: inversion_recovery
  share: 0.01                       # of that family's rows stay in the table
  request: flair
  population: 100
