"""A model's card: what it says, and when it may be replaced."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import ModelCard, ModelCardData

from genfair.cards import snippets
from genfair.cards.audit_section import NOT_AUDITED
from genfair.cards.hyperparameters import public_settings
from genfair.config.model import SOURCE_SLOT
from genfair.config.recipe import Recipe
from genfair.files import content_hash, write_text
from genfair.models import load_model
from genfair.models.hub import Repository
from genfair.models.pretrained import Pretrained
from genfair.models.protocol import LoadOptions, TextGenerator
from genfair.progress import log
from genfair.report.exports import markdown_text
from genfair.report.wording import paragraph
from genfair.runs.artifacts import MODEL_CARD

_SEAL = "\n<!-- Written by GenFair, which replaces this file only while it is unedited: {} -->\n"
_YAML: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 110}
# Losing one of these changes a dose or a measurement. They are fixed, so that none comes from the data.
_SIGNS = "< > ≤ ≥ ~ ± % + / ^ ° µ"
_METHODS = {
    "ce": "cross-entropy",
    "selective": "selective optimization (arXiv 2504.17279), which learns from each batch's hardest examples",
    "reweight": "cross-entropy, weighted so that all groups count alike",
    "oversample": "cross-entropy, with all groups drawn equally often",
    "group_dro": "GroupDRO, which shifts weight to the groups of highest loss",
}


@dataclass(frozen=True)
class Card:
    """The card of a saved model. A run writes it before its audit and after, and describes the model once."""

    folder: Path
    recipe: Recipe
    origins: Sequence[str]
    """The names under which its base model, and then any other part of it, have just been loaded."""
    adapter_base: str | None = None
    """If the folder holds an adapter, where its base is."""

    def write(self, audit: Callable[[], str]) -> None:
        """`audit` gives that section's Markdown. A README that is the user's, or has been edited, stays."""
        if ((path := self.folder / MODEL_CARD).exists() or path.is_symlink()) and _unedited(path) is None:
            log.info("%s is not as GenFair wrote it, so it is left as it is.", path)
            return
        before, after = self._around_audit
        card = ModelCard(before + _section("Audit", audit().strip()) + after).content
        write_text(path, card + _SEAL.format(content_hash(card)))

    @cached_property
    def _around_audit(self) -> tuple[str, str]:
        recipe, origins, model = self.recipe, self.origins, self._load_shapes()
        new = recipe.model.name if recipe.model.is_new else None
        # A name that has just loaded, and is not on this disk, is on the hub.
        on_hub = [name for name in origins if name != new and not Path(name).exists()]
        base = origins[0] if origins[0] in on_hub else None
        title = f"{markdown_text(base)}, fine-tuned with GenFair" if base else "A model trained with GenFair"
        settings = yaml.safe_dump(public_settings(recipe, {new, *on_hub}), **_YAML)
        return (
            f"---\n{_metadata(model, base).to_yaml()}\n---\n\n# {title}\n"
            + _section("Task", _task(model, recipe, base, is_new=origins[0] == new))
            + _section("Use", _use(model, recipe, self.folder)),
            _section("Limits", "\n".join(f"- {sentence}" for sentence in _limits(model, recipe)))
            + _section("Hyperparameters", _fenced(settings, "yaml")),
        )

    def _load_shapes(self) -> TextGenerator:
        recipe, base = self.recipe, self.adapter_base
        location = {"name": str(self.folder), "revision": None, "base": base, "lora": None}
        settings = recipe.model.model_copy(update=location | ({} if base else {"load_in_4bit": False}))
        limits = recipe.data.max_source_tokens, recipe.data.max_target_tokens
        return load_model(settings, LoadOptions(*limits, recipe.training.precision, device="meta"))


def write_merged_card(folder: Path, recipe: Recipe, adapter: Repository, base: str) -> None:
    """The card of `adapter`, once it is merged into `base` in `folder`. It takes over the adapter's audit."""
    stated = (path := adapter.file(MODEL_CARD)) and _unedited(path)
    # A prompt, which may hold any heading, comes before the audit. Later texts are escaped or indented.
    audit = (stated or "").rpartition("\n## Audit\n")[2].partition("\n## Limits\n")[0].strip() or NOT_AUDITED
    if NOT_AUDITED not in audit:
        change = (
            "It was trained on 4-bit weights, so merging changes its outputs"
            if recipe.model.load_in_4bit
            else "Merging can change outputs by rounding"
        )
        audit = f"**This is the audit of the adapter, before it was merged.** {change}.\n\n{audit}"
    Card(folder, recipe, [base]).write(lambda: audit)


