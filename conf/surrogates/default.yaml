# The surrogate of the image simulator. To change it, write `extends: default` and the keys that differ.
table:
  rows: 24000            # simulated sequences, in equal shares by family
  held_out_share: 0.1    # of the rows; they only score the surrogate
  seed: 0
network:
  members: 3             # perceptrons, whose outputs are averaged
  width: 128
  depth: 4
  steps: 4000
  batch_size: 256
  learning_rate: 0.005
  weight_decay: 0.2
  seed: 0
