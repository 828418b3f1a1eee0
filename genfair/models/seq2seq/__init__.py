"""The encoder-decoder family: BART, T5 and their kin."""

from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from genfair.models.hub import Checkpoint
from genfair.models.protocol import LoadOptions
from genfair.models.seq2seq.packed import ADAPTERS, PackedSeq2Seq
from genfair.models.seq2seq.shared_source import Seq2Seq


def load_seq2seq(checkpoint: Checkpoint, load_options: LoadOptions) -> Seq2Seq | None:
    """The model in the fastest form that its architecture allows, or None if it is of another family."""
    config = checkpoint.config
    if not config.is_encoder_decoder or config.model_type not in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        return None
    adapter = ADAPTERS.get(config.model_type)
    return (PackedSeq2Seq if adapter and adapter.fits(config) else Seq2Seq)(checkpoint, load_options)
