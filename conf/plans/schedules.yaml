# What `mrdesign study schedules` runs. No recipe was tuned on these seeds.
first_seed: 100
arms:
  paper:
    description: The grid of the GLOAS paper's table 1 and figure 4.
    methods: [gloas, loas]
    acquisitions: [10, 20, 30]
    noise: [0, 0.01, 0.02]
  baselines:
    description: Cramér-Rao design, and schedules that are not designed at all.
    methods: [crlb, random, linear]
    acquisitions: [10, 20, 30]
    seeds: 3
  single_start:
    description: Gradients alone, from one start and without exchanges, as in the paper.
    methods: [gloas, loas]
    set: {recipe.search.starts: 1, recipe.search.exchanges: 0}
  half_time:
    description: The exact model on the paper's grid, in half the time of LOAS-10 and at its RF load.
    problem: mt-exact
    methods: [gloas]
    max_scan_seconds: [27.4]
    set: {problem.budget.max_rf_load_ut2: 0.71}
    seeds: 5
  scan_time:
    description: Error against scan time on the exact model with wide controls, at the RF load of LOAS-10.
    problem: mt-wide
    methods: [gloas]
    max_scan_seconds: [13.7, 27.4, 54.8]
    set: {problem.budget.max_rf_load_ut2: 0.71}
    seeds: 5
