"""GenFair's decoding settings, to and from transformers' GenerationConfig."""

import copy
from itertools import takewhile
from typing import Any

from genfair.config.recipe import GenerationSettings

_NAMES = {
    "beams": "num_beams",
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_new_tokens",
    "length_penalty": "length_penalty",
    "early_stopping": "early_stopping",
    "repetition_penalty": "repetition_penalty",
    "no_repeat_ngram": "no_repeat_ngram_size",
}
# The fields of sampling, of searches that transformers runs from remote code, and of other forms of output.
_UNUSED = (
    *("temperature", "top_k", "top_p", "typical_p", "min_p", "epsilon_cutoff", "eta_cutoff"),
    *("num_beam_groups", "diversity_penalty", "penalty_alpha", "dola_layers"),
    *("return_dict_in_generate", "output_scores"),
)
_CLEARED = ("max_length", "min_length")
_FIXED = {"do_sample": False, "num_return_sequences": 1, "_from_model_config": False}
# The fields of a model's own configuration that never decide what GenFair decodes.
OVERRIDDEN = (*_NAMES.values(), *_UNUSED, *_CLEARED, *_FIXED)


def tidy_generation(config: Any) -> None:
    """Drop what GenFair never uses. `generate` would take it up again, and saving refuses some of it."""
    for name, value in (dict.fromkeys(_UNUSED) | _FIXED).items():
        if hasattr(config, name):
            setattr(config, name, value)
    if (config.num_beams or 1) == 1:
        config.early_stopping = config.length_penalty = None


def read_generation(config: Any, continues_prompt: bool) -> GenerationSettings:
    values = {ours: getattr(config, theirs) for ours, theirs in _NAMES.items()}
    # The older fields count the decoder's start token, or else a whole prompt of unknown length.
    for ours, older in (("max_tokens", config.max_length), ("min_tokens", config.min_length)):
        if values[ours] is None and older and not continues_prompt:
            values[ours] = older - 1
    return GenerationSettings(**{name: value for name, value in values.items() if value is not None})


def end_tokens(config: Any) -> list[int]:
    """A configuration may state one end token, several or none."""
    stated = config.eos_token_id
    return [token for token in (stated if isinstance(stated, list) else [stated]) if token is not None]


def before_end(tokens: list[int], config: Any) -> list[int]:
    ends = end_tokens(config)
    return list(takewhile(lambda token: token not in ends, tokens))


def hit_limit(tokens: list[int], config: Any, text: str = "") -> bool:
    """Whether these new tokens ran to the limit. An end token that is forced there is not the model's own.

    `text` is what they spell, in which a stop string may be the last thing before the limit.
    """
    free_steps = config.max_new_tokens - (config.forced_eos_token_id is not None)
    if stops := config.stop_strings:
        is_padded = tokens[-1:] == [config.pad_token_id] and config.pad_token_id != config.forced_eos_token_id
        if is_padded or any(stop in text for stop in ([stops] if isinstance(stops, str) else stops)):
            return False
    return len(tokens) >= free_steps and set(end_tokens(config)).isdisjoint(tokens[:free_steps])


def generation_config(own: Any, settings: GenerationSettings, default_max_tokens: int) -> Any:
    """The model's `own` configuration, which keeps its special tokens, with `settings` in force."""
    config = copy.deepcopy(own)
    values = {theirs: getattr(settings, ours) for ours, theirs in _NAMES.items()}
    for name, value in (values | dict.fromkeys(_CLEARED) | _FIXED).items():
        setattr(config, name, value)
    config.max_new_tokens = settings.max_tokens or default_max_tokens
    if settings.beams == 1:
        config.early_stopping, config.length_penalty = False, 1.0
    return config
