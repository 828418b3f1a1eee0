# Open-I, findings to impression. First: genfair prepare openi --out data/openi
# Ranking on every example, with rare findings drawn more often. docs/findings.md has its effect.
# The baseline is the same recipe with objective.method=ce objective.rarity=0.
model: {name: google-t5/t5-small, prompt: "summarize: {source}"}
data: {path: data/openi/examples.jsonl, max_source_tokens: 192, max_target_tokens: 64}
warmup: {epochs: 2, learning_rate: 1.0e-3}
candidates: {count: 4, rouge_weight: 1.0, chexpert_weight: 1.0, labeler: rules}
objective: {method: selective, gamma: 1.0, margin: 0.1, rank_weight: 0.25, rarity: 0.4}
training: {epochs: 1, batch_size: 16, micro_batch_size: auto, scope_size: 16, learning_rate: 1.0e-3}
generation: {beams: 1, batch_size: auto}
audit: {by: ["age:65"], labeler: rules}
