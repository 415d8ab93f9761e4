# What `mrdesign tune --method gloas` varies. Keys are a recipe's; intervals are logarithmic unless `log: false`.
settings:
  gloas.temperature_start: {low: 1, high: 20}
  gloas.temperature_floor: {low: 0.2, high: 3}
  gloas.temperature_decay: {low: 0.0005, high: 0.05}
  gloas.learning_rate: {low: 0.1, high: 3}
  gloas.ordinal_learning_rate: {low: 0.02, high: 0.2}
  search.learning_rate: {low: 0.005, high: 0.06}
