# MIMIC-CXR, image to findings. The selective arm.
# First: genfair prepare mimic-cxr ... --task generation --cohort paper --out data/mimic-generation
# Each value is the authors' (from their code, or the paper's choice of model) or ours.
model:
  name: r2gen  # authors'
  r2gen:
    backbone: microsoft/resnet-101  # ours: the authors' is torchvision's ResNet-101, whose .pth file also loads
    views: 1  # authors'
    cleaning: mimic_cxr  # authors'
    min_word_count: 10  # authors'
    freeze_batch_norm: true  # ours: the authors' is false
data:
  path: data/mimic-generation/examples.jsonl  # ours
  max_target_tokens: 100  # authors'
warmup:
  epochs: 15  # ours: half of the authors' 30
candidates:
  count: 2  # authors', though they did not release how they made them
  rouge_weight: 1.0  # ours
  chexpert_weight: 1.0  # ours
  labeler: rules  # ours: the authors used the Stanford labeler
  uncertain: negative  # authors'
objective:
  method: selective  # authors'
  gamma: 0.5  # authors'
  margin: 0.0  # authors'
  rank_weight: 1.0  # authors'
training:
  epochs: 15  # ours: the other half, for which the schedule starts again
  batch_size: 16  # authors'
  micro_batch_size: auto  # ours
  scope_size: 16  # authors'
  optimizer: amsgrad  # authors'
  learning_rate: 1.0e-4  # authors'
  backbone_learning_rate: 5.0e-5  # authors'
  schedule: step  # authors'
  lr_decay: 0.8  # authors'
  weight_decay: 5.0e-5  # authors'
  max_grad_norm: null  # authors'
  max_grad_value: 0.1  # authors'
  checkpoint_every: 2000  # ours
  keep: best  # ours: by validation quality, where the authors took the smallest gap on the test set
generation:
  beams: 3  # authors'
  length_penalty: 0.0  # authors'
  batch_size: auto  # ours
audit:
  by: [sex, race, "age:66", sex+race, "sex+age:66", "race+age:66"]  # authors', but with every race group
  labeler: rules  # ours: the authors used the Stanford labeler
  uncertain: negative  # authors'
