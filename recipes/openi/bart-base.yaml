# Open-I, findings to impression. First: genfair prepare openi --out data/openi
# The baseline is the same recipe with objective.method=ce.
model: {name: facebook/bart-base}
data: {path: data/openi/examples.jsonl, max_source_tokens: 192, max_target_tokens: 64}
warmup: {epochs: 1}
candidates: {count: 4, rouge_weight: 1.0, chexpert_weight: 1.0, labeler: rules}
objective: {method: selective, gamma: 0.5, margin: 0.1, rank_weight: 0.25}
training:
  {epochs: 1, batch_size: 16, micro_batch_size: auto, scope_size: 16, learning_rate: 5.0e-5, checkpoint_every: 20}
generation: {beams: 2, batch_size: auto}
audit: {by: ["age:65"], labeler: rules}
