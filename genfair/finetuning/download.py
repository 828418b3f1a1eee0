"""`genfair download`: all that a recipe needs from a hub, for nodes that have no network."""

from genfair.config.model import NEW_R2GEN, R2GenSettings
from genfair.config.recipe import Recipe
from genfair.metrics import bertscore
from genfair.metrics.chexpert import load_labeler
from genfair.models import load_model
from genfair.models.hub import quiet_transformers
from genfair.models.protocol import LoadOptions
from genfair.models.r2gen.backbone import pretrained_backbone
from genfair.progress import log


def download(recipe: Recipe) -> None:
    """It takes the run's own way to each file, so the cache also learns which files do not exist."""
    model, candidates, audit = recipe.model, recipe.candidates, recipe.audit
    with quiet_transformers():
        if model.name == NEW_R2GEN:
            settings = model.r2gen or R2GenSettings()
            log.info("Backbone: %s", settings.backbone or "none needed")
            pretrained_backbone(settings, needs_weights=False).weights_hashes()
        else:
            log.info("Model: %s", model.name)
            load_model(model, LoadOptions(device="meta")).fingerprint()
        labelers = [(candidates.labeler, candidates.labeler_weights)] * (candidates.chexpert_weight > 0)
        for name, weights in {*labelers, *[(audit.labeler, audit.labeler_weights)] * audit.needs_labeler}:
            log.info("Labeler: %s", name)
            load_labeler(name, weights)
        if "bertscore" in audit.text_metrics:
            encoder = audit.bertscore_model or bertscore.DEFAULT_MODEL
            log.info("BERTScore: %s", encoder)
            bertscore.bert_scores(["trial"], ["trial"], encoder)
