"""transformers' `Seq2SeqTrainer` and `generate`, on a model that transformers or peft has loaded alone."""

import tempfile
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from transformers.trainer_pt_utils import LengthGroupedSampler

from eval.benchmarks.finished_run import Run
from eval.benchmarks.timing import Seconds, timed
from genfair.config.recipe import CandidateSettings, GenerationSettings
from genfair.models.hub import Checkpoint
from genfair.models.protocol import Encoded
from genfair.training.step import Example
from testbed.plain_step import IGNORED, plain_loss


def load(run: Run, trains: bool) -> tuple[Any, Any]:
    """In bf16, weights that are not trained are held in bfloat16, as GenFair holds them."""
    checkpoint = Checkpoint.find(run.recipe.model)
    halves = run.recipe.training.precision == "bf16" and (checkpoint.adapter or not trains)
    kind = "AutoModelForSeq2SeqLM" if checkpoint.config.is_encoder_decoder else "AutoModelForCausalLM"
    network = getattr(transformers, kind).from_pretrained(
        checkpoint.base.name, config=checkpoint.config, dtype=torch.bfloat16 if halves else torch.float32
    )
    if checkpoint.adapter:
        import peft

        network = peft.PeftModel.from_pretrained(network, checkpoint.adapter.name, is_trainable=trains)
    tokenizer = transformers.AutoTokenizer.from_pretrained(run.recipe.model.name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return network, tokenizer


def features(example: Example, has_encoder: bool) -> dict[str, list[int]]:
    source, reference = list(example.source.tokens), list(example.reference.tokens)
    if has_encoder:
        return {"input_ids": source, "labels": reference}
    return {"input_ids": source + reference, "labels": [IGNORED] * len(source) + reference}


def grouped_epoch(
    examples: Sequence[Example], size: int, has_encoder: bool, seed: int
) -> list[list[Example]]:
    """The batches of `train_sampling_strategy="group_by_length"`."""
    rows = [features(example, has_encoder) for example in examples]
    order = list(LengthGroupedSampler(size, rows, generator=torch.Generator().manual_seed(seed)))
    return [
        [examples[place] for place in order[first : first + size]] for first in range(0, len(order), size)
    ]


def train(run: Run, batches: list[list[Example]], ranked: bool) -> list[Seconds]:
    """The time at which each step ended. `ranked` puts the plain selective loss in place of cross-entropy."""
    (network, tokenizer), settings, ends = load(run, trains=True), run.recipe.training, []
    examples, bf16 = [one for batch in batches for one in batch], settings.precision == "bf16"
    if settings.optimizer != "adamw":
        raise SystemExit("The peers train with AdamW. Add --set training.optimizer=adamw.")

    class Stamping(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(Seconds.now())

    class Ranking(transformers.Seq2SeqTrainer):
        def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> Any:
            plain = SimpleNamespace(network=model, device="cpu", reads_images=False)
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                return plain_loss(
                    plain, inputs["batch"], run.recipe.objective, settings.label_smoothing, True
                )

    if ranked:
        kind, rows, collate = Ranking, examples, lambda batch: {"batch": batch}
    else:
        rows = [features(example, network.config.is_encoder_decoder) for example in examples]
        kind, collate = transformers.Seq2SeqTrainer, transformers.DataCollatorForSeq2Seq(tokenizer, network)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.Seq2SeqTrainingArguments(
            scratch,
            **settings.model_dump(include={"learning_rate", "weight_decay", "gradient_checkpointing"}),
            num_train_epochs=1,
            per_device_train_batch_size=settings.batch_size,
            train_sampling_strategy="sequential",
            optim="adamw_torch_fused",
            max_grad_norm=settings.max_grad_norm or 0,
            label_smoothing_factor=settings.label_smoothing,
            bf16=bf16,
            use_cpu=True,
            remove_unused_columns=False,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = kind(network, arguments, collate, rows, callbacks=[Stamping()])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return ends


def sampling_config(model: Any, settings: CandidateSettings, steps: int) -> Any:
    """Makes `generate` draw as GenFair's sampler does, whose last step needs no pass."""
    config = model._generation_config(GenerationSettings(max_tokens=steps - 1))
    config.do_sample, config.num_return_sequences = True, settings.count
    config.temperature, config.top_k = settings.temperature, settings.top_k
    return config


def generate(run: Run, sources: list[Encoded], config: Any) -> tuple[Seconds, list[str]]:
    network, tokenizer = load(run, trains=False)
    has_encoder = network.config.is_encoder_decoder
    tokenizer.padding_side = "right" if has_encoder else "left"

    def decode(batch: list[Encoded]) -> list[str]:
        inputs = tokenizer.pad({"input_ids": [list(one.tokens) for one in batch]}, return_tensors="pt")
        written = network.generate(**inputs, generation_config=config)
        answers = written if has_encoder else written[:, inputs["input_ids"].shape[1] :]
        return [text.strip() for text in tokenizer.batch_decode(answers, skip_special_tokens=True)]

    torch.manual_seed(0)
    decode(sources[:1])
    return timed(decode, sources)
