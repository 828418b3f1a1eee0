"""Image-to-text models of any other architecture, such as vision encoder-decoders. They only predict."""

from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from typing import Any, cast

from genfair.config.recipe import GenerationSettings
from genfair.data.tables import Table
from genfair.models.causal.repeated_prompt import CHAT_OPTIONS
from genfair.models.generation import before_end
from genfair.models.image_input import ImageInput
from genfair.models.image_text.base import ImageText, needs_image_token
from genfair.models.protocol import Encoded, Output


class ImagePrompt(ImageInput):
    @property
    def size(self) -> int:
        # An image takes far more tokens than most prompts have characters.
        return 1000 * len(self.paths) + len(self.words or "")


class ImageTextPredictor(ImageText):
    def encode_sources(self, examples: Table) -> list[Encoded]:
        return [ImagePrompt((), one.truncated, one.paths, one.words) for one in self._questions(examples)]

    def decode(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[Output]:
        questions = cast(Sequence[ImagePrompt], sources)
        if not self._chats and not self._captions and len(questions) > 1:
            # Without a template, processors differ in how a batch's images meet its prompts.
            return [output for question in questions for output in self.decode([question], settings)]
        inputs = self._inputs(questions).to(self.device, self.network.dtype)
        config = self._generation_config(settings)
        written = self._own_generate(config, **inputs)
        if self.network.config.is_encoder_decoder:
            written = [tokens[1:] for tokens in written]
        elif "input_ids" in inputs:
            pairs = zip(written, inputs["input_ids"].tolist(), strict=True)
            written = [_after(prompt, tokens) for tokens, prompt in pairs]
        return self._to_outputs([before_end(row, config) for row in written], config)

    def _inputs(self, questions: Sequence[ImagePrompt]) -> Any:
        if not self._chats:
            images = [question.future().result()[0] for question in questions]
            texts = {"text": [question.words for question in questions]} if self.prompt else {}
            try:
                return self.processor(images=images, **texts, return_tensors="pt")
            except ValueError:
                raise needs_image_token(self.name, self.processor) from None
        chats = []
        for question in questions:
            content = [{"type": "image", "image": image} for image in question.future().result()]
            chats.append([{"role": "user", "content": [*content, {"type": "text", "text": question.words}]}])
        self.processor.tokenizer.padding_side = "left"
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, **CHAT_OPTIONS}
        return self.processor.apply_chat_template(
            chats, processor_kwargs={"padding": True}, return_tensors="pt", **options
        )


def _after(prompt: list[int], tokens: list[int]) -> list[int]:
    # Not by length alone: BLIP drops its prompt's last token.
    return tokens[sum(takewhile(bool, map(eq, prompt, tokens))) :]
