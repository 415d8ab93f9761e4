format: 1
method: gloas
seed: 0
device: auto
problem:
  name: mt
  description: Two-pool magnetisation transfer at 3 T, as the GLOAS paper publishes it. It assumes exact B0 and
    B1 and names no scanner; to scan, use mt-scanner.
  model: two-pool-paper
  model_options: {field_t: 3.0}
  parameters:
    kmw_hz: {role: estimate, low: 5.0, high: 100.0, value: null, step: 1.0, weight: 1.0}
    m0m_percent: {role: estimate, low: 2.0, high: 17.0, value: null, step: 0.1, weight: 1.0}
    t2m_us: {role: estimate, low: 1.0, high: 100.0, value: null, step: 1.0, weight: 1.0}
    t1w_s: {role: estimate, low: 0.2, high: 3.0, value: null, step: 0.03, weight: 1.0}
    t1w_over_t2w: {role: nuisance, low: 1.0, high: 30.0, value: null, step: null, weight: 1.0}
    t1m_s: {role: fixed, low: null, high: null, value: 1.0, step: null, weight: 1.0}
    b1_scale: {role: fixed, low: null, high: null, value: 1.0, step: null, weight: 1.0}
    b0_ppm: {role: fixed, low: null, high: null, value: 0.0, step: null, weight: 1.0}
  controls:
    b1_ut: {low: 0.9, high: 1.9, step: 0.05}
    offset_ppm: {low: 8.0, high: 50.0, step: 1.0}
    tsat_s: {low: 0.4, high: 2.0, step: 0.05}
    td_s: {low: 3.5, high: 4.5, step: 0.05}
  acquisitions: 10
  noise: {signal: 0.01, signal_max: null, control: null, kind: gaussian}
  normalisation: s0
  budget: {max_scan_seconds: null, max_rf_load_ut2: null}
  scanner: null
  phantom:
    white_matter: {kmw_hz: 23.0, m0m_percent: 13.9, t2m_us: 43.5, t1w_s: 1.084, t1w_over_t2w: 15.7}
    grey_matter: {kmw_hz: 40.0, m0m_percent: 5.0, t2m_us: 39.6, t1w_s: 1.82, t1w_over_t2w: 18.4}
    csf: {kmw_hz: 40.0, m0m_percent: 0.01, t2m_us: 40.0, t1w_s: 4.16, t1w_over_t2w: 2.5}
    fat: {kmw_hz: 40.0, m0m_percent: 0.01, t2m_us: 40.0, t1w_s: 0.37, t1w_over_t2w: 3.0}
    muscle: {kmw_hz: 60.0, m0m_percent: 7.0, t2m_us: 40.0, t1w_s: 1.4, t1w_over_t2w: 28.0}
recipe:
  name: fast
  search:
    steps: 1000
    batch_size: 128
    learning_rate: 0.02
    warm_up_steps: 30
    decay_share: 0.3
    beta2: 0.99
    loss: rmse
    network: {width: 32, depth: 2, activation: silu, output: linear}
    starts: 4
    adaptive: true
    exchanges: 16
  gloas: {learning_rate: 1.0, temperature_start: 3.0, temperature_floor: 1.0, temperature_decay: 0.004, ordinal_share: 0.7,
    ordinal_learning_rate: 0.05}
  loas: {learning_rate: 0.05, bounds: clip}
  crlb: {steps: 400, batch_size: 32, learning_rate: 0.1, warm_up_steps: 0, decay_share: 0.6, beta2: 0.99, loss: rmse,
    starts: 4, exchanges: 16}
  estimator:
    steps: 4000
    batch_size: 512
    learning_rate: 0.03
    warm_up_steps: 50
    decay_share: 1.0
    beta2: 0.99
    loss: rmse
    network: {width: 64, depth: 3, activation: silu, output: linear}
    whiten: true
  uncertainty:
    steps: 800
    batch_size: 512
    learning_rate: 0.02
    warm_up_steps: 20
    decay_share: 1.0
    beta2: 0.99
    loss: rmse
    network: {width: 32, depth: 2, activation: silu, output: linear}
  tissues: null
  threads: 1
schedule: null
scanner: null
model_source: null
