"""The check that a model gives the log-probabilities that its own library gives, on a made-up probe."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from genfair.config.recipe import GenerationSettings
from genfair.devices import is_out_of_memory
from genfair.errors import InputError, first_line
from genfair.models.hub import Checkpoint
from genfair.models.lockstep import whole_weights
from genfair.models.packing import flat_tokens
from genfair.models.protocol import Encoded, LoadOptions
from genfair.progress import log

if TYPE_CHECKING:
    from genfair.models.pretrained import PretrainedGenerator

Model = TypeVar("Model", bound="PretrainedGenerator")

# Of unlike lengths, so that there is padding. The first source's two targets share an opening.
SOURCES = (
    "the lungs are clear . there is mild left atelectasis and no pneumothorax .",
    "heart size is stable .",
)
_TARGETS = (("mild left atelectasis and no edema .", "mild left pneumonia ."), ("no acute disease .",))
_DECODING_STEPS = 3
# As shares of the logits' standard deviation. eval/benchmarks/library_check.py measures what rounding takes.
FULL_PRECISION_TOLERANCE, REDUCED_PRECISION_TOLERANCE = 0.001, 0.1
# Some models rule a token out with a logit of minus infinity, or near it.
_RULED_OUT = -1e4


class Probe:
    """Two made-up examples as `model` reads them. Its logits have a row for each token of each target."""

    def __init__(self, model: "PretrainedGenerator") -> None:
        self._sources = model.probe_sources()
        self._targets = [[target.tokens for target in model.encode_targets(texts)] for texts in _TARGETS]
        self._options = model.load_options
        is_full = self._options.precision == "fp32" and torch.get_float32_matmul_precision() == "highest"
        is_full = is_full and not model.weight_bits
        self.tolerance = FULL_PRECISION_TOLERANCE if is_full else REDUCED_PRECISION_TOLERANCE
        self._epsilon = torch.finfo(torch.float32 if is_full else torch.bfloat16).eps

    def library_logits(self, model: "PretrainedGenerator") -> Tensor:
        """From transformers or peft, one unpadded row at a time."""
        pairs = zip(self._sources, self._targets, strict=True)
        with self._running(model), model.as_in_library():
            rows = [model.library_logits(source, target) for source, targets in pairs for target in targets]
        return torch.cat(rows).float()

    def own_logits(self, model: "PretrainedGenerator") -> Tensor:
        """As training gets them."""
        with self._running(model):
            logits, rows = model.logits(self._sources, self._targets)
        return logits[rows].float()

    def difference(self, found: Tensor, expected: Tensor) -> float:
        """By how much log-probabilities differ, as a share of their spread over the vocabulary."""
        if found.shape != expected.shape:
            return math.inf
        possible = ~(expected < _RULED_OUT).any(0)
        found, expected = found[:, possible], expected[:, possible]
        # GPT-2's logits lie near -100, where bfloat16 rounds by as much as a real fault would.
        rounding = self._epsilon * expected.square().mean(1).sqrt() / 2
        # A constant added to a row changes no probability, and none changes its standard deviation.
        excess = ((found - expected).std(1) - rounding).clamp(min=0)
        return (excess / expected.std(1).clamp(min=1e-6)).mean().nan_to_num(math.inf, math.inf).item()

    def accepts(self, difference: float) -> bool:
        """All ranks must ask, and get one answer, so that they go on in the same form."""
        return max(self._options.on_each_rank(lambda: difference)) <= self.tolerance

    def difference_from_library(self, model: "PretrainedGenerator") -> float:
        """The larger of training's and decoding's. It is infinite if GenFair's form cannot run at all."""
        try:
            expected = self.library_logits(model)
        except Exception as error:  # An architecture may raise anything.
            raise InputError(f"{model.name} fails in its own library: {_cause(model, error)}.") from None
        if expected.isnan().any() or expected.isposinf().any():
            raise InputError(f"{model.name} gives scores that are not finite. Its weights may be damaged.")
        model.looks_ahead = self._looks_ahead(expected)
        try:
            training = self.difference(self.own_logits(model), expected)
            return max(training, self._difference_in_decoding(model, expected))
        except Exception as error:
            log.info("The %s form fails on %s: %s.", model.form, model.name, _cause(model, error))
            return math.inf

    def _looks_ahead(self, expected: Tensor) -> bool:
        """Whether two targets' first tokens are predicted differently. In few bits, rounding can do that."""
        second = len(self._targets[0][0])
        if self.tolerance > FULL_PRECISION_TOLERANCE:
            return False
        return not self.accepts(self.difference(expected[:1], expected[second : second + 1]))

    def _difference_in_decoding(self, model: "PretrainedGenerator", expected: Tensor) -> float:
        firsts = [targets[0] for targets in self._targets]
        steps, found = min(_DECODING_STEPS, *map(len, firsts)), []
        with self._running(model):
            if (decoder := model._decoder(self._sources)) is None:
                return self._difference_by_padding(model)
            tokens = decoder.prompts[:, -1]
            for step in range(steps):
                found.append(decoder.step(tokens).float())
                tokens = flat_tokens([[target[step] for target in firsts]], model.device)
                decoder.keep(torch.arange(len(tokens), device=tokens.device))
        starts = [0, *accumulate(sum(map(len, targets)) for targets in self._targets[:-1])]
        rows = [start + step for step in range(steps) for start in starts]
        return self.difference(torch.cat(found), expected[rows])

    def _difference_by_padding(self, model: "PretrainedGenerator") -> float:
        """`generate` is given prompts that are padded on the left, and some models read that padding."""
        # Under ZeRO-3 there is no form without padding to fall back to.
        if not model.pads_prompts or self._options.sharding:
            return 0.0
        alone = torch.cat([_first_scores(model, [source]) for source in self._sources])
        return self.difference(_first_scores(model, self._sources), alone)

    @contextmanager
    def _running(self, model: "PretrainedGenerator") -> Iterator[None]:
        was_training, in_bf16 = model.training, self._options.precision == "bf16"
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices=[]),
            torch.autocast(model.device.type, torch.bfloat16, in_bf16, cache_enabled=False),
            whole_weights(self._options.sharding is not None),
            model.probing(),
        ):
            model.eval()
            try:
                yield
            finally:
                model.train(was_training)


