# The paper's claim on MIMIC-CXR, findings to impression, with BART-large.
# docs/reproducing-the-paper.md says how to prepare the data. This study has not been run.
# The paper names no primary comparison, so this one is our choice. Change it before the first test score.
recipe: mimic_summarization/bart-large
seeds: [0, 1, 2]
audit:
  metric: [rouge1, rouge2, rougeL, chexpert_precision, chexpert_recall, chexpert_f1, bertscore]
  adjust: [findings, length]
primary: {baseline: ce, treated: selective, attribute: sex, metric: rougeL}
arms:
  ce: {overrides: {objective.method: ce}}
  selective: {}
  # Each half of the method alone. Selection alone is hard-example mining by cross-entropy.
  selection: {overrides: {objective.rank_weight: 0}}
  ranking: {overrides: {objective.gamma: 1}}
  # These see the primary attribute in training.
  reweight: {overrides: {objective.method: reweight, objective.by: sex}}
  oversample: {overrides: {objective.method: oversample, objective.by: sex}}
  group_dro: {overrides: {objective.method: group_dro, objective.by: sex}}
  # Selection as in the authors' code.
  micro_batch: {overrides: {objective.scope: micro_batch}, first_seeds: 1}
  gamma: {sweep: {objective.gamma: [0.25, 0.5, 0.6, 0.75, 1]}, first_seeds: 1}
