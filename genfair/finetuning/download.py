"""`genfair download`: all that a recipe needs from a hub, for nodes that have no network."""

from genfair.config.model import NEW_R2GEN
from genfair.config.r2gen import R2GenSettings
from genfair.config.recipe import Recipe
from genfair.metrics.quality import Quality
from genfair.metrics.scorer import Scorer
from genfair.models import find_checkpoint, load_predictor
from genfair.models.hub import quiet_transformers
from genfair.models.image_text.processor import has_processor
from genfair.models.protocol import LoadOptions
from genfair.models.r2gen.backbone import pretrained_backbone
from genfair.progress import log

_SAMPLE = ["No acute findings."]


def download(recipe: Recipe) -> None:
    """Load everything as a run does, so that the cache also learns which files do not exist."""
    model, audit = recipe.model, recipe.audit
    with quiet_transformers():
        if model.name == NEW_R2GEN:
            settings = model.r2gen or R2GenSettings()
            log.info("Backbone: %s", settings.backbone or "none needed")
            pretrained_backbone(settings, needs_weights=False).weights_hashes()
        elif not model.is_new:
            log.info("Model: %s", model.name)
            # The data may not be at hand, so a model that can read images brings all that it needs for them.
            checkpoint = find_checkpoint(model)
            has_images = checkpoint is not None and has_processor(checkpoint)
            load_predictor(model, LoadOptions(device="meta"), has_images).fingerprint()
        ranking, auditing = Quality.of(recipe).scorer, Scorer(audit.text_metrics, audit)
        for use, scorer, labels in (
            ("training", ranking, recipe.objective.rarity),
            ("the audit", auditing, audit.reads_findings),
        ):
            log.info("Metrics for %s: %s", use, ", ".join(scorer.metrics) or "none")
            scorer.statistics(_SAMPLE, _SAMPLE)
            if labels:
                scorer.tools.observations(_SAMPLE)
