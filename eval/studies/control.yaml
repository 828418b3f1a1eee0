# A positive control: the study must find a planted gap, and a method that closes it. See plant.py.
format: 1
recipe: openi/t5-small
overrides:
  data.path: data/planted.jsonl
  data.limit: {train: 480, validation: 100, test: 400}
  warmup.epochs: 0
  training.batch_size: 8
  generation.beams: 1
  generation.batch_size: 128
audit: {by: [site], metric: [rougeL]}
primary: {baseline: ce, treated: oversample, attribute: site, metric: rougeL}
arms:
  ce: {overrides: {objective.method: ce}}
  oversample: {overrides: {objective.method: oversample, objective.by: site}}
  reweight: {overrides: {objective.method: reweight, objective.by: site}}
  group_dro: {overrides: {objective.method: group_dro, objective.by: site}}
  selection: {overrides: {objective.rank_weight: 0}}
