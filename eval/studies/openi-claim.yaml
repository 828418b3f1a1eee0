# The paper's claim, on Open-I by age.
format: 1
recipe: openi/t5-small
overrides:
  warmup.epochs: 2
  warmup.learning_rate: 1.0e-3
  training.checkpoint_every: 200
  generation.beams: 1
  generation.batch_size: 128
folds: {count: 3, validation_share: 0.25}
seeds: [0, 1]
audit:
  by: ["age:65"]
  adjust: [findings, length]
  metric: [rouge1, rouge2, rougeL, chexpert_precision, chexpert_recall, chexpert_f1, bertscore]
  bertscore_model: distilbert-base-uncased
primary: {baseline: ce, treated: selective, attribute: age, metric: chexpert_f1}
arms:
  ce: {overrides: {objective.method: ce}}
  selective: {}
  selection: {overrides: {objective.rank_weight: 0}, first_folds: 1, first_seeds: 1}
  # At 1 this is ranking alone.
  gamma: {sweep: {objective.gamma: [0.25, 0.5, 0.75, 1]}, first_folds: 1, first_seeds: 1}
  reweight: {overrides: {objective.method: reweight}, first_folds: 1, first_seeds: 1}
  oversample: {overrides: {objective.method: oversample}, first_folds: 1, first_seeds: 1}
  group_dro: {overrides: {objective.method: group_dro}, first_folds: 1, first_seeds: 1}
