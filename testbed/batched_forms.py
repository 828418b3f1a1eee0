"""The plain forms as one would write them for a GPU: padded batches, no loop over examples, and no wait.

They are the peers in the benchmarks of GPUs. The forms of plain_step.py are their oracle.
"""

import math

import torch
from torch.nn.functional import cross_entropy

from genfair.models.packing import to_device
from genfair.models.pretrained import PretrainedGenerator
from genfair.models.sampling import Sampler
from testbed.plain_r2gen import PlainR2Gen
from testbed.plain_step import IGNORED, pad, plain_logits


def brio_loss(model, batch, objective, label_smoothing=0.0):
    """The selective loss in BRIO's form. All examples have equally many candidates, in strict order."""
    targets = [text for example in batch for text in (example.reference, *example.candidates)]
    owners = [index for index, example in enumerate(batch) for _ in range(1 + len(example.candidates))]
    labels = pad(targets, IGNORED, model.device)
    logits = plain_logits(model, [example.source for example in batch], owners, labels, share_source=True)
    log_probs, real = logits.log_softmax(-1), labels != IGNORED
    totals = (log_probs.gather(2, labels.clamp(min=0)[..., None])[..., 0] * real).sum(1).view(len(batch), -1)
    lengths, step = real.sum(1).view_as(totals), totals.shape[1]
    uniform = (log_probs[::step].mean(-1) * real[::step]).sum(1)
    losses = -totals[:, 0].lerp(uniform, label_smoothing) / lengths[:, 0]
    scores = (totals / lengths**objective.length_penalty)[:, 1:]
    for distance in range(1, scores.shape[1]):
        hinges = scores[:, distance:] - scores[:, :-distance] + distance * objective.margin
        losses = losses + objective.rank_weight * hinges.relu().mean(1)
    return losses.topk(math.ceil(objective.gamma * len(batch))).values.mean()


def padded_cross_entropy(model, batch, label_smoothing=0.0):
    labels = pad([one.reference for one in batch], IGNORED, model.device)
    logits = plain_logits(model, [one.source for one in batch], list(range(len(batch))), labels, True)
    return cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=label_smoothing)


def plain_sample(model, sources, sampler):
    """transformers' `generate`. R2Gen runs each whole prefix again, as its original does."""
    if not model.reads_images:
        return PretrainedGenerator._draw(model, sources, sampler)
    plain = PlainR2Gen(model.network)
    encoded = plain.encode(sources).repeat_interleave(sampler.count, 0)
    rows = torch.arange(len(encoded), device=model.device)
    tokens = torch.zeros_like(rows)[:, None]
    for step in range(sampler.steps - 1):
        picked = sampler.pick(plain.logits(encoded, tokens)[:, -1], step, rows, rows)
        tokens = torch.cat([tokens, picked[:, None]], 1)
        if (tokens[:, 1:] == 0).any(1).all():
            break
    return tokens[:, 1:].tolist()


class ScriptedSampler(Sampler):
    """Does a sampler's work, and then draws the examples' own candidates. Random weights would never end one.

    With `record`, `logits[step]` holds the rows that were asked for at that step, and their logits.
    """

    def __init__(self, examples, steps, settings, record=False):
        super().__init__(range(len(examples)), settings.count, steps, settings.temperature, settings.top_k)
        texts = [text.tokens for example in examples for text in example.candidates]
        self._script = torch.tensor([text + text[-1:] * (steps - len(text)) for text in texts]).T
        self.logits = [] if record else None

    def pick(self, logits, step, rows, sequence_of):
        super().pick(logits, step, rows, sequence_of)
        if self.logits is not None:
            self.logits.append((rows, logits[sequence_of]))
        self._script = to_device(self._script, logits.device)
        return self._script[step, rows]
