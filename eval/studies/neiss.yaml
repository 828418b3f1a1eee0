# The recommended method and its baseline on NEISS, with the settings that were chosen on VAERS.
# recipes/neiss/small.yaml says how to prepare the data.
format: 1
recipe: neiss/small
seeds: [0, 1, 2]
audit: {adjust: [hospital], metric: [rouge1, bleu2, bertscore], bertscore_model: distilbert-base-uncased}
# Over the three seeds, beams validated at 0.341, and greedy decoding at 0.333.
primary: {baseline: ce-beams, treated: recommended, attribute: race, metric: rouge1}
arms:
  ce-beams:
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
