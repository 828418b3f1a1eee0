"""An audit by group at each evaluation of transformers' `Trainer`, and of the trainers built on it."""

import copy
import math
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from accelerate.utils import broadcast_object_list, gather_object
from pydantic import PositiveInt
from transformers import TrainerCallback

from genfair.auditing.audit import audit, check_auditable
from genfair.auditing.cohort import Cohort
from genfair.auditing.results import Audit
from genfair.auditing.scoring import TableScorer
from genfair.auditing.sources import Request
from genfair.config.options import AuditOptions
from genfair.config.recipe import GenerationSettings, TokenLimit
from genfair.config.settings import Name, Settings
from genfair.data.finish_reasons import FINISH_REASON, LENGTH, STOP
from genfair.errors import InputError, suggest
from genfair.fairness.attribute import Attribute
from genfair.integrations.held_out import read_held_out
from genfair.integrations.writer import TrainerWriter
from genfair.progress import collect_warnings, log

PREFIX = "eval_audit/"
_HIT_LIMIT = f"{PREFIX}hit_limit"
_OTHER_WAY = "Use DDP, or run genfair.evaluate on a checkpoint."


class CallbackSettings(Settings):
    source: Name | None
    prompt: Name | None
    chat: bool
    max_source_tokens: TokenLimit | None
    max_tokens: PositiveInt
    beams: PositiveInt
    batch_size: PositiveInt


