"""A checkpoint of the original R2Gen code (cuhksz-nlp/R2Gen), which holds neither settings nor words."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from genfair.config.r2gen import Cleaning, R2GenSettings
from genfair.config.recipe import GenerationSettings
from genfair.errors import InputError
from genfair.files import file_hash, read_json
from genfair.models.r2gen.backbone import from_torchvision, sizes_of
from genfair.models.r2gen.model import R2GenCheckpoint
from genfair.models.r2gen.network import LayerSizes
from genfair.models.r2gen.vocabulary import Vocabulary
from genfair.models.r2gen.weights import load_strictly, read_pickle, renamed


class ReleasedSettings(NamedTuple):
    """The settings of one of the two released checkpoints."""

    views: int
    cleaning: Cleaning
    min_word_count: int
    max_tokens: int


IU_XRAY, MIMIC_CXR = ReleasedSettings(2, "iu_xray", 3, 60), ReleasedSettings(1, "mimic_cxr", 10, 100)
SEARCH = GenerationSettings(beams=3, length_penalty=0.0)

_BACKBONE = "visual_extractor.model."
_BACKBONE_PARTS = {"0": "conv1", "1": "bn1", "4": "layer1", "5": "layer2", "6": "layer3", "7": "layer4"}
_TO_TORCHVISION = [(rf"^{_BACKBONE}([^.]*)", lambda found: _BACKBONE_PARTS[found[1]])]
_PROJECTIONS = ("query", "key", "value", "output")
_NAMES = [
    (r"^encoder_decoder\.(model\.)?", ""),
    (r"^att_embed\.", "patches."),
    (r"^logit\.", "head."),
    (r"^tgt_embed\.0\.lut\.", "embedding."),
    (r"^(encoder|decoder)\.norm\.", r"\1_norm."),
    (r"^(encoder|decoder)\.layers\.", r"\1."),
    (r"\.linears\.([0-3])\.", lambda found: f".{_PROJECTIONS[int(found[1])]}."),
    (r"\.self_attn\.", ".attention."),
    (r"\.src_attn\.", ".image_attention."),
    (r"\.w_1\.", ".0."),
    (r"\.w_2\.", ".3."),
    (r"\.sublayer\.(\d)\.norm\.", r".norms.\1."),
    (r"^(decoder\.\d+\.norms\.\d)\.(gamma|beta)$", r"\1.plain.\2"),
    (r"\.mlp_gamma\.", ".gain."),
    (r"\.mlp_beta\.", ".shift."),
    (r"\.(gain|shift)\.2\.", r".\1.3."),
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"^rm\.attn\.(\w+)\.", r"memory.\1_"),
    (r"^rm\.mlp\.0\.", "memory.hidden_"),
    (r"^rm\.mlp\.2\.", "memory.update_"),
    (r"^rm\.W\.", "memory.token_gates_"),
    (r"^rm\.U\.", "memory.slot_gates_"),
]
# The table of positions, which is computed here.
_POSITIONS = "encoder_decoder.model.tgt_embed.1.pe"


def original_checkpoint(path: str, settings: R2GenSettings, needs_weights: bool) -> R2GenCheckpoint:
    weights, sizes = _read_checkpoint(path, settings.heads, needs_weights)
    annotation = settings.annotation or str(Path(path).with_name("annotation.json"))
    reports, published = read_annotation(annotation)
    cleaning = settings.cleaning or published.cleaning
    min_count = settings.min_word_count or published.min_word_count
    vocabulary, rows = Vocabulary.of(reports, cleaning, min_count), len(weights["embedding.weight"])
    if len(vocabulary) != rows:
        raise InputError(
            f"{path} has a vocabulary of {rows:,}, but {annotation} gives one of {len(vocabulary):,}, with "
            f"the cleaning {cleaning} and a min_word_count of {min_count}. Give the annotation file that it "
            "was trained with, and its own r2gen settings."
        )
    return R2GenCheckpoint(
        sizes,
        vocabulary,
        settings.views or published.views,
        settings.image_size,
        generation=SEARCH.model_copy(update={"max_tokens": published.max_tokens}),
        load_into=lambda network: load_strictly(network, weights, path),
        weights_hashes=lambda: [file_hash(Path(path))],
    )


def read_annotation(path: str) -> tuple[list[str], ReleasedSettings]:
    """The training reports, and which data set they are: IU X-ray's studies have two images each."""
    remedy = "Give the annotation.json of R2Gen's training with --annotation, or model.r2gen.annotation."
    try:
        rows = read_json(Path(path))["train"]
        reports = [str(row["report"]) for row in rows]
        return reports, IU_XRAY if len(rows[0]["image_path"]) > 1 else MIMIC_CXR
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. It holds R2Gen's words. {remedy}"
        ) from None
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} has no list 'train' of rows with report and image_path. {remedy}") from None


def _read_checkpoint(path: str, heads: int, needs_weights: bool) -> tuple[dict[str, Tensor], LayerSizes]:
    saved: Any = read_pickle(path, needs_weights)
    try:
        # Training on several GPUs adds a prefix.
        stored = renamed(saved.get("state_dict", saved), [(r"^module\.", "")])
        stored.pop(_POSITIONS, None)
        backbone = {name: stored.pop(name) for name in list(stored) if name.startswith(_BACKBONE)}
        backbone, weights = from_torchvision(renamed(backbone, _TO_TORCHVISION)), renamed(stored, _NAMES)
        width = weights["embedding.weight"].shape[1]
        sizes = LayerSizes(
            backbone=sizes_of(backbone),
            layers=sum(bool(re.fullmatch(r"encoder\.\d+\.norms\.0\.weight", name)) for name in weights),
            heads=heads,
            width=width,
            feed_forward_width=len(weights["encoder.0.feed_forward.0.weight"]),
            memory_slots=weights["decoder.0.norms.0.gain.0.weight"].shape[1] // width,
        )
    except (AttributeError, KeyError):
        raise InputError(
            f"{path} is not a checkpoint of the original R2Gen with a ResNet. Give one, or a model's folder."
        ) from None
    return weights | {f"backbone.{name}": tensor for name, tensor in backbone.items()}, sizes
