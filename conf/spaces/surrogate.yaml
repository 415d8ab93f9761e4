# Keys are those of conf/surrogates/.
settings:
  network.learning_rate: {low: 0.001, high: 0.02}
  network.weight_decay: {low: 0.0001, high: 0.1}
  network.width: {low: 64, high: 256, integer: true}
