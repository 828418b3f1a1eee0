"""Any encoder-decoder model of transformers: the source is encoded once, and each target takes a row."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import AutoModelForSeq2SeqLM

from genfair.config.model import SOURCE_SLOT, check_slot
from genfair.config.recipe import GenerationSettings
from genfair.data.columns import filled_prose
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.models.hub import Checkpoint
from genfair.models.packing import Rows, flat_tokens
from genfair.models.pretrained import PretrainedGenerator
from genfair.models.protocol import Encoded, LoadOptions, TargetScores
from genfair.models.sampling import Sampler
from genfair.models.tokenizing import encode_prompts, encode_targets, special_frame

_IGNORED_LABEL = -100


class Seq2Seq(PretrainedGenerator):
    form = "shared_source"
    prompt: str

    def __init__(self, checkpoint: Checkpoint, load_options: LoadOptions) -> None:
        if checkpoint.settings.chat:
            raise InputError(f"{checkpoint.settings.name} is not a chat model. Leave out 'chat'.")
        self.prompt = checkpoint.settings.prompt or SOURCE_SLOT
        check_slot(self.prompt)
        super().__init__(AutoModelForSeq2SeqLM, checkpoint, load_options)
        self.max_source_tokens = load_options.max_source_tokens or self.longest_input
        self.max_target_tokens = load_options.max_target_tokens or min(self.longest_input, 256)
        self.check_length("max_source_tokens", self.max_source_tokens)
        self.check_length("max_target_tokens", self.max_target_tokens)

    def encode_sources(self, examples: Table) -> list[Encoded]:
        sources = filled_prose(examples, "source")
        return encode_prompts(
            self.tokenizer, self.prompt, sources, self.max_source_tokens, special_frame(self.tokenizer)
        )

    def encode_targets(self, texts: Sequence[str]) -> list[Encoded]:
        return encode_targets(self.tokenizer, texts, self.max_target_tokens)

    def forward(
        self, sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], label_smoothing: float = 0.0
    ) -> TargetScores:
        tokens, rows = self._pad(sources, self.tokenizer.pad_token_id)
        encoded = self.network.get_encoder()(input_ids=tokens, attention_mask=rows.filled.long())
        owners = [index for index, own in enumerate(targets) for _ in own]
        flat = [one for own in targets for one in own]
        labels, label_rows = self._pad(flat, _IGNORED_LABEL)
        logits = self.network(
            encoder_outputs=type(encoded)(last_hidden_state=encoded.last_hidden_state[owners]),
            attention_mask=rows.filled[owners].long(),
            labels=labels,
            use_cache=False,
        ).logits
        return TargetScores.from_logits(logits.flatten(0, 1), label_rows.slots, flat, label_smoothing)

    def sample(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[str]]:
        return sampler.by_source(self._to_text(self._draw(sources, sampler)))

    def _draw(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[int]]:
        config = self._generation_config(GenerationSettings(max_tokens=sampler.steps))
        config.forced_eos_token_id = config.eos_token_id
        repeated = [source for source in sources for _ in range(sampler.count)]
        return self._generate(repeated, config, logits_processor=sampler.as_logits_processor())

    def generate(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[str]:
        return self._to_text(self._search(sources, self._generation_config(settings)))

    def _search(self, sources: Sequence[Encoded], config: Any) -> list[list[int]]:
        return self._generate(sources, config)

    def check_generation(self, settings: GenerationSettings) -> None:
        self.check_length("max_tokens", settings.max_tokens or self.max_target_tokens)

    def cache_values(self, source: Encoded, sequences: int, steps: int) -> int:
        return self._cache_width * sequences * (source.size + steps)

    def _generate(self, sources: Sequence[Encoded], config: Any, **options: Any) -> list[list[int]]:
        tokens, rows = self._pad(sources, self.tokenizer.pad_token_id)
        generated: Tensor = self._own_generate(
            config,
            input_ids=tokens,
            attention_mask=rows.filled.long(),
            **options,
        )
        return generated.tolist()

    def _pad(self, texts: Sequence[Encoded], padding: int) -> tuple[Tensor, Rows]:
        rows = Rows([text.size for text in texts], self.device)
        flat = flat_tokens((text.tokens for text in texts), self.device)
        return rows.pad(flat).where(rows.filled, padding), rows