def _unedited(path: Path) -> str | None:
    """The card without its seal, if the file is exactly as it was written."""
    with suppress(OSError, UnicodeError):
        text = path.read_bytes().decode()
        card = text[: -len(_SEAL.format(content_hash("")))]
        if text == card + _SEAL.format(content_hash(card)):
            return card
    return None


def _metadata(model: Any, base: str | None) -> ModelCardData:
    is_adapter, is_r2gen = model.adapter_base is not None, not isinstance(model, Pretrained)
    task = "image-to-text" if is_r2gen else "image-text-to-text" if model.reads_images else "text-generation"
    return ModelCardData(
        base_model=base,
        base_model_relation=base and ("adapter" if is_adapter else "finetune"),
        library_name="genfair" if is_r2gen else "peft" if is_adapter else "transformers",
        pipeline_tag=task,
        tags=["genfair", "medical"],
    )


def _task(model: Any, recipe: Recipe, base: str | None, *, is_new: bool) -> str:
    columns, reads = {key: markdown_text(title) for key, title in recipe.data.columns}, []
    if model.reads_images:
        reads.append(f"a study's images (the column “{columns['images']}”)")
    if has_source := SOURCE_SLOT in (model.prompt or ""):
        reads.append(f"a text (the column “{columns['source']}”)")
    kind = markdown_text(model.network.config.model_type) if isinstance(model, Pretrained) else "R2Gen"
    start = f"started from {markdown_text(base) if base else 'a local checkpoint'}"
    if is_new:
        start = f"started from random weights{'' if recipe.model.scratch else ', apart from any backbone'}"
    method, group = recipe.objective.method, recipe.group_labels
    facts = paragraph(
        f"It reads {' and '.join(reads)}, and was trained to write the column “{columns['reference']}”.",
        f"It is {'an adapter for ' if model.adapter_base else ''}a model of the type {kind}, and {start}.",
        f"GenFair trained it by {_METHODS.get(method, method)}.",
        f"Training saw the groups of {markdown_text(group)}." if group else "Training saw no group labels.",
    )
    if model.prompt in (None, "", SOURCE_SLOT):
        return facts
    slot = f", with the text in place of `{SOURCE_SLOT}`" if has_source else ""
    return f"{facts}\n\nIts prompt{slot}:\n\n{_fenced(model.prompt, 'text')}"


def _use(model: Any, recipe: Recipe, folder: Path) -> str:
    if not isinstance(model, Pretrained):
        note = "R2Gen is not one of transformers' models, so it runs through GenFair."
        return f"{note}\n\n{_fenced(snippets.R2GEN, 'python')}"
    notes = [
        "This needs no GenFair, and writes what GenFair does, up to rounding.",
        "The decoding settings are in `generation_config.json`.",
    ]
    if samples := recipe.generation.consensus:
        notes[0] = (
            f"This needs no GenFair, and decodes greedily. **The audit is of the consensus of {samples} "
            "samples**, which `genfair predict` writes."
        )
    if model.adapter_base:
        notes.append("`adapter_config.json` says where the base model is. If that has moved, correct it.")
    if SOURCE_SLOT in (model.prompt or ""):
        notes.append("Unlike GenFair, it takes a mark such as `</s>` within a source for a control token.")
    if model.reads_images:
        notes.append("It reads 8-bit pictures, so convert DICOM and 16-bit images first.")
    return f"{paragraph(*notes)}\n\n{_fenced(snippets.snippet(model, recipe, folder), 'python')}"


def _limits(model: Any, recipe: Recipe) -> Iterator[str]:
    yield (
        "It is not a medical device. It can miss findings and invent them, so a clinician must check what it "
        "writes."
    )
    yield (
        "An audit speaks for its own patients, groups and metrics alone, and for one training seed. Audit "
        "the model again on your own patients."
    )
    yield (
        "Metrics compare an output with a reference, and do not establish that it is right. Groups can also "
        "differ in their cases, so a gap need not be caused by the group."
    )
    longest = recipe.generation.max_tokens or model.max_target_tokens
    if SOURCE_SLOT in (model.prompt or ""):
        yield f"It reads at most {model.max_source_tokens:,} tokens of text, and cuts a longer source."
    yield f"It writes at most {longest:,} tokens."
    if isinstance(model, Pretrained) and (lost := sorted(model.lost_characters([_SIGNS])[0])):
        signs = markdown_text(" ".join(lost))
        yield f"Its tokenizer loses these signs, so it can neither read nor write them: {signs}"
    if recipe.model.is_new:
        yield "Its vocabulary is made from the training texts, so check it for names before you share it."
    yield (
        "A model can repeat what it was trained on. This card holds no training text, but the weights may, "
        "so the terms of the data and of the base model still apply."
    )


def _section(heading: str, text: str) -> str:
    return f"\n## {heading}\n\n{text}\n"


def _fenced(text: str, language: str) -> str:
    """A block of code that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"
