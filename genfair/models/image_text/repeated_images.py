"""The plain form: each target takes a row of its own, behind a copy of the images and the prompt."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self
from unittest.mock import patch

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from genfair.config.model import SOURCE_SLOT
from genfair.data.images import IMAGE_HASHES
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.files import content_hash
from genfair.models.agreement import SOURCES
from genfair.models.generation import before_end, end_tokens
from genfair.models.hub import Checkpoint
from genfair.models.image_text.architectures import ARCHITECTURES
from genfair.models.image_text.base import ImageText, Question
from genfair.models.image_text.processor import save_processor, stated_settings, vision_record
from genfair.models.image_text.prompts import (
    BY_TOKEN,
    Inputs,
    Reader,
    StudyPrompt,
    join,
    load_studies,
    made_up_prompt,
)
from genfair.models.packing import Tokens, to_device
from genfair.models.pretrained import PretrainedGenerator
from genfair.models.protocol import Encoded, LoadOptions, full_shape
from genfair.models.tokenizing import encode_answers, end_of_turn, plain_tokens, tokenize

_ANSWER = "{answer}"


class _Sizes(NamedTuple):
    """Those of the first example, which stands for all. Any other's are known only once it is loaded."""

    template_tokens: int = 0
    tokens_per_image: int = 0
    patches: int = 0


