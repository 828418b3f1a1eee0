# MIMIC-CXR, findings to impression. The baseline arm: plain cross-entropy, for as many steps.
# First: genfair prepare mimic-cxr ... --task summarization --cohort paper --out data/mimic-summarization
# Each value is the authors' (from their code, or the paper's choice of model) or ours.
model:
  name: facebook/bart-base  # authors'
data:
  path: data/mimic-summarization/examples.jsonl  # ours
  max_source_tokens: 1024  # authors'
  max_target_tokens: 300  # authors'
warmup:
  epochs: 3  # ours
candidates:
  count: 8  # ours: the authors had about 7 to 10, made in a way that they did not release
  rouge_weight: 1.0  # ours
  chexpert_weight: 1.0  # ours
  labeler: rules  # ours: the authors used the Stanford labeler
  uncertain: negative  # authors'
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
  max_tokens: 100  # authors'
  repetition_penalty: 2.0  # authors'
  no_repeat_ngram: 3  # authors'
  batch_size: auto  # ours
audit:
  by: [sex, race, "age:66", sex+race, "sex+age:66", "race+age:66"]  # authors', but with every race group
  labeler: rules  # ours: the authors used the Stanford labeler
  uncertain: negative  # authors'
