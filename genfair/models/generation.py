"""GenFair's decoding settings, to and from transformers' GenerationConfig."""

import copy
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
_SAMPLING = ("temperature", "top_k", "top_p", "typical_p", "min_p", "epsilon_cutoff", "eta_cutoff")
# Other searches, which transformers now runs from remote code, and other forms of output.
_OTHER_WAYS = (
    "num_beam_groups",
    "diversity_penalty",
    "penalty_alpha",
    "dola_layers",
    "return_dict_in_generate",
    "output_scores",
)
_CLEARED = ("max_length", "min_length")
_FIXED = {"do_sample": False, "num_return_sequences": 1, "_from_model_config": False}
# The fields of a model's own configuration that never decide what GenFair decodes.
OVERRIDDEN = (*_NAMES.values(), *_SAMPLING, *_OTHER_WAYS, *_CLEARED, *_FIXED)


def tidy_generation(config: Any) -> None:
    """Drop what GenFair never uses. `generate` would take it up again, and saving refuses some of it."""
    for name, value in (dict.fromkeys((*_SAMPLING, *_OTHER_WAYS)) | _FIXED).items():
        if hasattr(config, name):
            setattr(config, name, value)
    if (config.num_beams or 1) == 1:
        config.early_stopping = config.length_penalty = None


def read_generation(config: Any) -> GenerationSettings:
    values = {ours: getattr(config, theirs) for ours, theirs in _NAMES.items()}
    # The older fields count the decoder's start token.
    for ours, older in (("max_tokens", config.max_length), ("min_tokens", config.min_length)):
        if values[ours] is None and older:
            values[ours] = older - 1
    return GenerationSettings(**{name: value for name, value in values.items() if value is not None})


def for_decoder_only(own: GenerationSettings, config: Any) -> GenerationSettings:
    """There a `max_length` counts the prompt, so it says nothing of the answer's."""
    return own.model_copy(
        update={"max_tokens": config.max_new_tokens, "min_tokens": config.min_new_tokens or 0}
    )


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
