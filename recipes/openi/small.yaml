# Open-I, findings to impression, with the settings of vaers/small but for the metric and the lengths. First:
# genfair prepare openi --out data/openi
# The baseline is the same recipe with
# training.schedule=linear training.learning_rate=1e-3 training.label_smoothing=0.1 training.average=0
# generation.consensus=0
model: {name: bart, scratch: {lower_case: true}}
data: {path: data/openi/examples.jsonl, max_source_tokens: 192, max_target_tokens: 64}
warmup: {epochs: 10, learning_rate: 3.0e-3, schedule: linear}
candidates: {quality: {rougeL: 1}, temperature: 1.2, top_k: 40, labeler: rules}
objective: {method: ce, length_power: 1}
training:
  epochs: 6
  batch_size: 64
  micro_batch_size: auto
  learning_rate: 3.0e-3
  schedule: constant  # the average takes the place of a falling rate
  lr_warmup_steps: 150
  weight_decay: 0.1
  checkpoint_every: 750
  keep: best_or_warm
  average: 0.3
generation: {consensus: 48, batch_size: auto}
audit: {by: ["age:65"], metric: [rougeL, chexpert_f1, chexpert_findings_f1], labeler: rules}
