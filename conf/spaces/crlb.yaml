settings:
  crlb.learning_rate: {low: 0.02, high: 0.4}
  estimator.learning_rate: {low: 0.005, high: 0.06}
