# Variations that see no group label, for --validation-only --shard 0/3. docs/findings.md has the result.
format: 1
recipe: openi/t5-small
overrides:
  warmup.epochs: 2
  warmup.learning_rate: 1.0e-3
  training.checkpoint_every: 200
  generation.beams: 1
  generation.batch_size: 128
folds: {count: 3, validation_share: 0.25}
audit: {by: ["age:65"], adjust: [findings, length]}
primary: {baseline: ce, treated: selective, attribute: age, metric: chexpert_f1}
arms:
  ce: {overrides: {objective.method: ce}}
  selective: {}
  ce-slower: {overrides: {objective.method: ce, training.learning_rate: 3.0e-4}, first_folds: 1}
  rarity: {overrides: {objective.method: ce, objective.rarity: 0.5}, first_folds: 1}
  length: {overrides: {objective.method: ce, objective.length_power: 1}, first_folds: 1}
  rarity-length:
    overrides: {objective.method: ce, objective.rarity: 0.75, objective.length_power: 1}
    first_folds: 1
  rarity-beams:
    overrides: {objective.method: ce, objective.rarity: 0.5, generation.beams: 3, generation.length_penalty: 2}
    first_folds: 1
  ranking: {overrides: {objective.gamma: 1}, first_folds: 1}
  rarity-ranking: {overrides: {objective.gamma: 1, objective.rarity: 0.4}, first_folds: 1}
