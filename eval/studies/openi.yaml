# The recipe that openi-ideas.yaml chose, against cross-entropy, on Open-I by age.
format: 1
recipe: openi/t5-small-rarity
folds: {count: 3, validation_share: 0.25}
audit:
  by: ["age:65"]
  adjust: [findings, length]
  metric: [rouge1, rouge2, rougeL, chexpert_precision, chexpert_recall, chexpert_f1, bertscore]
  bertscore_model: distilbert-base-uncased
primary: {baseline: ce, treated: recommended, attribute: age, metric: chexpert_f1}
arms:
  ce: {overrides: {objective.method: ce, objective.rarity: 0}}
  recommended: {}
