"""The selective loss written the plain way, on transformers' own forward pass.

It shares no code with GenFair's step. It is the oracle of the tests, and the peer in the step's benchmark.
"""

import math
from decimal import Decimal

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

IGNORED = -100


def pad(texts, value, device):
    return pad_sequence([torch.tensor(text.tokens) for text in texts], True, value).to(device)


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


def plain_example_losses(network, batch, objective, label_smoothing=0.0, share_source=False):
    """Each target takes a padded row. `share_source` encodes each source once, as BRIO does."""
    device = network.device
    owners = [index for index, example in enumerate(batch) for _ in range(1 + len(example.candidates))]
    sources = pad([example.source for example in batch], IGNORED, device)
    mask = (sources != IGNORED).long()
    sources = sources.masked_fill(mask == 0, network.config.pad_token_id)
    labels = pad(
        [text for example in batch for text in (example.reference, *example.candidates)], IGNORED, device
    )
    if share_source:
        encoded = network.get_encoder()(input_ids=sources, attention_mask=mask).last_hidden_state
        inputs = {"encoder_outputs": (encoded[owners],)}
    else:
        inputs = {"input_ids": sources[owners]}
    logits = network(
        **inputs,
        attention_mask=mask[owners],
        decoder_input_ids=network.prepare_decoder_input_ids_from_labels(labels),
        use_cache=False,
    ).logits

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


def plain_loss(network, batch, objective, label_smoothing=0.0, share_source=False):
    losses = plain_example_losses(network, batch, objective, label_smoothing, share_source)
    keep = math.ceil(Decimal(str(objective.gamma)) * len(batch))
    return sum(sorted(losses, key=lambda loss: -loss.item())[:keep]) / keep


def plain_cross_entropy(network, batch):
    """The mean over examples of the loss that transformers gives each one alone."""
    return sum(
        network(
            input_ids=pad([example.source], 0, network.device),
            labels=pad([example.reference], 0, network.device),
        ).loss
        for example in batch
    ) / len(batch)
