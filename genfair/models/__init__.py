"""Model families behind one protocol."""

from genfair.config.model import ModelSettings
from genfair.errors import InputError
from genfair.models.causal.packed import PackedCausal
from genfair.models.causal.repeated_prompt import Causal
from genfair.models.hub import Checkpoint
from genfair.models.image_text import ImageText, is_image_text
from genfair.models.kernels import replace_dropout
from genfair.models.protocol import ALL_GPUS, LoadOptions, Predictor, TextGenerator
from genfair.models.r2gen import is_r2gen, load_r2gen
from genfair.models.seq2seq.packed import PackedSeq2Seq
from genfair.models.seq2seq.shared_source import Seq2Seq

# The classes that train transformers' models, fastest first. A model loads as the first that `fits` it.
FAMILIES = (PackedSeq2Seq, Seq2Seq, PackedCausal, Causal)
# These run transformers' own forward pass, which follows the layers from one GPU to the next.
_PLAIN_FAMILIES = (Seq2Seq, Causal)


def load_model(settings: ModelSettings, load_options: LoadOptions) -> TextGenerator:
    """Load a hub id, a folder, an adapter or an R2Gen, in eval mode."""
    load = load_r2gen if is_r2gen(settings) else _load_pretrained
    model = load(settings, load_options)
    replace_dropout(model)
    return model.eval()


def _load_pretrained(settings: ModelSettings, load_options: LoadOptions) -> TextGenerator:
    checkpoint, rows = Checkpoint.find(settings), load_options.training_rows
    # Some of these, such as Gemma 3, are also decoder-only models of text alone.
    if rows is None or rows.find("source") or not is_image_text(checkpoint):
        for family in _PLAIN_FAMILIES if load_options.device == ALL_GPUS else FAMILIES:
            if family.fits(checkpoint.config):
                return family(checkpoint, load_options)
    if is_image_text(checkpoint):
        raise InputError(
            f"{settings.name} is an image-to-text model, which GenFair can only evaluate, on examples with "
            "an 'images' column. To train on images, use R2Gen: model: {name: r2gen}."
        )
    raise InputError(
        f"The model {settings.name} is a '{checkpoint.config.model_type}' model, and GenFair runs "
        "encoder-decoder models such as BART, decoder-only models such as LLaMA, R2Gen and image-to-text "
        "models. Choose one of those, or give this model's outputs to `genfair audit`."
    )


def load_predictor(settings: ModelSettings, load_options: LoadOptions, has_images: bool) -> Predictor:
    """As `load_model`, but where the examples have images, an image-to-text model loads too."""
    if has_images and not is_r2gen(settings) and is_image_text(checkpoint := Checkpoint.find(settings)):
        return ImageText(checkpoint, load_options).eval()
    return load_model(settings, load_options)