def first_that_agrees(
    forms: Iterable[Callable[[Checkpoint, LoadOptions], Model]],
    checkpoint: Checkpoint,
    load_options: LoadOptions,
) -> Model:
    """Load the checkpoint in each of these forms, fastest first, until one agrees with its library."""
    rejected: list[str] = []
    for form in forms:
        model = form(checkpoint, load_options)
        model.rejected_forms = tuple(rejected)
        if not load_options.needs_weights:
            return model
        probe = Probe(model)
        if probe.accepts(probe.difference_from_library(model)):
            return model
        log.warning(
            "In the %s form, %s does not give the log-probabilities that its own library gives, so a slower "
            "form is tried.",
            model.form,
            model.name,
        )
        rejected.append(model.form)
        del model
        gc.collect()
    raise InputError(
        f"In none of GenFair's forms ({', '.join(rejected)}) does {checkpoint.settings.name} give the "
        "log-probabilities that its own library gives. Run it yourself, and give its outputs to "
        "`genfair audit`."
    )


def _first_scores(model: "PretrainedGenerator", sources: Sequence[Encoded]) -> Tensor:
    """What transformers' `generate` chooses each source's first token from."""
    steps: list[Tensor] = []

    def note(_: Tensor, scores: Tensor) -> Tensor:
        steps.append(scores.float())
        return scores

    # In a single step, an end token might be forced.
    config = model._generation_config(GenerationSettings(max_tokens=2))
    model._generate(sources, config, logits_processor=LogitsProcessorList([note]))
    return steps[0]


def _cause(model: "PretrainedGenerator", error: Exception) -> str:
    if is_out_of_memory(error):
        raise InputError(
            f"{model.name} leaves no memory to run in. Use the precision bf16, load it in 4 bits, or launch "
            "under ZeRO-3."
        ) from None
    return first_line(error)
