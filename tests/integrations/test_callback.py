import json
import math
import random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from rouge_score.rouge_scorer import RougeScorer

import genfair
from genfair.config.recipe import GenerationSettings
from genfair.integrations.writer import TrainerWriter
from genfair.models.protocol import Output
from testbed.launching import Forked
from testbed.trainers import ARGUMENTS, AUDIT, CHAT, HELD_OUT, PROMPT, TRAIN, one_by_one, plain_trainer

PROMPTS = [PROMPT.format(source=source) for source in HELD_OUT.source]
OVERALL = "eval_audit/rougeL"


def attach(trainer, examples=HELD_OUT, **options):
    callback = genfair.AuditCallback(trainer, examples, **({"prompt": PROMPT} | AUDIT | options))
    trainer.add_callback(callback)
    return callback


def audits(trainer):
    return [line for line in trainer.state.log_history if OVERALL in line]


def assert_figures(logged, predictions):
    """Against Google's ROUGE, and pandas' means."""
    scorer = RougeScorer(["rougeL"], use_stemmer=True)
    pairs = zip(HELD_OUT.reference, predictions, strict=True)
    scores = pd.Series([scorer.score(*pair)["rougeL"].fmeasure for pair in pairs], HELD_OUT.index)
    female, male = scores.groupby(HELD_OUT.sex).mean()
    expected = {"": scores.mean(), "/sex/group/female": female, "/sex/group/male": male}
    expected |= {"/sex/mfd": abs(female - male), "/sex/worst": min(female, male)}
    assert female != male
    assert {end: logged[OVERALL + end] for end in expected} == pytest.approx(expected)


class Tracker(transformers.TrainerCallback):
    """Trackers come before a user's callbacks, and hear of metrics through `on_log` alone."""

    def __init__(self):
        self.lines = []

    def on_log(self, args, state, control, logs, **kwargs):
        self.lines.append(dict(logs))


def drawing(predictions, references):
    return [random.random() + np.random.rand() + torch.rand(()).item() for _ in predictions]


def outcome(trainer):
    """All that a callback could have disturbed."""
    trainer.train()
    timed = ("runtime", "per_second")
    history = [
        {key: value for key, value in line.items() if not key.endswith(timed)}
        for line in trainer.state.log_history
        if OVERALL not in line
    ]
    return {
        "weights": {name: weight.tolist() for name, weight in trainer.model.state_dict().items()},
        "history": history,
        "modes": [module.training for module in trainer.model.modules()],
        "random": (random.random(), np.random.rand(), torch.rand(()).item()),
        "settings": (trainer.processing_class.padding_side, trainer.model.generation_config.to_dict()),
    }


@pytest.mark.parametrize(("name", "strategy", "beams"), [("bart", "epoch", 2), ("llama", "no", 1)])
def test_a_trainer_logs_the_audit_and_trains_as_it_would_without(tiny_model, tmp_path, name, strategy, beams):
    arguments = {"eval_strategy": strategy, "learning_rate": 0.01 if name == "bart" else 0.002}
    alone = outcome(plain_trainer(tiny_model(name), tmp_path, **arguments))
    trainer = plain_trainer(tiny_model(name), tmp_path, [tracker := Tracker()], **arguments)
    callback = attach(trainer, metric=["rougeL", drawing], beams=beams)
    assert outcome(trainer) == alone
    assert [line["epoch"] for line in audits(trainer)] == [1, 2]
    expected = one_by_one(trainer.model, trainer.processing_class, PROMPTS, num_beams=beams)
    assert callback.predictions.prediction.tolist() == expected
    assert_figures([line for line in tracker.lines if OVERALL in line][-1], expected)
    assert (
        callback.audit.by_group.loc[("sex", "male"), "rougeL"]
        == audits(trainer)[-1][f"{OVERALL}/sex/group/male"]
    )


