"""Do the tuned step and the tuned decoding give what the plain ones give, in bfloat16 and in float32?

A step's differences are relative: to the plain loss, and to the norm of the whole plain gradient.
How far bfloat16 rounds depends on the model, so its tolerance is a multiple of the plain form's own distance
from float32, kept between a floor and a ceiling.
"""

import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from genfair.config.recipe import GenerationSettings, Precision, Recipe
from genfair.distributed.engine import Engine
from genfair.distributed.ranks import Ranks
from genfair.training.objectives import build_objective
from genfair.training.optimizers import build_optimizer
from genfair.training.runner import PassRunner
from genfair.training.step import Example, Step
from testbed.batched_forms import ScriptedSampler
from testbed.plain_r2gen import PlainR2Gen
from testbed.plain_step import IGNORED, pad, plain_logits, plain_loss

FP32_TOLERANCE = {"loss": 1e-4, "gradient": 5e-3}
BF16_MULTIPLE = 3
BF16_FLOOR = {"loss": 2e-3, "gradient": 0.02}
BF16_CEILING = {"loss": 1e-2, "gradient": 0.25}
LOGITS_TOLERANCE = 1e-3
# Random weights leave beams so close that rounding may reorder a few.
SAME_SEARCHES, _BEAM_STEPS = 0.75, 6

Found = dict[str, Tensor]


def check_step(model: Any, recipe: Recipe, pool: Sequence[Example], size: int) -> dict[str, Any]:
    """`model` must have no dropout. It is left in float32."""
    batch = _clear_of_ties(model, recipe, pool, size)
    plain, tuned = _both_forms(model, recipe, batch, "bf16")
    # Or a GPU's convolutions would round to 10 bits.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        exact, tuned_exact = _both_forms(model.float(), recipe, batch, "fp32")
    rounding = _distance(plain, exact)
    tolerance = {
        key: min(max(BF16_MULTIPLE * own, BF16_FLOOR[key]), BF16_CEILING[key])
        for key, own in rounding.items()
    }
    checks = {
        "bf16": {"difference": _distance(tuned, plain), "tolerance": tolerance},
        "fp32": {"difference": _distance(tuned_exact, exact), "tolerance": FP32_TOLERANCE},
    }
    passed = all(one["difference"][key] <= one["tolerance"][key] for one in checks.values() for key in plain)
    from_fp32 = {"plain": rounding, "tuned": _distance(tuned, exact)}
    return {"passed": passed, **checks, "bf16_from_plain_fp32": from_fp32}


@torch.no_grad()
def check_decoding(model: Any, recipe: Recipe, examples: Sequence[Example]) -> dict[str, Any]:
    """In float32: the logits behind each sampled token, and beam search. It leaves any adapter merged."""
    model, sources = model.float().eval(), [example.source for example in examples]
    targets = [text for example in examples for text in example.candidates]
    owners = [index for index, example in enumerate(examples) for _ in example.candidates]
    beams = recipe.generation.model_copy(update={"max_tokens": _BEAM_STEPS, "min_tokens": 0})
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        plain = plain_logits(model, sources, owners, pad(targets, IGNORED, model.device))
        plain_texts = _plain_search(model, sources, beams)
        model.merge_for_decoding()
        sampler = ScriptedSampler(examples, model.max_target_tokens, recipe.candidates, record=True)
        model.sample(sources, sampler)
        same = [
            ours == theirs for ours, theirs in zip(model.generate(sources, beams), plain_texts, strict=True)
        ]
    lengths, differences = torch.tensor([text.size for text in targets], device=model.device), []
    for step, (rows, logits) in enumerate(sampler.logits[: plain.shape[1]]):
        going = lengths[rows] > step
        expected = plain[rows[going], step]
        differences.append((logits[going] - expected).norm(dim=1) / expected.norm(dim=1))
    found = {"logits": torch.cat(differences).max().item(), "same_searches": sum(same) / len(same)}
    return {
        "passed": found["logits"] <= LOGITS_TOLERANCE and found["same_searches"] >= SAME_SEARCHES,
        **found,
    }


def _plain_search(model: Any, sources: list[Any], settings: GenerationSettings) -> list[str]:
    if model.reads_images:
        found = (PlainR2Gen(model.network).search(one, settings.beams, _BEAM_STEPS) for one in sources)
        return list(map(model._checkpoint.vocabulary.decode, found))
    return model._to_text(model._generate(sources, model._generation_config(settings)))


@torch.no_grad()
def _clear_of_ties(model: Any, recipe: Recipe, pool: Sequence[Example], size: int) -> list[Example]:
    """Examples whose hinges and selection rounding will not flip, since the gradient jumps where one does."""
    objective, ranks, measured = recipe.objective, Ranks("bf16"), []
    for part in (pool[first : first + 8] for first in range(0, len(pool), 8)):
        with ranks.autocast():
            found = model.eval()(
                [one.source for one in part], [[one.reference, *one.candidates] for one in part]
            )
        rows = (found.log_prob / found.length**objective.length_penalty).view(len(part), -1).tolist()
        for example, (reference, *scores) in zip(part, rows, strict=True):
            pairs = itertools.combinations(range(len(scores)), 2)
            hinges = {(a, b): scores[b] - scores[a] + (b - a) * objective.margin for a, b in pairs}
            ranking = sum(max(hinge, 0) / (len(scores) - b + a) for (a, b), hinge in hinges.items())
            loss = objective.rank_weight * ranking - reference
            measured.append((min(map(abs, hinges.values())), loss, example))
    clearest = sorted(measured, key=lambda one: -one[0])[: 2 * size]
    by_loss = [example for *_, example in sorted(clearest, key=lambda one: one[1])]
    kept = round(objective.gamma * size)
    return by_loss[: size - kept] + by_loss[-kept:]


def _both_forms(
    model: Any, recipe: Recipe, batch: list[Example], precision: Precision
) -> tuple[Found, Found]:
    ranks, training = Ranks(precision), recipe.training.model_copy(update={"precision": precision})
    engine = Engine(model, build_optimizer(model, training), training, ranks)
    step = Step(PassRunner(engine), build_objective(recipe.objective, training, {}), recipe.objective)
    tuned = _take_gradient(model, step(batch).loss)
    with ranks.autocast():
        loss = plain_loss(model.train(), batch, recipe.objective, training.label_smoothing)
    backward_plainly(model, loss)
    return _take_gradient(model, loss.item()), tuned


def backward_plainly(model: Any, loss: Tensor) -> None:
    # Gradient checkpointing runs the layers again, and must meet the same attention.
    with getattr(model, "own_attention", nullcontext)():
        loss.backward()


def _take_gradient(model: Any, loss: float) -> Found:
    gradient = torch.cat([one.grad.flatten() for one in model.parameters() if one.requires_grad])
    model.zero_grad()
    return {"loss": torch.tensor(loss), "gradient": gradient}


def _distance(found: Found, from_: Found) -> dict[str, float]:
    return {key: ((found[key] - own).norm() / own.norm()).item() for key, own in from_.items()}
