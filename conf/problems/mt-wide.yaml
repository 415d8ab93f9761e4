extends: mt-exact
description: >-
  A benchmark: mt-exact with wider controls, in the paper's steps.
  It assumes exact B0 and B1 and names no scanner; to scan, use mt-scanner.

controls:
  b1_ut: {low: 0, high: 4}
  offset_ppm: {low: 8, high: 100}
  tsat_s: {low: 0.1, high: 2}
  td_s: {low: 0.2, high: 6}
