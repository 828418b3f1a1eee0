# PubMed, paper to abstract. The baseline arm: plain cross-entropy, for as many steps.
# First: genfair prepare pubmed ... --out data/pubmed
# Each value is the authors' (from their code, or the paper's choice of model) or ours.
model:
  name: facebook/bart-large  # ours: the size that the authors used here is not known to us
data:
  path: data/pubmed/examples.jsonl  # ours
  max_source_tokens: 1024  # authors'
  max_target_tokens: 300  # authors'
warmup:
  epochs: 3  # ours
candidates:
  count: 8  # ours: the authors had about 7 to 10, made in a way that they did not release
  rouge_weight: 1.0  # ours
  chexpert_weight: 0.0  # ours: these are not chest reports
  labeler: rules  # ours, and unused
objective:
  method: ce  # ours: the authors' baseline for BART also selects
training:
  epochs: 3  # ours
  batch_size: 64  # authors': 8, accumulated 8 times
  micro_batch_size: auto  # ours
  scope_size: 8  # authors'
  learning_rate: 3.0e-5  # authors'
  schedule: linear  # authors': polynomial decay
  lr_warmup_steps: 500  # authors'
  weight_decay: 0.01  # authors'
  max_grad_norm: 0.1  # authors'
  label_smoothing: 0.1  # authors'
  precision: bf16  # ours
  keep: best  # ours: by validation quality, where the authors took the smallest gap on the test set
generation:
  beams: 4  # authors'
  max_tokens: 300  # ours: the authors' 100 would cut most abstracts
  repetition_penalty: 2.0  # authors'
  no_repeat_ngram: 3  # authors'
  batch_size: auto  # ours
audit:
  by: [sex, age, species]  # authors', in groups of ours
  metric: [rouge1, rouge2, rougeL]  # authors'
  labeler: rules  # ours, and unused
