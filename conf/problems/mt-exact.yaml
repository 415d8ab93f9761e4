extends: mt
description: >-
  A benchmark: mt on the exact coupled model, with an instant 90° readout that empties water alone, and Td from
  0.2 s. It assumes exact B0 and B1 and names no scanner; to scan, use mt-scanner.
model: two-pool
model_options: {line_shape: lorentzian, readout_flip_deg: 90, spoiler_s: 0}

controls:
  td_s: {low: 0.2}
