"""A small BART with random weights, and a tokenizer that is learnt from the training split.

For short, formulaic texts in their thousands, it trains on a CPU in minutes, where a pretrained model takes
hours.
"""

import weakref
from tempfile import TemporaryDirectory

from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers, processors
from tokenizers.models import BPE
from tokenizers.trainers import BpeTrainer
from transformers import AutoConfig, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

from genfair.config.model import NEW_BART, ModelSettings, ScratchSettings
from genfair.data.columns import required_texts
from genfair.errors import InputError
from genfair.models.hub import Checkpoint, Repository
from genfair.models.protocol import LoadOptions

# In the order of BART's own ids.
_SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>"}
_END = 2
# A rarer piece, such as one patient's name, stays out of the vocabulary.
_MIN_COUNT = 10
# BART's 0.02 suits a width of 1,024.
_INITIAL_SCALE = 0.05


def unwritten_bart(settings: ModelSettings) -> Checkpoint:
    """Tells a new BART's architecture, and no more. Its sizes and files wait for the training rows."""
    return Checkpoint(settings, Repository(settings.name), None, AutoConfig.for_model(NEW_BART))


def write_new_bart(settings: ModelSettings, load_options: LoadOptions) -> Checkpoint:
    """Save it in a temporary folder. The same rows and seed give the same files."""
    assert settings.scratch is not None
    folder = TemporaryDirectory()
    _save(settings.scratch, load_options, folder.name)
    checkpoint = Checkpoint.find(settings.model_copy(update={"name": folder.name}))
    weakref.finalize(checkpoint, folder.cleanup)  # The model's fingerprint is read from the files.
    return checkpoint


def _save(settings: ScratchSettings, load_options: LoadOptions, folder: str) -> None:
    if (rows := load_options.training_rows) is None:
        raise InputError(f"'{NEW_BART}' names a model that is yet to be trained. Give a run.")
    tokenizer = _learn_tokenizer([*required_texts(rows, "source"), *rows.text("reference")], settings)
    sizes = {
        "layers": settings.layers,
        "attention_heads": settings.heads,
        "ffn_dim": settings.feed_forward_width,
    }
    config = AutoConfig.for_model(
        NEW_BART,
        vocab_size=len(tokenizer),
        d_model=settings.width,
        max_position_embeddings=max(load_options.max_source_tokens or 0, load_options.max_target_tokens or 0),
        decoder_start_token_id=tokenizer.bos_token_id,
        forced_eos_token_id=None,
        init_std=_INITIAL_SCALE,
        **{f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()},
    )
    with LoadOptions(seed=load_options.seed).initializing():
        AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _learn_tokenizer(texts: list[str], settings: ScratchSettings) -> PreTrainedTokenizerFast:
    """Its alphabet is the bytes, so it loses no character."""
    tokenizer = Tokenizer(BPE())
    if settings.lower_case:
        tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    end = _SPECIAL["eos_token"]
    tokenizer.post_processor = processors.TemplateProcessing(single=f"$A {end}", special_tokens=[(end, _END)])
    trainer = BpeTrainer(
        vocab_size=settings.vocabulary,
        min_frequency=_MIN_COUNT,
        special_tokens=list(_SPECIAL.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **_SPECIAL)
