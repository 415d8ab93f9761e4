# The settings of `dvc repro`, which works on problem mt. Changing one reruns only the stages that use it.
methods: [gloas, loas]
recipe: fast          # `paper` trains on the million stored tissues, for hours
acquisitions: 10
noise: 0.01
seed: 0
training_tissues: 1000000
brainweb_subject: 4
phantom_noise: 0.01
phantom_seed: 0