@pytest.mark.parametrize("layout", ["text", "turns", "messages"])
def test_sft_with_an_adapter_and_gradient_checkpointing(tiny_model, tmp_path, layout):
    trl, datasets, peft = map(pytest.importorskip, ("trl", "datasets", "peft"))

    def dataset(frame):
        rows = []
        for row in frame.itertuples():
            asked, answer = (
                [{"role": "user", "content": row.source}],
                [{"role": "assistant", "content": row.reference}],
            )
            texts = {
                "text": {"prompt": PROMPT.format(source=row.source), "completion": f" {row.reference}"},
                "turns": {"prompt": asked, "completion": answer},
                "messages": {"messages": asked + answer},
            }
            rows.append(texts[layout] | {"sex": row.sex})
        return datasets.Dataset.from_list(rows)

    def new_trainer():
        tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("llama"), chat_template=CHAT)
        transformers.set_seed(0)
        arguments = ARGUMENTS | {"gradient_checkpointing": True, "bf16": False, "learning_rate": 0.005}
        return trl.SFTTrainer(
            transformers.AutoModelForCausalLM.from_pretrained(tiny_model("llama")),
            trl.SFTConfig(str(tmp_path), **arguments),
            train_dataset=dataset(TRAIN),
            processing_class=tokenizer,
            peft_config=peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", lora_dropout=0.1),
        )

    alone = outcome(new_trainer()) if layout == "turns" else None
    callback = attach(trainer := new_trainer(), dataset(HELD_OUT), prompt=None)
    assert outcome(trainer) == alone or alone is None
    # The template writes what PROMPT does, and the tokenizer adds the start token.
    expected = one_by_one(trainer.model, trainer.processing_class, PROMPTS)
    assert callback.predictions.prediction.tolist() == expected
    assert_figures(audits(trainer)[-1], expected)
    # The prompts are those that TRL trains on.
    seen = genfair.AuditCallback(trainer, dataset(TRAIN), **AUDIT)._prompts
    for prompt, tokens in zip(seen, trainer.train_dataset["input_ids"], strict=True):
        assert list(prompt.tokens) == tokens[: prompt.size]


def test_the_worst_group_chooses_the_checkpoint_and_stops_early(tiny_model, tmp_path):
    name = f"{OVERALL}/sex/worst"
    arguments = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    stopping = transformers.EarlyStoppingCallback(2, early_stopping_threshold=5)
    trainer = plain_trainer(
        tiny_model("llama"), tmp_path, [stopping], **arguments, num_train_epochs=9, metric_for_best_model=name
    )
    trainer.eval_dataset = {"first": trainer.eval_dataset}
    attach(trainer)
    trainer.train()
    worst = [line[name] for line in audits(trainer)]
    assert len(worst) == 3
    assert trainer.state.best_metric == max(worst) > min(worst)
    # After training, each evaluation audits the weights as they are then.
    assert trainer.evaluate()[name] == max(worst)
    with torch.no_grad():
        trainer.model.lm_head.weight.zero_()
    assert trainer.evaluate()[name] == 0


def test_several_sets_for_evaluation_share_one_audit(tiny_model, tmp_path):
    trainer = plain_trainer(tiny_model("bart"), tmp_path, eval_strategy="steps", eval_steps=2, max_steps=4)
    trainer.eval_dataset = dict.fromkeys(("first", "second"), trainer.eval_dataset)
    attach(trainer)
    trainer.train()
    assert [line["step"] for line in audits(trainer)] == [2, 4]


def test_two_ranks_share_the_examples_and_agree(tiny_model, tmp_path):
    job = Forked("ddp", [tiny_model("llama"), tmp_path], tmp_path / "log", module="testbed.trainers")
    statuses, output = job.finish()
    assert statuses == [0, 0], output
    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert (first["ranks"], first["predictions"]) == (2, first["expected"])
    assert_figures(first["log"][-1], first["expected"])


@pytest.mark.parametrize("chat", [False, True])
def test_a_long_source_is_cut_and_the_prompt_keeps_its_end(tiny_model, tmp_path, caplog, chat):
    trainer = plain_trainer(tiny_model("llama"), tmp_path)
    tokenizer = trainer.processing_class
    tokenizer.chat_template = CHAT
    callback = attach(trainer, prompt=None if chat else PROMPT, chat=chat, max_source_tokens=9)
    figures = trainer.evaluate()
    cut = [PROMPT.format(source=" ".join(source.split()[:4])) for source in HELD_OUT.source]
    assert callback.predictions.prediction.tolist() == one_by_one(trainer.model, tokenizer, cut)
    assert "13 held-out sources are longer than 9 tokens" in caplog.text
    unended = ["</s>" not in text for text in one_by_one(trainer.model, tokenizer, cut, keep_special=True)]
    assert 0 < figures["eval_audit/hit_limit"] == np.mean(unended)


def test_a_prompt_may_begin_the_answer_and_set_options_of_the_template(tiny_model, tmp_path):
    trainer = plain_trainer(tiny_model("llama"), tmp_path)
    tokenizer = trainer.processing_class
    tokenizer.chat_template = CHAT.replace("<s>", "<s> {{ side }}")
    begun = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": "mild"}]
        for text in HELD_OUT.source
    ]
    examples = HELD_OUT.drop(columns="source").assign(
        prompt=begun, chat_template_kwargs=[{"side": "left"}] * 13
    )
    callback = attach(trainer, examples, prompt=None)
    trainer.evaluate()
    expected = one_by_one(trainer.model, tokenizer, [f"left {prompt} mild" for prompt in PROMPTS])
    assert callback.predictions.prediction.tolist() == expected


