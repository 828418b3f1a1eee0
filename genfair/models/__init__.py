"""Model families behind one protocol."""

from collections.abc import Sequence

from genfair.config.model import ModelSettings
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.models.agreement import first_that_agrees
from genfair.models.causal.packed import PackedCausal
from genfair.models.causal.repeated_prompt import Causal
from genfair.models.hub import Checkpoint
from genfair.models.image_text import is_image_text
from genfair.models.image_text.packed import PackedImageText
from genfair.models.image_text.predictor import ImageTextPredictor
from genfair.models.image_text.processor import vision_record
from genfair.models.image_text.repeated_images import RepeatedImages
from genfair.models.kernels import replace_dropout
from genfair.models.protocol import ALL_GPUS, LoadOptions, Predictor, TextGenerator
from genfair.models.r2gen import is_r2gen, load_r2gen
from genfair.models.scratch import unwritten_bart, write_new_bart
from genfair.models.seq2seq.packed import PackedSeq2Seq
from genfair.models.seq2seq.shared_source import Seq2Seq
from genfair.models.unpadded import UnpaddedCausal, UnpaddedSeq2Seq

Family = type[Seq2Seq | Causal | RepeatedImages]

# The classes that train transformers' models, fastest first. A model loads as the first that `fits` it,
# and that agrees with its library.
FAMILIES: Sequence[Family] = (PackedSeq2Seq, Seq2Seq, UnpaddedSeq2Seq, PackedCausal, Causal, UnpaddedCausal)
IMAGE_FAMILIES: Sequence[Family] = (PackedImageText, RepeatedImages)
# These run transformers' own forward pass, which follows the layers from one GPU to the next.
_PLAIN_FAMILIES = (Seq2Seq, UnpaddedSeq2Seq, Causal, UnpaddedCausal, RepeatedImages)


def find_checkpoint(settings: ModelSettings) -> Checkpoint | None:
    """The model of transformers that `settings` name, or None if they name an R2Gen. No weight is read."""
    if settings.is_new:
        return unwritten_bart(settings) if settings.scratch else None
    return None if is_r2gen(settings) else Checkpoint.find(settings)


def load_model(settings: ModelSettings, load_options: LoadOptions) -> TextGenerator:
    """Load a hub id, a folder, an adapter, an R2Gen or a new BART, in eval mode."""
    checkpoint = find_checkpoint(settings)
    has_images = trains_on_images(checkpoint, load_options.training_rows)
    return _load_generator(settings, checkpoint, load_options, has_images)


def load_predictor(settings: ModelSettings, load_options: LoadOptions, has_images: bool) -> Predictor:
    """As `load_model`, but a model that can read images does so if the examples have some."""
    checkpoint = find_checkpoint(settings)
    if checkpoint is None or not is_image_text(checkpoint):
        return _load_generator(settings, checkpoint, load_options, has_images=False)
    if has_images and not RepeatedImages.fits(checkpoint.config):
        return ImageTextPredictor(checkpoint, load_options).eval()
    has_images = has_images or not _reads_text_alone(checkpoint)
    return _load_generator(settings, checkpoint, load_options, has_images)


def trains_on_images(checkpoint: Checkpoint | None, rows: Table | None) -> bool:
    """Whether `load_model` gives a model that reads images. With no rows, it goes by the checkpoint."""
    if checkpoint is None:
        return True
    if not is_image_text(checkpoint):
        return False
    if not _reads_text_alone(checkpoint):
        return True
    if rows is None:
        return bool(vision_record(checkpoint))
    return not rows.find("source") or bool(rows.find("images") and vision_record(checkpoint))


def _reads_text_alone(checkpoint: Checkpoint) -> bool:
    """Some image-text models, such as Gemma 3, are also decoder-only models of text."""
    return not checkpoint.settings.vision and any(family.fits(checkpoint.config) for family in FAMILIES)


def _load_generator(
    settings: ModelSettings, checkpoint: Checkpoint | None, load_options: LoadOptions, has_images: bool
) -> TextGenerator:
    model: TextGenerator
    if settings.vision and (checkpoint is None or not has_images):
        raise InputError(f"'vision' is set, but {settings.name} is not an image-text model. Leave it out.")
    if checkpoint is None:
        model = load_r2gen(settings, load_options)
    else:
        checkpoint = write_new_bart(settings, load_options) if settings.is_new else checkpoint
        model = _load_pretrained(checkpoint, load_options, has_images)
    replace_dropout(model)
    return model.eval()


def _load_pretrained(checkpoint: Checkpoint, load_options: LoadOptions, has_images: bool) -> TextGenerator:
    families = [each for each in (IMAGE_FAMILIES if has_images else FAMILIES) if each.fits(checkpoint.config)]
    if load_options.device == ALL_GPUS:
        families = [family for family in families if family in _PLAIN_FAMILIES]
    if families:
        return first_that_agrees(families, checkpoint, load_options)
    name, kind = checkpoint.settings.name, checkpoint.config.model_type
    if has_images:
        raise InputError(
            f"{name} is a '{kind}' model, which GenFair can only evaluate, on examples with an 'images' "
            "column. To train on images, use SmolVLM, Gemma 3, LLaVA, Qwen-VL or R2Gen."
        )
    raise InputError(
        f"The model {name} is a '{kind}' model, and GenFair runs encoder-decoder models such as BART, "
        "decoder-only models such as LLaMA, R2Gen and image-to-text models. Choose one of those, or give "
        "this model's outputs to `genfair audit`."
    )
