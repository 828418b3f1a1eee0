"""An example's images and question as the model's inputs, made in the background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import torch
from PIL.Image import Image, Resampling, radial_gradient
from torch import Tensor
from torch.nn.functional import pad

from genfair.errors import InputError
from genfair.models.causal.repeated_prompt import CHAT_OPTIONS
from genfair.models.image_input import ImageInput
from genfair.models.image_text.base import needs_image_token
from genfair.models.image_text.features import FeatureStore
from genfair.models.packing import Tokens
from genfair.models.protocol import Encoded

Inputs = dict[str, Tensor]
"""What a processor returns for one example."""

# The inputs that have a value for each token. The others describe the images.
BY_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


@dataclass
class LoadedStudy:
    """A source once it is loaded. If its features were kept on disk, its inputs hold no pixels."""

    inputs: Inputs
    digests: tuple[str, ...] = ()
    """The hashes of its images, if their features may be kept."""
    features: Tensor | None = None
    """What a frozen tower made of its images, once that is known."""

    @property
    def tokens(self) -> Tokens:
        return tuple(self.inputs["input_ids"][0].tolist())

    @property
    def images(self) -> Inputs:
        return {name: value for name, value in self.inputs.items() if name not in BY_TOKEN}


@dataclass
class Reader:
    """Runs the processor on one example at a time, and never pads. So threads can share its tokenizer."""

    name: str
    processor: Any
    chats: bool
    image_token: int
    store: FeatureStore | None = None

    def render(self, images: int, words: str | None, answer: str | None = None) -> str:
        """A question in the chat template, up to where its answer starts, or with that answer."""
        content = [*[{"type": "image"}] * images, {"type": "text", "text": words}]
        turns = [{"role": "user", "content": content}]
        if answer is not None:
            turns.append({"role": "assistant", "content": [{"type": "text", "text": answer}]})
        options = CHAT_OPTIONS | {"add_generation_prompt": answer is None, "tokenize": False}
        template = self.processor.chat_template
        template = template["default"] if isinstance(template, dict) else template
        return str(self.processor.tokenizer.apply_chat_template(turns, chat_template=template, **options))

    def read(self, source: "StudyPrompt") -> LoadedStudy:
        text = self.render(len(source.paths), source.words) if self.chats else source.words
        digests = source.digests if all(source.digests) and not source.edits else ()
        if not (self.store and digests):
            return LoadedStudy(self.process(source.open(), text))
        features, inputs = self.store.features(digests), self.store.layout(digests, text)
        if features is None or inputs is None:
            inputs = self.process(source.open(), text)
            self.store.keep_layout(digests, text, inputs)
        return LoadedStudy(inputs, digests, features)

    def process(self, images: Sequence[Image], text: str | None) -> Inputs:
        start = self.processor.tokenizer.bos_token
        options: dict[str, Any] = {"text": [text]} if text else {}
        if self.chats and start and text and text.startswith(start):
            options["add_special_tokens"] = False
        pictures = [[image.convert("RGB") for image in images]]
        try:
            inputs = dict(self.processor(images=pictures, return_tensors="pt", **options))
        except (ValueError, TypeError, IndexError, StopIteration) as error:
            if not self.chats:
                raise needs_image_token(self.name, self.processor) from None
            raise InputError(
                f"The processor of {self.name} refuses an example: {str(error).rstrip('.')}. Its chat "
                "template places the images, so the prompt must hold no image token."
            ) from None
        if "input_ids" in inputs and (inputs["input_ids"] == self.image_token).any():
            return inputs
        if self.chats:
            raise InputError(f"The chat template of {self.name} loses the images. Set 'chat' to false.")
        raise needs_image_token(self.name, self.processor)


@dataclass(frozen=True, kw_only=True)
class StudyPrompt(ImageInput):
    """Its tokens are known only once it is loaded, since their number may depend on the images' shapes."""

    digests: tuple[str, ...]
    """The hashes of its files. They are blank if the images have not been checked."""
    expected_size: int
    reader: Reader = field(compare=False)

    @property
    def size(self) -> int:
        return self.expected_size

    def load(self, seed: int | None) -> LoadedStudy:
        return self.reader.read(self)


class _MadeUpPrompt(StudyPrompt):
    def open(self) -> list[Image]:
        # It is narrow, so that a processor which splits images makes few tiles of it.
        return [radial_gradient("L").resize((224, 56), Resampling.BILINEAR)]


def made_up_prompt(words: str | None, reader: Reader) -> StudyPrompt:
    """A question about a picture that is in no file. It is loaded, so any fault of the prompt has shown."""
    prompt = _MadeUpPrompt((), False, ("",), words, digests=(), expected_size=0, reader=reader).fetch()
    prompt.future().result()
    return prompt


def load_studies(sources: Sequence[Encoded], *, needs_pixels: bool = False) -> list[LoadedStudy]:
    """A source that is given twice is loaded once."""
    prompts = {id(source): cast(StudyPrompt, source) for source in sources}
    if needs_pixels:
        kept = {key: one for key, one in prompts.items() if one.reader.store and all(one.digests)}
        prompts |= {key: replace(one, digests=(), loading=None) for key, one in kept.items()}
    loading = {key: prompt.future() for key, prompt in prompts.items()}
    return [loading[id(source)].result() for source in sources]


def join(examples: Sequence[Mapping[str, Tensor]], *, pad_left: bool = False) -> Inputs:
    """A batch, padded with zeros as the processors pad it. SmolVLM takes a tile of zeros for padding."""
    batch = {}
    for name in examples[0]:
        parts = [example[name] for example in examples]
        largest = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
        padded = []
        for part in parts:
            gaps = [most - size for most, size in zip(largest, part.shape[1:], strict=True)]
            sides = [(gap, 0) if pad_left and name in BY_TOKEN else (0, gap) for gap in reversed(gaps)]
            padded.append(pad(part, [width for side in sides for width in side]) if any(gaps) else part)
        batch[name] = torch.cat(padded)
    return batch
