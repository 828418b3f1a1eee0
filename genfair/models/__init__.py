"""Model families behind one protocol."""

from genfair.config.recipe import ModelSettings
from genfair.errors import InputError
from genfair.models.hub import load_config
from genfair.models.protocol import TextGenerator
from genfair.models.seq2seq import load_seq2seq

# Each returns None for a model of another family.
FAMILIES = (load_seq2seq,)


def load_model(
    settings: ModelSettings, max_source_tokens: int | None = None, max_target_tokens: int | None = None
) -> TextGenerator:
    """Load a hub id or a folder on the CPU, in eval mode. A limit of None is the model's own."""
    config = load_config(settings)
    for load in FAMILIES:
        model = load(settings, config, max_source_tokens, max_target_tokens)
        if model is not None:
            return model.eval()
    raise InputError(
        f"The model {settings.name} is a '{config.model_type}' model, and GenFair runs encoder-decoder text "
        "models such as BART and T5. Choose one of those, or give this model's outputs to `genfair audit`."
    )
