# Is openi.yaml's baseline only short of training? For --validation-only --shard 0/3. Only `ce` has been run.
format: 1
recipe: openi/t5-small-rarity
overrides: {training.epochs: 3}
folds: {count: 3, validation_share: 0.25}
audit: {by: ["age:65"], adjust: [findings, length]}
primary: {baseline: ce, treated: recommended, attribute: age, metric: chexpert_f1}
arms:
  ce: {overrides: {objective.method: ce, objective.rarity: 0}}
  recommended: {}
