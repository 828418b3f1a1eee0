"""A stress test with a model: vary each case, predict each distinct input once, and keep the outputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from genfair.auditing.cohort import Cohort
from genfair.config.evaluation import EvaluationSettings
from genfair.config.stress import StressSettings
from genfair.data import names
from genfair.data.columns import checked_texts, refuse_footer
from genfair.data.images import IMAGE_HASHES, check_images, image_folder, image_paths, images_of
from genfair.data.tables import Source, Table, read_table, table_hash
from genfair.errors import InputError
from genfair.files import content_hash
from genfair.inference.examples import Task
from genfair.inference.opening import open_target
from genfair.inference.protocol import Model, Target
from genfair.inference.stage import output_columns
from genfair.perturbations import Case, CasePool, SkipError
from genfair.progress import collect_warnings
from genfair.robustness.decisions import curated_rows
from genfair.robustness.pairs import PairedOutputs, Pairing, VariantPair, VariantTable
from genfair.robustness.priorities import CheckedPriority, checked_scorer, score_names


@contextmanager
def under_test(
    model: Model,
    data: Source,
    priorities: Sequence[CheckedPriority],
    settings: StressSettings,
    options: Mapping[str, Any],
    out: Path | None,
) -> Iterator["ModelUnderTest"]:
    _check_priorities(priorities, has_variants="variants" in options)
    shared = {key: value for key, value in options.items() if key != "variants"}
    needs_references = bool(options.get("adjust")) or any(each.needs_references for each in priorities)
    task = Task("stress", data, shared, needs_references)
    with ExitStack() as held:
        with collect_warnings() as from_reading:
            target = held.enter_context(open_target(model, task, out or Path()))
        yield ModelUnderTest(target, task, priorities, settings, options, from_reading)


class ModelUnderTest:
    """Making one checks all that needs no weights and no server. `predict` loads or calls the model."""

    def __init__(
        self,
        target: Target,
        task: Task,
        priorities: Sequence[CheckedPriority],
        settings: StressSettings,
        options: Mapping[str, Any],
        warnings: Sequence[str],
    ) -> None:
        self._target, examples = target, target.examples
        self._audit, inherited = task.audit(examples, target.recipe, score_names(priorities))
        self._digests: dict[str, str] = {}
        with collect_warnings() as from_reading:
            self._reads = target.inputs_read()
            _check_perturbations(priorities, examples, self._reads)
            self._cohort, self._curated = Cohort.of(examples, self._audit), curated_rows(examples)
            variants = self._read_variants(options, settings.variant) if "variants" in options else None
            self._pairings = [
                variants.pair(each, examples, range(len(examples)))
                if variants and each.variant
                else Pairing(each, examples)
                for each in priorities
            ]
            if "images" in self._reads:
                self._hash_images(examples)
        self._warnings = [
            *(variants.warnings(priorities) if variants else ()),
            *warnings,
            *inherited,
            *from_reading,
        ]
        self.ranks = target.start()
        self._scorer = checked_scorer(priorities, examples, self._audit)

    def predict(self, out: Path | None) -> PairedOutputs:
        examples, writer = self._target.examples, self._target.writer()
        clusters, curated = list(self._cohort.clusters), list(self._curated)
        inputs = self._make_pairs(
            CasePool(examples, self._reads, writer.stated_prompt, clusters, curated, self._audit.seed)
        )
        encoded = writer.encode_cases(inputs)
        # By what the model is given, so that a change which its tokenizer undoes costs nothing.
        keys = [content_hash(writer.content(source, self._digests))[:32] for source in encoded]
        sources, model_hash = dict(zip(keys, encoded, strict=True)), self.ranks.on_main(writer.fingerprint)
        saved = out and out / "outputs" / writer.settings.output_key(model_hash)
        with collect_warnings() as from_model:
            written = dict(zip(sources, writer.complete(sources, saved), strict=True))
        self._warnings += [*writer.inspect(examples, references=False)[1], *from_model]
        columns = {name: [getattr(case, name) for case in inputs] for name in ("source", "reference")}
        columns |= output_columns([written[key] for key in keys])
        table = examples.take([case.row for case in inputs])
        table = table.with_columns(columns, drop=table.spellings_of(*columns))

        provenance = writer.provenance(model_hash)
        if isinstance(writer.settings, EvaluationSettings):
            provenance["generation"]["precision"] = writer.settings.precision
        provenance |= {
            "data": {"name": examples.name, "hash": table_hash(examples)},
            "predicted": len(sources),
        }
        if cut := sum(source.truncated for source in sources.values()):
            self._warnings.append(
                f"{cut:,} of {len(sources):,} inputs have more images or text than the model takes, so it "
                "may not see all that a variant changes."
                if writer.reads_images
                else f"The model saw {cut:,} of {len(sources):,} inputs cut short. A variant may lose its "
                "change to the cut, or push a finding past it."
            )
        return PairedOutputs(self._cohort, table, self._pairings, self._scorer, provenance, self._warnings)

    def _make_pairs(self, pool: CasePool) -> list[Case]:
        """Give each pairing its pairs, and return the distinct inputs to which they point."""
        drawn = [(pairing, *each) for pairing in self._pairings for each in self._vary(pairing, pool)]
        # For each pair, the sources that must state the same findings. Otherwise another output is right.
        alike = [
            {pool.cases[pair.case].source, before.source, after.source}
            if pairing.priority.check_content and not pairing.priority.removes_input
            else set()
            for pairing, pair, before, after in drawn
        ]
        texts = list({text for sources in alike if len(sources) > 1 for text in sources})
        # An observation that is denied and one that is not mentioned are both absent.
        labels = np.nan_to_num(self._scorer.tools.labeler.label(texts)).astype(np.int8)
        findings = dict(zip(texts, map(bytes, labels), strict=True))
        rows: dict[Case, int] = {}
        for (pairing, pair, before, after), sources in zip(drawn, alike, strict=True):
            if replace(after, reference=before.reference) == before:
                # It could not flip, and would only dilute the rate.
                pairing.leave_out(pair.curated, "unchanged", "the variant equals the original")
            elif len(set(map(findings.get, sources))) > 1:
                pairing.leave_out(pair.curated, "dropped", "the labeler reads other findings in the variant")
            else:
                first, second = (rows.setdefault(case, len(rows)) for case in (before, after))
                pairing.pairs.append(pair._replace(before=first, after=second))
        return list(rows)

    def _vary(self, pairing: Pairing, pool: CasePool) -> Iterator[tuple[VariantPair, Case, Case]]:
        """Each pair with its two inputs: from the user's own variants, or else from perturbations."""
        priority, own, pairing.pairs = pairing.priority, pairing.pairs, []
        for pair in own:
            yield pair, pool.cases[pair.case], replace(pool.cases[pair.case], **self._changes[pair.after])
        cases = [case for case in pool.cases if pairing.scope[case.row]]
        swaps = any(each.name == "other_patient" for each in priority.perturbations)
        for perturbation, case, draw in product(priority.perturbations, cases, range(priority.repeats)):
            partner = pool.partners.get(case.row) if swaps else None
            pair = VariantPair(case.row, perturbation.label, bool(self._curated[case.row]), partner=partner)
            try:
                yield pair, *perturbation(case, f"{self._audit.seed} {draw}")
            except SkipError as skip:
                pairing.leave_out(pair.curated, "skipped", str(skip))

    def _read_variants(self, options: Mapping[str, Any], label_column: str) -> VariantTable:
        """Read --variants, and note the fields of its case that each row's filled cells replace."""
        source = options["variants"]
        table = read_table(source, ["id", label_column])
        refuse_footer(table)

        def find(name: str, *usual: str) -> str | None:
            return table.find_any((options.get(name) or name, name, *usual))

        columns: dict[str, list[Any]] = {}
        if "source" in self._reads and (title := find("source")):
            columns["source"] = [text if text.strip() else "" for text in checked_texts(table, title)]
        if "images" in self._reads and (title := find("images", *names.IMAGES)):
            root = image_folder(source, options.get("image_root"))
            columns["images"] = paths = list(map(tuple, image_paths(table, title, root)))
            self._hash_images(table.with_columns({"images": paths}).take(list(map(bool, paths))))
        inputs = " or ".join(f"'{name}'" for name in ("source", "images") if name in self._reads)
        if not columns:
            raise InputError(f"{table.name} has no column {inputs}. Give each variant its input there.")
        for row, cells in enumerate(zip(*columns.values(), strict=True)):
            if not any(cells):
                raise InputError(f"{table.where(row)}: {inputs} is empty. Fill it in, or remove the row.")
        if title := find("reference", *names.REFERENCE):
            columns["reference"] = [text.strip() for text in checked_texts(table, title)]
        self._changes = [
            {name: own[row] for name, own in columns.items() if own[row]} for row in range(len(table))
        ]
        return VariantTable(table, [find("id") or "id"], label_column)

    def _hash_images(self, table: Table) -> None:
        """Every image is decoded, so that a bad file shows before the model loads."""
        if len(table):
            for paths, digests in zip(
                images_of(table), check_images(table, {}).text(IMAGE_HASHES), strict=True
            ):
                self._digests.update(zip(paths, digests.split("|"), strict=True))


def _check_priorities(priorities: Sequence[CheckedPriority], *, has_variants: bool) -> None:
    for priority in priorities:
        if not priority.needs_predictions:
            raise InputError(
                f"{priority.origin}: '{'score' if priority.score else 'decision'}' names a column of results "
                "that are already made. With a model, leave it out."
            )
        if priority.variant and not has_variants:
            raise InputError(
                f"{priority.origin}: 'variant' needs a table of your own variants. Give it with --variants."
            )
    if has_variants and not any(priority.variant for priority in priorities):
        raise InputError("--variants is given, but no priority tests them. Name them under 'variant'.")


def _check_perturbations(priorities: Sequence[CheckedPriority], cases: Table, reads: frozenset[str]) -> None:
    for priority in priorities:
        for perturbation in priority.perturbations:
            perturbation.check_inputs(reads, priority.origin)
            # The built-in specification asks for sites, which not every table has.
            for column in perturbation.columns if perturbation.label != perturbation.name else ():
                cases.require(column, f"{priority.origin} names it for {perturbation.name}.")
