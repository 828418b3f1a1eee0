# PubMedQA, an abstract's body to its conclusion: a small stand-in for PubMed.
# First: genfair prepare pubmedqa ori_pqal.json --out data/pubmedqa
# The baseline is the same recipe with objective.method=ce.
model: {name: facebook/bart-base}
data: {path: data/pubmedqa/examples.jsonl, max_source_tokens: 512, max_target_tokens: 96}
warmup: {epochs: 1}
candidates: {count: 4, rouge_weight: 1.0, chexpert_weight: 0.0, labeler: rules}
objective: {method: selective, gamma: 0.6, margin: 0.1, rank_weight: 0.142857}
training:
  {epochs: 1, batch_size: 8, micro_batch_size: auto, scope_size: 4, learning_rate: 5.0e-5, checkpoint_every: 20}
generation: {beams: 2, no_repeat_ngram: 3, batch_size: auto}
audit: {by: [sex, age, species], metric: [rouge1, rouge2, rougeL], labeler: rules}
