# Does the recommended method lift the worst served age group over a tuned baseline? The paper's method and the
# baselines that see groups stand beside it. tune_vaers.py chose each arm's settings, on validation rows.
# recipes/vaers/small.yaml says how to prepare the data.
format: 1
recipe: vaers/small
seeds: [0, 1, 2]
audit: {adjust: [length]}
primary: {baseline: ce, treated: recommended, attribute: age, metric: term_f1}
arms:
  ce:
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
  average-alone:
    overrides: {generation.consensus: 0, generation.beams: 4}
  # These may not fall back on the warm model, which would hide what their method does.
  selective:
    overrides:
      <<: *plain
      training.keep: best
      training.learning_rate: 3.0e-4
      objective: {method: selective, gamma: 0.8, length_power: 0}
      candidates: {temperature: 1, top_k: 20}
  by-group:
    overrides: {<<: *plain, training.keep: best, objective.by: "age:18,65", objective.length_power: 0}
    sweep: {objective.method: [reweight, oversample, group_dro]}
  # Nearly all the reports of 65 and over that are not held out, where the other arms have 3%.
  more-old:
    overrides: {<<: *plain, data.group_share: {by: "age:18,65", group: "65+", share: 0.12}}
