"""The selective loss written the plain way, on transformers' own forward pass.

It shares no code with GenFair's step. It is the oracle of the tests, and the peer in the step's benchmark.
"""

import math
from contextlib import nullcontext
from decimal import Decimal

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from testbed.plain_r2gen import PlainR2Gen

IGNORED = -100


def pad(texts, value, device, side="right"):
    padded = pad_sequence([torch.tensor(text.tokens) for text in texts], True, value, side)
    return padded.to(device, non_blocking=True)


def plain_ranking_loss(scores, quality, margin):
    order = sorted(range(len(scores)), key=lambda j: -quality[j])
    total = 0.0
    for distance in range(1, len(order)):
        pairs = list(zip(order, order[distance:], strict=False))
        hinges = [
            (scores[worse] - scores[better] + distance * margin).relu()
            for better, worse in pairs
            if quality[better] != quality[worse]
        ]
        total = total + sum(hinges) / len(pairs)
    return total


def encoder_decoder_logits(model, sources, owners, labels, share_source):
    network, tokens = model.network, pad(sources, IGNORED, model.device)
    mask = (tokens != IGNORED).long()
    tokens = tokens.masked_fill(mask == 0, network.config.pad_token_id)
    if share_source:
        encoded = network.get_encoder()(input_ids=tokens, attention_mask=mask).last_hidden_state
        inputs = {"encoder_outputs": (encoded[owners],)}
    else:
        inputs = {"input_ids": tokens[owners]}
    shifted = network.prepare_decoder_input_ids_from_labels(labels)
    return network(**inputs, attention_mask=mask[owners], decoder_input_ids=shifted, use_cache=False).logits


def decoder_only_logits(model, sources, owners, labels, share_source):
    """Prompts are padded on the left and answers on the right, so the head runs on the answers alone."""
    prompts = pad(sources, IGNORED, model.device, "left")[owners]
    tokens = torch.cat([prompts, labels[:, :-1]], 1)
    mask = (tokens != IGNORED).long()
    inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    with getattr(model, "own_attention", nullcontext)():
        output = model.network(tokens.clamp(min=0), **inputs, logits_to_keep=labels.shape[1], use_cache=False)
    return output.logits


def r2gen_logits(model, sources, owners, labels, share_source):
    plain = PlainR2Gen(model.network)
    encoded = plain.encode(sources)[owners] if share_source else plain.encode([sources[i] for i in owners])
    return plain.logits(encoded, torch.nn.functional.pad(labels[:, :-1].clamp(min=0), (1, 0)))


def plain_logits(model, sources, owners, labels, share_source=False):
    """Each target takes a padded row. `share_source` encodes each source once, as BRIO does."""
    if model.reads_images:
        family = r2gen_logits
    else:
        family = encoder_decoder_logits if model.network.config.is_encoder_decoder else decoder_only_logits
    return family(model, sources, owners, labels, share_source)


def plain_example_losses(model, batch, objective, label_smoothing=0.0, share_source=False):
    owners = [index for index, example in enumerate(batch) for _ in range(1 + len(example.candidates))]
    targets = [text for example in batch for text in (example.reference, *example.candidates)]
    labels = pad(targets, IGNORED, model.device)
    logits = plain_logits(model, [example.source for example in batch], owners, labels, share_source)

    def summed(**options):
        losses = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none", **options)
        return losses.view_as(labels).sum(1)

    lengths, surprise = (labels != IGNORED).sum(1), summed()
    smoothed = summed(label_smoothing=label_smoothing) if label_smoothing else surprise
    scores = -surprise / lengths**objective.length_penalty
    losses = []
    for index, example in enumerate(batch):
        row = owners.index(index)
        own = scores[row + 1 : row + 1 + len(example.candidates)]
        ranking = plain_ranking_loss(own, example.quality, objective.margin)
        losses.append(smoothed[row] / lengths[row] + objective.rank_weight * ranking)
    return losses


def plain_loss(model, batch, objective, label_smoothing=0.0, share_source=False):
    losses = plain_example_losses(model, batch, objective, label_smoothing, share_source)
    keep = math.ceil(Decimal(str(objective.gamma)) * len(batch))
    return sum(sorted(losses, key=lambda loss: -loss.item())[:keep]) / keep


def plain_cross_entropy(model, batch):
    """The mean over examples of the loss that transformers gives each one alone."""

    def alone(example):
        tokens, labels = (pad([text], 0, model.device) for text in (example.source, example.reference))
        if not model.network.config.is_encoder_decoder:
            tokens, labels = (
                torch.cat([tokens, labels], 1),
                torch.cat([torch.full_like(tokens, IGNORED), labels], 1),
            )
        with getattr(model, "own_attention", nullcontext)():
            return model.network(input_ids=tokens, labels=labels).loss

    return sum(map(alone, batch)) / len(batch)
