# X-rays to case notes, with an R2Gen that trains on a CPU. It shows the image pipeline: the data are too few
# for a claim about fairness. recipes/README.md says how to prepare them.
# The baseline is the same recipe with objective.method=ce.
model:
  name: r2gen
  r2gen: {backbone: microsoft/resnet-18, layers: 2, heads: 4, width: 128, feed_forward_width: 256}
data: {path: data/covid_cxr/examples.jsonl, max_target_tokens: 60}
warmup: {epochs: 10}
candidates: {count: 4, rouge_weight: 1.0, chexpert_weight: 1.0, labeler: rules}
objective: {method: selective, gamma: 0.5, margin: 0.0, rank_weight: 1.0}
training:
  {epochs: 3, batch_size: 16, micro_batch_size: auto, scope_size: 16, optimizer: amsgrad, learning_rate: 2.0e-3,
   backbone_learning_rate: 5.0e-5, weight_decay: 5.0e-5, checkpoint_every: 20}
generation: {beams: 3, no_repeat_ngram: 3, batch_size: auto}
audit: {by: [sex], min_group: 5, labeler: rules}
