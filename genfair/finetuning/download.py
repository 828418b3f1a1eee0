"""`genfair download`: all that a recipe needs from a hub, for nodes that have no network."""

from genfair.config.model import NEW_R2GEN, R2GenSettings
from genfair.config.recipe import Recipe
from genfair.metrics.scorer import Scorer
from genfair.models import load_model
from genfair.models.hub import quiet_transformers
from genfair.models.protocol import LoadOptions
from genfair.models.r2gen.backbone import pretrained_backbone
from genfair.progress import log
from genfair.training.quality import Quality

_TRIAL = ["No acute findings."]


def download(recipe: Recipe) -> None:
    """It takes the run's own way to each file, so the cache also learns which files do not exist."""
    model, audit = recipe.model, recipe.audit
    with quiet_transformers():
        if model.name == NEW_R2GEN:
            settings = model.r2gen or R2GenSettings()
            log.info("Backbone: %s", settings.backbone or "none needed")
            pretrained_backbone(settings, needs_weights=False).weights_hashes()
        else:
            log.info("Model: %s", model.name)
            load_model(model, LoadOptions(device="meta")).fingerprint()
        quality, scorer = Quality(recipe).scorer, Scorer(audit.text_metrics, audit)
        for each, needs_labeler in ((quality, recipe.objective.rarity), (scorer, "findings" in audit.adjust)):
            log.info("Metrics: %s", ", ".join(each.metrics) or "none")
            each.statistics(_TRIAL, _TRIAL)
            if needs_labeler:
                each.tools.observations(_TRIAL)
