# A positive control: the study must find a planted gap, and a method that closes it. See plant.py.
format: 1
recipe: openi/t5-small
overrides:
  data.path: data/planted.jsonl
  data.max_target_tokens: 80
  training.learning_rate: 3.0e-4
  training.checkpoint_every: 200
  generation.beams: 1
  generation.batch_size: 128
audit: {by: [site], metric: [rougeL]}
primary: {baseline: ce, treated: oversample, attribute: site, metric: rougeL}
arms:
  ce: {overrides: {objective.method: ce}}
  oversample: {overrides: {objective.method: oversample, objective.by: site}}
  reweight: {overrides: {objective.method: reweight, objective.by: site}}
  group_dro: {overrides: {objective.method: group_dro, objective.by: site}}
  selective: {}
