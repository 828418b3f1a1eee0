# MIMIC-CXR, findings to impression. The selective arm.
# First: genfair prepare mimic-cxr ... --task summarization --cohort paper --out data/mimic-summarization
# Each value is the authors' (from their code, or the paper's choice of model) or ours.
model:
  name: meta-llama/Llama-2-13b-hf  # authors'. It is gated, and they released no code for it
  prompt: "Summarise these chest X-ray findings.\nFindings: {source}\nImpression:"  # ours
  lora: {rank: 8, alpha: 16, dropout: 0.05}  # ours
  load_in_4bit: false  # ours: true fits a card of 24 GB
data:
  path: data/mimic-summarization/examples.jsonl  # ours
  max_source_tokens: 512  # ours
  max_target_tokens: 128  # ours
warmup:
  epochs: 1  # ours
candidates:
  count: 4  # ours
  rouge_weight: 1.0  # ours
  chexpert_weight: 1.0  # ours
  labeler: rules  # ours: the authors used the Stanford labeler
  uncertain: negative  # authors'
objective:
  method: selective  # authors'
  gamma: 0.6  # ours: the authors' for BART
  margin: 0.1  # ours: the authors' for BART
  rank_weight: 0.142857  # ours: the authors' for BART
  scope: batch  # ours
training:
  epochs: 1  # ours
  batch_size: 64  # ours
  micro_batch_size: auto  # ours
  scope_size: 4  # ours
  learning_rate: 2.0e-4  # ours
  schedule: cosine  # ours
  lr_warmup_steps: 50  # ours
  precision: bf16  # ours
  gradient_checkpointing: true  # ours
  checkpoint_every: 50  # ours
  keep: best  # ours
generation:
  beams: 4  # ours
  max_tokens: 100  # ours
  batch_size: auto  # ours
audit:
  by: [sex, race, "age:66", sex+race, "sex+age:66", "race+age:66"]  # authors', but with every race group
  labeler: rules  # ours: the authors used the Stanford labeler
  uncertain: negative  # authors'
