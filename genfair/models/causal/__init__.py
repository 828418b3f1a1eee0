"""The decoder-only family: LLaMA and its kin."""

from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from genfair.models.causal.packed import PackedCausal
from genfair.models.causal.repeated_prompt import Causal
from genfair.models.hub import Checkpoint
from genfair.models.protocol import LoadOptions


def load_causal(checkpoint: Checkpoint, load_options: LoadOptions) -> Causal | None:
    """The model in the fastest form that its architecture allows, or None if it is of another family."""
    config = checkpoint.config
    # transformers would also put a causal head on BERT, which was never trained to write.
    decoders = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.keys() - MODEL_FOR_MASKED_LM_MAPPING_NAMES.keys()
    if config.model_type not in decoders:
        return None
    return (PackedCausal if PackedCausal.fits(config) else Causal)(checkpoint, load_options)
