settings:
  loas.learning_rate: {low: 0.01, high: 0.3}
  search.learning_rate: {low: 0.005, high: 0.06}