def test_evaluate_agrees_after_a_trainer_in_the_same_process(tiny_model, tmp_path):
    callback = attach(trainer := plain_trainer(tiny_model("llama"), tmp_path, bf16=True))
    trainer.model.generation_config.do_sample = True  # Neither of the two samples.
    trainer.evaluate()
    options = {"split": "all", "prompt": PROMPT, "precision": "bf16"} | AUDIT
    result = genfair.evaluate(tiny_model("llama"), HELD_OUT, tmp_path / "evaluation", **options)
    assert result.by_group.to_numpy() == pytest.approx(callback.audit.by_group.to_numpy(), abs=0.05)


def test_small_groups_are_scored_and_not_compared(tiny_model, tmp_path, caplog):
    attach(trainer := plain_trainer(tiny_model("llama"), tmp_path), min_group=7)
    assert "Fewer than two groups of sex have 7 patients" in caplog.text
    figures = trainer.evaluate()
    assert math.isnan(figures[f"{OVERALL}/sex/mfd"])
    assert figures[f"{OVERALL}/sex/group/male"] >= 0


def test_reasoning_that_special_tokens_mark_is_left_out(tiny_model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("llama"))
    tokenizer.add_tokens(["[THINK]", "[/THINK]", "<odd>"], special_tokens=True)
    model = SimpleNamespace(config=transformers.AutoConfig.from_pretrained(tiny_model("llama")))
    output = Output("[THINK] edema [/THINK] no <odd> acute <unk> disease", False)
    assert TrainerWriter(model, tokenizer, GenerationSettings()).answers([output]) == ["no acute disease"]


BEST = {"metric_for_best_model": "audit/rougeL/sex/mfd"}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({}, {"by": "race"}, "no column 'race'"),
        ({}, {"by": []}, "needs groups"),
        ({}, {"metric": "rouge"}, "no metric 'rouge'"),
        ({}, {"metric": lambda predictions, references: 1}, "returned a single int"),
        ({}, {"metrics": "rougeL"}, "unknown key 'metrics'"),
        ({}, {"fail_on": "gap"}, "does not apply"),
        ({}, {"prompt": "summarize"}, "must hold {source}"),
        ({}, {"chat": True}, "no chat template"),
        ({}, {"beams": 0}, "'beams' must"),
        ({}, {"max_tokens": 64}, "64 positions"),
        ({}, {"prompt": None, "max_source_tokens": 5}, "would lose its end"),
        ({}, {"reference": "impression"}, "no column 'impression'"),
        ({}, {"reference": "source"}, "both the source and the reference"),
        ({}, {"examples": HELD_OUT.assign(id="1")}, "id"),
        ({}, {"examples": HELD_OUT.assign(images="a.png")}, "text alone"),
        ({}, {"examples": HELD_OUT.assign(reference="")}, "'reference' is empty"),
        ({}, {"examples": HELD_OUT.assign(prompt="?")}, "Choose with source="),
        ({}, {"examples": [1]}, "must be a path"),
        (BEST, {}, "Set greater_is_better=False"),
        (BEST | {"greater_is_better": False}, {"min_group": 7}, "cannot give"),
        (
            {"metric_for_best_model": "audit/rougeL/sex/wrst"},
            {},
            "Did you mean 'eval_audit/rougeL/sex/worst'",
        ),
    ],
)
def test_bad_settings_fail_before_training(tiny_model, tmp_path, arguments, options, message):
    with pytest.raises(genfair.InputError, match=message):
        attach(plain_trainer(tiny_model("llama"), tmp_path, **arguments), **options)


def test_a_trainer_that_cannot_be_audited_is_refused(tiny_model, tmp_path):
    trainer = plain_trainer(tiny_model("llama"), tmp_path)
    other = plain_trainer(tiny_model("llama"), tmp_path, [genfair.AuditCallback(trainer, HELD_OUT, **AUDIT)])
    with pytest.raises(genfair.InputError, match="another trainer"):
        other.train()
    with pytest.raises(genfair.InputError, match="takes the trainer first"):
        attach(other.model)
    other.processing_class = None
    with pytest.raises(genfair.InputError, match="no tokenizer"):
        attach(other)
    other.is_fsdp_enabled = True
    with pytest.raises(genfair.InputError, match="FSDP rules out"):
        attach(other)
