"""The R2Gen family, from images to reports: a new model, a saved folder, or a checkpoint of the original."""

from dataclasses import replace

from safetensors.torch import load_file

from genfair.config.model import NEW_R2GEN, ModelSettings
from genfair.config.r2gen import R2GenSettings
from genfair.config.recipe import GenerationSettings
from genfair.data.images import images_of
from genfair.errors import InputError
from genfair.models.hub import Repository
from genfair.models.protocol import LoadOptions
from genfair.models.r2gen.backbone import pretrained_backbone
from genfair.models.r2gen.findings import NetworkWithFindings, R2GenWithFindings, labeler
from genfair.models.r2gen.model import CONFIG, GENERATION, MODEL_TYPE, FindingSettings, R2Gen, R2GenCheckpoint
from genfair.models.r2gen.network import LayerSizes, Network
from genfair.models.r2gen.original import MIMIC_CXR, SEARCH, original_checkpoint, read_annotation
from genfair.models.r2gen.vocabulary import Vocabulary
from genfair.models.r2gen.weights import PICKLES, load_strictly

_USUAL_MIN_WORD_COUNT = 3
# The threshold of the best F1 is half of that F1, and a chest X-ray's findings reach about 0.4.
_USUAL_THRESHOLD = 0.2


def is_bare_r2gen(name: str) -> bool:
    """Is it a new R2Gen or an original checkpoint, and so neither a folder nor a hub id?"""
    return name == NEW_R2GEN or name.endswith(PICKLES)


def is_r2gen(settings: ModelSettings) -> bool:
    if is_bare_r2gen(settings.name):
        return True
    return Repository(settings.name, settings.revision).json(CONFIG).get("model_type") == MODEL_TYPE


def load_r2gen(settings: ModelSettings, load_options: LoadOptions) -> R2Gen:
    given = settings.model_dump(exclude_defaults=True)
    for key in ("prompt", "chat", "lora", "load_in_4bit", "base", "keep_characters"):
        if key in given:
            raise InputError(f"'{key}' does not apply to R2Gen, which reads images alone. Leave it out.")
    r2gen = settings.r2gen or R2GenSettings()
    if settings.name == NEW_R2GEN:
        checkpoint = _new_checkpoint(r2gen, load_options)
    elif settings.name.endswith(PICKLES):
        checkpoint = original_checkpoint(settings.name, r2gen, load_options.needs_weights)
    else:
        checkpoint = _saved_checkpoint(Repository(settings.name, settings.revision))
    checkpoint, sizes = _with_threshold(checkpoint, r2gen, settings.name), checkpoint.sizes
    if sizes.width % sizes.heads:
        raise InputError(
            f"R2Gen's width of {sizes.width} does not divide into {sizes.heads} heads. Set r2gen.heads."
        )
    if (checkpoint.patch_grid or 0) > checkpoint.backbone_grid:
        raise InputError(
            f"R2Gen's backbone gives {checkpoint.backbone_grid} patches a side, fewer than the patch_grid of "
            f"{checkpoint.patch_grid}. Lower r2gen.patch_grid, or raise r2gen.image_size."
        )
    with load_options.initializing():
        if checkpoint.findings:
            network: Network = NetworkWithFindings(checkpoint, settings.dropout)
        else:
            network = Network(sizes, len(checkpoint.vocabulary), settings.dropout)
    if load_options.needs_weights:
        checkpoint.load_into(network)
    limit = load_options.max_target_tokens or checkpoint.generation.max_tokens or MIMIC_CXR.max_tokens
    family = R2GenWithFindings if checkpoint.findings else R2Gen
    return family(network.to(load_options.device), checkpoint, r2gen, limit, load_options)


def _with_threshold(checkpoint: R2GenCheckpoint, settings: R2GenSettings, name: str) -> R2GenCheckpoint:
    threshold = settings.finding_threshold
    if checkpoint.findings and threshold:
        return replace(checkpoint, findings=replace(checkpoint.findings, threshold=threshold))
    if not checkpoint.findings and (threshold or settings.predict_findings):
        key = "finding_threshold" if threshold else "predict_findings"
        raise InputError(
            f"The model {name} predicts no findings, so r2gen.{key} does not apply. Leave it out, or train a "
            f"new one: model: {{name: {NEW_R2GEN}, r2gen: {{predict_findings: true}}}}."
        )
    return checkpoint


def _saved_checkpoint(saved: Repository) -> R2GenCheckpoint:
    (file,) = saved.weight_files()
    with saved.explaining_failure():
        config = saved.json(CONFIG)
        sizes, vocabulary = LayerSizes(**config["sizes"]), Vocabulary(config["words"], config["cleaning"])
        views, image_size = config["views"], config["image_size"]
        findings = FindingSettings(**config["findings"]) if "findings" in config else None

    def load_into(network: Network) -> None:
        with saved.explaining_failure():
            load_strictly(network, load_file(file), saved.name)

    generation = GenerationSettings.parse(saved.json(GENERATION), f"{saved.name}/{GENERATION}")
    return R2GenCheckpoint(
        sizes,
        vocabulary,
        views,
        image_size,
        generation,
        load_into,
        saved.weights_hashes,
        patch_grid=config.get("patch_grid"),
        findings=findings,
    )


def _new_checkpoint(settings: R2GenSettings, load_options: LoadOptions) -> R2GenCheckpoint:
    rows = load_options.training_rows
    if rows is None:
        raise InputError(
            f"'{NEW_R2GEN}' names a model that is yet to be trained. Give a run, or a .pth file."
        )
    views = settings.views or min(2, max(map(len, images_of(rows))))
    reports, cleaning, min_count = rows.text("reference"), MIMIC_CXR.cleaning, _USUAL_MIN_WORD_COUNT
    if settings.annotation:
        reports, (_, cleaning, min_count, _) = read_annotation(settings.annotation)
    vocabulary = Vocabulary.of(reports, settings.cleaning or cleaning, settings.min_word_count or min_count)
    resnet = pretrained_backbone(settings, load_options.needs_weights)
    keys = {"layers", "heads", "width", "feed_forward_width", "memory_slots"}
    sizes = LayerSizes(resnet.sizes, **settings.model_dump(include=keys))
    return R2GenCheckpoint(
        sizes,
        vocabulary,
        views,
        settings.image_size,
        SEARCH,
        resnet.load_into,
        resnet.weights_hashes,
        patch_grid=settings.patch_grid,
        findings=FindingSettings(_USUAL_THRESHOLD, labeler().version) if settings.predict_findings else None,
    )