class AuditCallback(TrainerCallback):
    """Audits held-out examples by group while transformers' `Trainer` or TRL's `SFTTrainer` trains.

        trainer.add_callback(genfair.AuditCallback(trainer, validation, by="sex", metric="rougeL"))

    It runs at each evaluation or, if the trainer makes none, after each epoch, and does not change training.
    For each metric it logs `eval_audit/METRIC`, and under `eval_audit/METRIC/ATTRIBUTE/` the `mfd`, the
    `worst` group's score, and each `group/NAME`. Any of these can be the `metric_for_best_model`.

    Args:
        trainer: the trainer that the callback is then added to.
        data: held-out examples, as a DataFrame, a Dataset or a file: sources, references and attributes.
        source: the column that the model reads: texts, or conversations. Default: source, prompt or messages.
        prompt: what a text is put in, as in "summarize: {source}". It must be the prompt of training.
        chat: whether to give each text as a user's turn, in the chat template. Conversations always take it.
        max_source_tokens: longer sources are cut. Default: what the model's positions allow.
        max_tokens: the longest output.
        beams: 1 decodes greedily.
        batch_size: examples decoded at once on each rank. Default: `per_device_eval_batch_size`.
        tokenizer: the trainer's `processing_class` by default.
        **options: the keywords of `genfair.audit`, such as `by`, `metric` and `reference`.

    Attributes:
        audit: the latest audit, with its intervals and verdicts.
        predictions: the examples, with the latest `prediction` and `finish_reason` in place of their sources.
    """

    def __init__(
        self,
        trainer: Any,
        data: Any,
        *,
        source: str | None = None,
        prompt: str | None = None,
        chat: bool = False,
        max_source_tokens: int | None = None,
        max_tokens: int = 128,
        beams: int = 1,
        batch_size: int | None = None,
        tokenizer: Any = None,
        **options: Unpack[AuditOptions],
    ) -> None:
        _check_trainer(trainer)
        given = {"source": source, "prompt": prompt, "chat": chat, "max_source_tokens": max_source_tokens}
        given |= {"max_tokens": max_tokens, "beams": beams}
        given["batch_size"] = trainer.args.per_device_eval_batch_size if batch_size is None else batch_size
        self._trainer, self._settings = trainer, CallbackSettings.parse(given, "AuditCallback")
        for name in ("prediction", "examples", "score", "fail_on", "floor"):
            if options.get(name):
                raise InputError(f"AuditCallback: '{name}' does not apply during training. Leave it out.")
        self._examples = read_held_out(data, source, options.pop("reference", None))
        self._options, self._warned = options, set[str]()
        self.audit: Audit | None = None
        self.predictions: pd.DataFrame | None = None
        self._figures: dict[str, float] = {}
        self._is_training, self._audited_step = False, -1

        generation = GenerationSettings(beams=self._settings.beams, max_tokens=self._settings.max_tokens)
        with self._undisturbed() as model, collect_warnings() as warnings:
            self._writer = TrainerWriter(model, _tokenizer_of(trainer, tokenizer), generation)
            self._prompts = self._writer.encode(
                self._examples, prompt, chat, self._settings.max_source_tokens
            )
            self._check_best_metric(self._check_audit(warnings))
        self._warn(warnings)

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._is_training, self._audited_step = True, -1
        # Early stopping and a notebook's table read an evaluation's metrics, so these must be there first.
        handler = self._trainer.callback_handler
        if not any(each is self for each in handler.callbacks):
            raise InputError("This AuditCallback was made for another trainer. Make one for each.")
        handler.callbacks = [self, *(each for each in handler.callbacks if each is not self)]

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._is_training = False

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.eval_strategy == "no":
            self._run(state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # With several sets for evaluation, a step has this event once for each.
        if not self._is_training or self._audited_step != state.global_step:
            self._run(state, control)
        kwargs["metrics"].update(self._figures)

    def _run(self, state: Any, control: Any) -> None:
        accelerator, should_log = self._trainer.accelerator, control.should_log
        with self._undisturbed() as model:
            own = range(len(self._prompts))[accelerator.process_index :: accelerator.num_processes]
            with accelerator.autocast():
                written = self._writer.write(
                    model, [self._prompts[row] for row in own], self._settings.batch_size
                )
            by_row = dict(gather_object(list(zip(own, written, strict=True))))
            outputs = [by_row[row] for row in range(len(self._prompts))]
            reasons = [LENGTH if output.hit_limit else STOP for output in outputs]
            self.predictions = self._with_predictions(self._writer.answers(outputs), reasons)
            self.audit = self._audit_on_main(self.predictions)
            self._figures = _figures(self.audit.to_dict()) | {
                _HIT_LIMIT: reasons.count(LENGTH) / len(reasons)
            }
            # In eval mode, or TRL's trainers would take this for the moment to log their training metrics.
            self._trainer.log(dict(self._figures))
        control.should_log, self._audited_step = should_log, state.global_step
        self._warn(self.audit.warnings)

    def _with_predictions(self, texts: list[str], reasons: list[str]) -> pd.DataFrame:
        return self._examples.with_columns(
            {"prediction": texts, FINISH_REASON: reasons}, drop=["source"]
        ).frame

    def _audit_on_main(self, predictions: pd.DataFrame) -> Audit:
        """All ranks get one result, since each decides from it whether to save and whether to stop."""
        outcome: list[Audit | InputError | None] = [None]
        if self._trainer.accelerator.is_main_process:
            try:
                outcome[0] = audit(predictions, **self._options)
            except InputError as error:
                outcome[0] = error
        (result,) = broadcast_object_list(outcome)
        if not isinstance(result, Audit):
            raise result
        return result

    def _check_audit(self, warnings: list[str]) -> dict[str, bool]:
        """Try the audit's settings. For each figure that will be logged, return whether higher is better."""
        trial = self._with_predictions(self._examples.text("reference"), [STOP] * len(self._examples))
        request = Request.of([trial], self._options)
        settings, table = request.settings, request.load([trial])
        if not settings.by:
            raise InputError("AuditCallback needs groups. Name them, as in by='sex'.")
        check_auditable(table, settings)
        cohort, figures = Cohort.of(table, settings), {_HIT_LIMIT: False}
        scales = {name: each.scale for name, each in TableScorer(table, settings).metrics.items()}
        for name, grouping in cohort.groupings.items():
            sizes = Attribute(grouping, cohort.clusters, settings.min_group).sizes
            if not (is_compared := sum(not size.too_small for size in sizes.values()) >= 2):
                warnings.append(
                    f"Fewer than two groups of {name} have {settings.min_group} patients, so its MFD and "
                    "worst group are NaN. Give more examples, or a lower min_group."
                )
            for metric, scale in scales.items():
                start, ends = f"{PREFIX}{metric}", [f"group/{label}" for label in sizes]
                scores = [start, *(f"{start}/{name}/{end}" for end in ends)]
                figures |= dict.fromkeys(scores, not scale.lower_is_better)
                if is_compared:
                    figures |= {
                        f"{start}/{name}/worst": not scale.lower_is_better,
                        f"{start}/{name}/mfd": False,
                    }
        return figures

    def _check_best_metric(self, figures: Mapping[str, bool]) -> None:
        args = self._trainer.args
        name = f"eval_{(args.metric_for_best_model or '').removeprefix('eval_')}"
        if not name.startswith(PREFIX):
            return
        if name not in figures:
            raise InputError(
                f"metric_for_best_model is '{name}', which this audit cannot give. {suggest(name, figures)} "
                "An MFD and a worst group need two groups of min_group patients."
            )
        if bool(args.greater_is_better) != figures[name]:
            raise InputError(
                f"A {'higher' if figures[name] else 'lower'} '{name}' is better, so the trainer would keep "
                f"the worst checkpoint. Set greater_is_better={figures[name]}."
            )

    def _warn(self, messages: list[str]) -> None:
        for message in messages:
            # An audit's warnings come back at each evaluation with other counts.
            if (kind := "".join(filter(str.isalpha, message))) not in self._warned:
                self._warned.add(kind)
                if self._trainer.accelerator.is_main_process:
                    log.warning("%s", message)

    @contextmanager
    def _undisturbed(self) -> Iterator[Any]:
        """Yield the model in eval mode. Each module's mode, and every random state, are then put back."""
        accelerator = self._trainer.accelerator
        model, device = accelerator.unwrap_model(self._trainer.model), accelerator.device
        modes = {module: module.training for module in model.modules()}
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                yield model.eval()
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            for module, was_training in modes.items():
                module.training = was_training


def _check_trainer(trainer: Any) -> None:
    if not hasattr(trainer, "callback_handler"):
        raise InputError(
            "AuditCallback takes the trainer first: trainer.add_callback(AuditCallback(trainer, data))."
        )
    accelerator = trainer.accelerator
    plugin = getattr(accelerator.state, "deepspeed_plugin", None)
    layout = getattr(accelerator, "parallelism_config", None)
    splits = {
        "ZeRO-3": plugin and plugin.zero_stage == 3,
        "FSDP": trainer.is_fsdp_enabled or trainer.is_fsdp_xla_enabled,
        "tensor or context parallelism": layout and layout.non_data_parallel_size > 1,
    }
    for name, is_used in splits.items():
        if is_used:
            raise InputError(
                f"AuditCallback decodes on each rank alone, which {name} rules out. {_OTHER_WAY}"
            )
    if not hasattr(trainer.model, "can_generate") or not trainer.model.can_generate():
        raise InputError("The trainer's model writes no text. AuditCallback needs one that has `generate`.")


def _tokenizer_of(trainer: Any, given: Any) -> Any:
    processor = trainer.processing_class if given is None else given
    if not hasattr(tokenizer := getattr(processor, "tokenizer", processor), "added_tokens_decoder"):
        raise InputError("The trainer has no tokenizer. Give it a processing_class, or give tokenizer= here.")
    if tokenizer is not processor and getattr(processor, "chat_template", None):
        tokenizer = copy.copy(tokenizer)
        tokenizer.chat_template = processor.chat_template
    return tokenizer


def _figures(data: Mapping[str, Any]) -> dict[str, float]:
    """An audit as numbers by name. One that is undefined is NaN, so that every evaluation has every name."""
    figures = dict(data["overall"])
    for name, attribute in data["attributes"].items():
        for metric, result in attribute["metrics"].items():
            scores = {label: group["scores"][metric] for label, group in attribute["groups"].items()}
            figures |= {f"{metric}/{name}/mfd": result["mfd"]}
            figures |= {f"{metric}/{name}/worst": scores.get(result["worst_group"])}
            figures |= {f"{metric}/{name}/group/{label}": score for label, score in scores.items()}
    return {PREFIX + name: math.nan if value is None else value for name, value in figures.items()}