class RepeatedImages(ImageText, PretrainedGenerator):
    form = "repeated_prompt"

    @staticmethod
    def fits(config: Any) -> bool:
        return config.model_type in ARCHITECTURES

    def __init__(self, checkpoint: Checkpoint, load_options: LoadOptions) -> None:
        settings, config = checkpoint.settings, checkpoint.config
        self._architecture = architecture = ARCHITECTURES[config.model_type]
        self._trains_tower = bool(settings.vision and settings.vision.train_tower)
        if settings.dropout is not None:
            config.get_text_config().attention_dropout = settings.dropout
        super().__init__(checkpoint, load_options, () if self._trains_tower else architecture.tower)
        if not self._trains_tower:
            for module in self._tower:
                module.requires_grad_(False)
        self._is_training = load_options.training_rows is not None
        self._reader = Reader(settings.name, self.processor, self._chats, config.image_token_id)
        self._sizes = _Sizes()
        self._choose_ending()

    @property
    def _tower(self) -> list[nn.Module]:
        return list(map(self.network.get_submodule, self._architecture.tower))

    def _choose_ending(self) -> None:
        """Find what the chat template puts around an answer: perhaps a space before it, and an end token."""
        opening, closing = self.prompt or "", ""
        self._after_space = bool(opening) and not opening[-1].isspace()
        if self._chats:
            opening, whole = (self._reader.render(1, "?", answer) for answer in (None, _ANSWER))
            before, answer, after = whole.rpartition(_ANSWER)
            self._after_space = not opening[-1].isspace() and (before.endswith(" ") or not answer)
            closing = after if answer else ""
        generation = self.network.generation_config
        ends = [end_of_turn(self.tokenizer, closing), *end_tokens(generation)]
        if not (known := [token for token in ends if token is not None]):
            raise InputError(f"The tokenizer of {self.name} has no end token. Set its eos_token.")
        self._end_token = self._choose_end_token(known[0])
        generation.eos_token_id = sorted({*known, self._end_token})
        generation.pad_token_id = self._end_token

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._tower:
            module.train(mode and self._trains_tower)
        return self

    def backbone_parameters(self) -> list[nn.Parameter]:
        return [parameter for module in self._tower for parameter in module.parameters()]

    def encode_sources(self, examples: Table) -> list[Encoded]:
        if not (questions := self._questions(examples)):
            return []
        if not self._sizes.patches:
            self._sizes = self._measure(questions[0])
        frame, per_image, _ = self._sizes
        texts = list({question.words or "" for question in questions})
        found = tokenize(self.tokenizer, texts, add_special_tokens=False)
        lengths = dict(zip(texts, map(len, found), strict=True))
        sources: list[Encoded] = []
        for question, hashes in zip(questions, examples.optional_text(IMAGE_HASHES), strict=True):
            size = frame + per_image * len(question.paths) + lengths[question.words or ""]
            sources.append(self._source(question, hashes.split("|"), size))
        if self._is_training:
            longest = max(source.size for source in sources) + self.max_target_tokens
            self.check_length("The length of the images, the prompt and max_target_tokens", longest)
        return sources

    def _source(self, question: Question, hashes: Sequence[str] = (), size: int = 0) -> StudyPrompt:
        paths, words, truncated = question
        digests = tuple(hashes[: len(paths)])
        return StudyPrompt(
            (), truncated, paths, words, digests=digests, expected_size=size, reader=self._reader
        )

    def _measure(self, question: Question) -> _Sizes:
        study = self._source(question).load(None)
        images, of_images = len(question.paths), study.tokens.count(self._reader.image_token)
        frame = len(study.tokens) - of_images - len(plain_tokens(self.tokenizer, question.words or ""))
        config = self.network.config.vision_config
        patches = study.inputs["pixel_values"].numel() // (3 * config.patch_size**2)
        return _Sizes(frame, of_images // images, patches // getattr(config, "temporal_patch_size", 1))

    def image_values(self, keeps_layers: bool) -> int:
        shapes = [full_shape(weight) for weight in self.backbone_parameters()]
        of_patch = sum(sum(shape) for shape in shapes if len(shape) == 2)
        config = self.network.config.vision_config
        layers = getattr(config, "num_hidden_layers", None) or config.depth
        keeps_all = keeps_layers and self._trains_tower
        return int(self._sizes.patches * (of_patch if keeps_all else of_patch // layers))

    def describe_images(self, images: int) -> str:
        """For a dry run of this many images."""
        tower = "trained" if self._trains_tower else "frozen"
        tokens = self._sizes.tokens_per_image
        return f"{images:,}, of about {tokens:,} tokens each. The vision tower is {tower}"

    def encode_targets(self, texts: Sequence[str]) -> list[Encoded]:
        answers = encode_answers(
            self.tokenizer, texts, self.max_target_tokens, self._end_token, self._after_space
        )
        return self._with_embeddings(answers)

    def logits(self, sources: Sequence[Encoded], targets: list[list[Tokens]]) -> tuple[Tensor, Tensor]:
        studies = zip(load_studies(sources, needs_pixels=True), targets, strict=True)
        pairs = [(study, target) for study, row in studies for target in row]
        # Padding comes last, where no real token can see it.
        batch = self._on_device(join([_continued(study.inputs, target[:-1]) for study, target in pairs]))
        first = min(len(study.tokens) for study, _ in pairs) - 1
        kept = batch["input_ids"].shape[1] - first
        logits = self.network(**batch, use_cache=False, logits_to_keep=kept).logits
        starts = [len(study.tokens) - 1 - first for study, _ in pairs]
        answers = [logits[row, at : at + len(pairs[row][1])] for row, at in enumerate(starts)]
        return torch.cat(answers), torch.arange(sum(map(len, answers)), device=self.device)

    def library_logits(self, source: Encoded, target: Tokens) -> Tensor:
        (study,) = load_studies([source], needs_pixels=True)
        inputs = self._on_device(_continued(study.inputs, target[:-1]))
        logits: Tensor = self.library(**inputs, use_cache=False, logits_to_keep=len(target)).logits
        return logits[0]

    def probe_sources(self) -> list[Encoded]:
        # Without a template, only the model's own prompt has the image token.
        prompt = SOURCE_SLOT if self._chats else self.prompt
        return [
            made_up_prompt(prompt and prompt.replace(SOURCE_SLOT, text), self._reader) for text in SOURCES
        ]

    @contextmanager
    def probing(self) -> Iterator[None]:
        """Skip the tower's layers. Every form runs them through the same code, and they cost the most."""
        parts = (part for module in self._tower for part in module.modules())
        layers = [part for part in parts if isinstance(part, GradientCheckpointingLayer)]
        with ExitStack() as held:
            for layer in layers:
                held.enter_context(patch.object(layer, "forward", lambda hidden, *_, **__: hidden))
            yield

    def _generate(self, sources: Sequence[Encoded], config: Any, **options: Any) -> list[list[int]]:
        batch = join([study.inputs for study in load_studies(sources, needs_pixels=True)], pad_left=True)
        # Each prompt's first token pads it, as a repetition penalty reads padding.
        prompts, is_real = batch["input_ids"], batch["attention_mask"].bool()
        batch["input_ids"] = prompts.where(is_real, prompts.gather(1, (~is_real).sum(1, keepdim=True)))
        generated = self._own_generate(config, **self._on_device(batch), **options)
        return [tokens[prompts.shape[1] :] for tokens in generated]

    def _on_device(self, inputs: Inputs) -> Inputs:
        dtype = self.network.dtype
        moved = {name: to_device(value, self.device) for name, value in inputs.items()}
        return {
            name: value.to(dtype) if value.is_floating_point() else value for name, value in moved.items()
        }

    def _to_text(self, sequences: list[list[int]]) -> list[str]:
        return super()._to_text([before_end(row, self.network.generation_config) for row in sequences])

    def fingerprint(self) -> str:
        # The first release only evaluated these models, and its evaluations resume by this hash.
        if not self._is_training and not vision_record(self._checkpoint):
            return super().fingerprint()
        reading = [stated_settings(self._checkpoint), self.processor.chat_template]
        return content_hash([super().fingerprint(), reading])

    def save(self, folder: Path) -> None:
        super().save(folder)
        save_processor(self.processor, self._views, self._checkpoint, folder)


def _continued(inputs: Inputs, tokens: Tokens) -> Inputs:
    """A prompt's inputs, with these tokens of text after it."""
    added = torch.tensor([tokens], dtype=torch.long)
    values = {"input_ids": added, "attention_mask": torch.ones_like(added)}
    return inputs | {
        name: torch.cat([inputs[name], values.get(name, torch.zeros_like(added))], 1)
        for name in BY_TOKEN
        if name in inputs
    }
