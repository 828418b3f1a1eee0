# control.yaml with its labels shuffled, in training and in the audit. The study must find nothing.
format: 1
recipe: openi/t5-small
overrides:
  data.path: data/planted.jsonl
  data.limit: {train: 480, validation: 100, test: 400}
  warmup.epochs: 0
  training.batch_size: 8
  generation.beams: 1
  generation.batch_size: 128
audit: {by: [shuffled_site], metric: [rougeL]}
primary: {baseline: ce, treated: oversample, attribute: shuffled_site, metric: rougeL}
arms:
  ce: {overrides: {objective.method: ce}}
  oversample: {overrides: {objective.method: oversample, objective.by: shuffled_site}}
  reweight: {overrides: {objective.method: reweight, objective.by: shuffled_site}}
  group_dro: {overrides: {objective.method: group_dro, objective.by: shuffled_site}}
  selection: {overrides: {objective.rank_weight: 0}}
