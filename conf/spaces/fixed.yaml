settings:
  estimator.learning_rate: {low: 0.005, high: 0.06}
  estimator.network.width: {low: 32, high: 128, integer: true}
