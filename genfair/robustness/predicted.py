"""With a model: predict each distinct input once, and keep the outputs for the next run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from genfair import __version__
from genfair.auditing.cohort import Cohort
from genfair.config.evaluation import EvaluationSettings
from genfair.config.recipe import FREE_GENERATION_KEYS
from genfair.config.stress import StressSettings
from genfair.data.images import IMAGE_HASHES, check_images, images_of
from genfair.data.tables import Source, Table, read_table, table_hash
from genfair.distributed.faults import Signals
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError
from genfair.files import content_hash
from genfair.inference.decoding import Decoding
from genfair.inference.target import EvaluationTarget
from genfair.metrics.chexpert import Labeler
from genfair.models.cases import CaseEncoder, inputs_read
from genfair.models.image_input import ImageInput
from genfair.models.protocol import Encoded
from genfair.perturbations import CasePool
from genfair.robustness.cells import curated_rows
from genfair.robustness.pairs import Experiment
from genfair.robustness.plan import PriorityPlan, score_names
from genfair.robustness.rewrites import Rewrites
from genfair.robustness.varying import Varying
from genfair.runs.provenance import describe_predictions

OUTPUTS = "outputs"


class Prediction:
    """Making one checks all that needs no weights. `run` loads them."""

    def __init__(
        self,
        model: str,
        data: Source,
        plans: Sequence[PriorityPlan],
        settings: StressSettings,
        options: Mapping[str, Any],
    ) -> None:
        variants = options.get("variants")
        for plan in plans:
            _check_needs_no_table(plan, has_variants=variants is not None)
        if variants is not None and not any(plan.priority.variant for plan in plans):
            raise InputError("--variants is given, but no priority tests them. Name them under 'variant'.")
        theirs = {key: value for key, value in options.items() if key != "variants"}
        needs_references = bool(options.get("adjust")) or any(
            plan.priority.needs_references for plan in plans
        )
        self.target = target = EvaluationTarget.of(
            "stress", model, data, theirs, needs_references=needs_references, measured=score_names(plans)
        )
        self._name, self._data, self._plans = model, data, plans
        self._reads = inputs_read(target.settings.model, target.offers_images)
        for plan in plans:
            for perturbation in plan.perturbations:
                perturbation.check_inputs(self._reads, plan.origin)
                # The built-in specification asks for sites, which not every table has.
                for column in perturbation.columns if perturbation.label != perturbation.name else ():
                    target.examples.require(column, f"{plan.origin} names it for {perturbation.name}.")
        self.cohort, self._curated = (
            Cohort.of(target.examples, target.audit),
            curated_rows(target.examples),
        )
        self._scopes = [plan.scope(target.examples) for plan in plans]
        self._rewrites, with_images = None, [target.examples] if "images" in self._reads else []
        if variants is not None:
            titles = {
                key: options[key] for key in ("id", "source", "images", "reference") if options.get(key)
            }
            titles["variant"] = settings.variant
            self._rewrites = Rewrites.read(variants, self._reads, titles, options.get("image_root"))
            with_images.append(self._rewrites.with_images)
        self._given = {
            plan.origin: self._rewrites.variants.pair(plan, target.examples, self._curated)
            for plan in plans
            if self._rewrites and plan.priority.variant
        }
        self._digests = {path: digest for table in with_images for path, digest in _digests(table).items()}

    def run(self, labeler: Labeler, out: Path | None, ranks: Ranks, signals: Signals) -> Experiment:
        target, examples, seed = self.target, self.target.examples, self.target.audit.seed
        model, settings = target.load(ranks)
        encode = CaseEncoder(model, settings.model, target.load_options(ranks))
        pool = CasePool(examples, self._reads, encode.prompt, [*self.cohort.clusters], [*self._curated], seed)
        varying = Varying(pool, self._curated, seed)
        pairings = [
            varying.adopt(self._given[plan.origin], self._rewrites.changes)
            if self._rewrites and plan.priority.variant
            else varying.perturb(plan, scope)
            for plan, scope in zip(self._plans, self._scopes, strict=True)
        ]
        varying.drop_changed_content(pairings, labeler)
        sides = varying.sides
        used = sorted({side for one in pairings for pair in one.pairs for side in (pair.before, pair.after)})
        encoded = encode([sides[side] for side in used])
        # By what the model is given: equal sources, and changes that its tokenizer undoes, are asked once.
        keys = dict(zip(used, map(self._key, encoded), strict=True))
        sources = dict(zip(keys.values(), encoded, strict=True))
        model_hash = ranks.on_main(model.fingerprint)
        saved = out and out / OUTPUTS / _identity(settings, model_hash)
        decoding = Decoding(model, settings.generation, ranks, signals)
        texts = decoding.run(
            "predict", lambda _, batch: model.generate(batch, settings.generation), sources, saved
        )
        written = dict(zip(sources, texts, strict=True))
        outputs = {
            "source": [side.source for side in sides],
            "reference": [side.reference for side in sides],
            "prediction": [written[keys[side]] if side in keys else "" for side in range(len(sides))],
        }
        overlap = target.saved.overlap(examples, self._data, target.audit.cluster)
        provenance = describe_predictions(
            self._name, model_hash, target.saved.recipe, settings.generation, overlap
        )
        provenance["generation"]["precision"] = settings.precision
        provenance |= {
            "data": {"name": examples.name, "hash": table_hash(examples)},
            "predicted": len(sources),
        }
        warnings = list(self._rewrites.variants.warnings(self._plans)) if self._rewrites else []
        if cut := sum(source.truncated for source in sources.values()):
            warnings.append(
                f"The model saw {cut:,} of {len(sources):,} inputs cut short. A variant may lose its "
                "change to the cut, or push a finding past it."
            )
        table = read_table(pd.DataFrame(outputs)) if sides else examples.take([]).with_columns(outputs)
        return Experiment(self.cohort, table, pairings, provenance, warnings)

    def _key(self, source: Encoded) -> str:
        seen: list[Any] = [source.tokens]
        if isinstance(source, ImageInput):
            seen += [
                source.words,
                [self._digests[path] for path in source.paths],
                [one.key for one in source.edits],
            ]
        return content_hash(seen)[:32]


def _check_needs_no_table(plan: PriorityPlan, *, has_variants: bool) -> None:
    if not plan.priority.needs_predictions:
        key = "score" if plan.priority.score else "decision"
        raise InputError(
            f"{plan.origin}: '{key}' names a column of results that are already made. "
            "With a model, leave it out."
        )
    if plan.priority.variant and not has_variants:
        raise InputError(
            f"{plan.origin}: 'variant' needs a table of your own variants. Give it with --variants."
        )


def _digests(table: Table) -> dict[str, str]:
    """Each image's hash by its path. Every one is decoded, so that a bad file shows now."""
    if len(table) == 0:
        return {}
    rows = zip(images_of(table), check_images(table, {}).text(IMAGE_HASHES), strict=True)
    return {path: digest for paths, own in rows for path, digest in zip(paths, own.split("|"), strict=True)}


def _identity(settings: EvaluationSettings, model_hash: str) -> str:
    """All that an output depends on, other than its input."""
    model = settings.model.model_dump(include={"chat", "load_in_4bit"})
    generation = settings.generation.model_dump(exclude=FREE_GENERATION_KEYS)
    return content_hash([model_hash, model, generation, settings.precision, __version__])[:16]
