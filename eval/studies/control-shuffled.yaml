# control.yaml with its labels shuffled, in training and in the audit. The study must find nothing.
format: 1
recipe: openi/t5-small
overrides:
  data.path: data/planted.jsonl
  data.max_target_tokens: 80
  training.learning_rate: 3.0e-4
  training.checkpoint_every: 200
  generation.beams: 1
  generation.batch_size: 128
audit: {by: [shuffled_site], metric: [rougeL]}
primary: {baseline: ce, treated: oversample, attribute: shuffled_site, metric: rougeL}
arms:
  ce: {overrides: {objective.method: ce}}
  oversample: {overrides: {objective.method: oversample, objective.by: shuffled_site}}
  reweight: {overrides: {objective.method: reweight, objective.by: shuffled_site}}
  group_dro: {overrides: {objective.method: group_dro, objective.by: shuffled_site}}
  selective: {}
