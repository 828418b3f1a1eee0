# The recommended method and its baseline on Open-I, with the settings that were chosen on VAERS.
# recipes/openi/small.yaml says how to prepare the data.
format: 1
recipe: openi/small
seeds: [0, 1, 2]
audit: {adjust: [findings, length]}
# Over the three seeds, greedy decoding validated at 0.622, and beams at 0.620.
primary: {baseline: ce-greedy, treated: recommended, attribute: age, metric: rougeL}
arms:
  ce-beams:
    overrides: &plain
      training.schedule: linear
      training.learning_rate: 1.0e-3
      training.label_smoothing: 0.1
      training.average: 0
      generation.consensus: 0
      generation.beams: 4
  recommended: {}
  ce-greedy:
    overrides: {<<: *plain, generation.beams: 1}
  ce-consensus:
    overrides: {<<: *plain, generation.beams: 1, generation.consensus: 48}
