# VAERS, a narrative to its coded terms, by a small model from scratch and the recommended method. First:
# genfair prepare vaers DOWNLOADS --max-words 50 --max-terms 6 --per-group 400/1600 --out data/vaers
# The tuned baseline is the same recipe with
# training.schedule=linear training.learning_rate=1e-3 training.label_smoothing=0.1 training.average=0
# generation.consensus=0 generation.beams=4
model: {name: bart, scratch: {lower_case: true}}
data: {path: data/vaers/examples.jsonl, max_source_tokens: 128, max_target_tokens: 48, limit: {train: 12000}}
warmup: {epochs: 10, learning_rate: 3.0e-3, schedule: linear}
candidates: {quality: {term_f1: 1}, temperature: 1.2, top_k: 40}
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
audit: {by: ["age:18,65", sex], metric: [term_f1, rougeL]}
