"""The encoder-decoder family: BART, T5 and their kin."""

from transformers import AutoModelForSeq2SeqLM, PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from genfair.config.recipe import ModelSettings
from genfair.models.hub import load_pretrained
from genfair.models.seq2seq.packed import WIRINGS, PackedSeq2Seq
from genfair.models.seq2seq.shared_source import Seq2Seq


def load_seq2seq(
    settings: ModelSettings,
    config: PreTrainedConfig,
    max_source_tokens: int | None,
    max_target_tokens: int | None,
) -> Seq2Seq | None:
    """The model in the fastest form that its architecture allows, or None if it is of another family."""
    if not config.is_encoder_decoder or config.model_type not in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        return None
    pretrained = load_pretrained(AutoModelForSeq2SeqLM, settings, config)
    wiring = WIRINGS.get(config.model_type)
    form = PackedSeq2Seq if wiring and wiring.fits(config) else Seq2Seq
    longest = pretrained.longest_input
    return form(
        pretrained, settings.prompt, max_source_tokens or longest, max_target_tokens or min(longest, 256)
    )
