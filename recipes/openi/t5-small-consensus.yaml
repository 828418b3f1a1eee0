# Open-I, findings to impression, by the recommended method. First: genfair prepare openi --out data/openi
# The baseline is the same recipe with
# training.schedule=linear training.average=0 generation.consensus=0 generation.beams=2
model: {name: google-t5/t5-small, prompt: "summarize: {source}"}
data: {path: data/openi/examples.jsonl, max_source_tokens: 192, max_target_tokens: 64}
warmup: {epochs: 1, schedule: linear}
candidates: {quality: {rougeL: 1}, temperature: 0.6, labeler: rules}
objective: {method: ce}
training:
  epochs: 1
  batch_size: 16
  micro_batch_size: auto
  learning_rate: 1.0e-3
  schedule: constant  # the average takes the place of a falling rate
  checkpoint_every: 20
  keep: best_or_warm
  average: 0.3
generation: {consensus: 16, batch_size: auto}
audit: {by: ["age:65"], adjust: [findings, length], labeler: rules}
