# Open-I, findings to impression, with a small model of LLaMA's architecture.
# First: genfair prepare openi --out data/openi
# The baseline is the same recipe with objective.method=ce.
model:
  name: HuggingFaceTB/SmolLM2-135M
  prompt: "Findings: {source}\nImpression:"
  lora: {rank: 8, alpha: 16, dropout: 0.0}
data: {path: data/openi/examples.jsonl, max_source_tokens: 192, max_target_tokens: 64}
warmup: {epochs: 1}
candidates: {count: 4, rouge_weight: 1.0, chexpert_weight: 1.0, labeler: rules}
objective: {method: selective, gamma: 0.5, margin: 0.1, rank_weight: 0.25}
training:
  {epochs: 1, batch_size: 8, micro_batch_size: auto, learning_rate: 2.0e-3, lr_warmup_steps: 5, checkpoint_every: 20}
generation: {beams: 2, batch_size: auto}
audit: {by: ["age:65"], labeler: rules}
