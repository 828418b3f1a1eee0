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

_SAMPLE = ["No acute findings."]


def download(recipe: Recipe) -> None:
    """Load everything as a run does, so that the cache also learns which files do not exist."""
    model, audit = recipe.model, recipe.audit
    with quiet_transformers():
        if model.name == NEW_R2GEN:
            settings = model.r2gen or R2GenSettings()
            log.info("Backbone: %s", settings.backbone or "none needed")
            pretrained_backbone(settings, needs_weights=False).weights_hashes()
        else:
            log.info("Model: %s", model.name)
            load_model(model, LoadOptions(device="meta")).fingerprint()
        ranking, auditing = Quality(recipe).scorer, Scorer(audit.text_metrics, audit)
        for scorer, labels in ((ranking, recipe.objective.rarity), (auditing, "findings" in audit.adjust)):
            log.info("Metrics: %s", ", ".join(scorer.metrics) or "none")
            scorer.statistics(_SAMPLE, _SAMPLE)
            if labels:
                scorer.tools.observations(_SAMPLE)
