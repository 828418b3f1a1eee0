"""What the families of transformers' models share: adapters, decoding, saving, and settings."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from torch import Tensor
from transformers import GenerationConfig

from genfair.config.recipe import GenerationSettings
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.files import atomic, content_hash
from genfair.models.agreement import SOURCES, Probe
from genfair.models.beam_search import beam_search, can_search
from genfair.models.characters import add_lost, find_lost
from genfair.models.embeddings import is_untrained, start_tokens, vocabulary_size
from genfair.models.generation import (
    OVERRIDDEN,
    generation_config,
    hit_limit,
    read_generation,
    tidy_generation,
)
from genfair.models.hub import ADAPTER_CONFIG, Checkpoint
from genfair.models.loading import load_network, load_tokenizer
from genfair.models.lockstep import Decoder, is_in_lockstep, whole_weights
from genfair.models.packing import Tokens
from genfair.models.protocol import Encoded, LoadOptions, Output, Predictor, TextGenerator
from genfair.models.sampling import Sampler
from genfair.progress import log

if TYPE_CHECKING:
    from genfair.models.lora import LoraAdapter

# Tokenizers state a huge number where they know no limit.
_LONGEST_REAL_LIMIT, _USUAL_LIMIT = 10_000_000, 1024
_INCIDENTAL = ("transformers_version", "_name_or_path", "base_model_name_or_path", "revision", "peft_version")
# Shows how a tokenizer treats case, accents, spacing and marks.
_PROBE = "No Acute  disease:\n2.5-cm Café-au-lait (left)."
_GENERATION = "generation_config.json"
# As a share of an adapter's update.
_NEGLIGIBLE_LOSS = 0.01


class Pretrained(Predictor):
    """`network` is transformers' own model, with any LoRA layers inside it."""

    _continues_prompt = False
    """Whether the output follows the prompt in one sequence, as in a decoder-only model."""

    def __init__(
        self, auto_class: Any, checkpoint: Checkpoint, load_options: LoadOptions, frozen: Sequence[str] = ()
    ) -> None:
        """A new adapter stays out of the submodules in `frozen`, such as "model.vision_tower"."""
        super().__init__()
        self._checkpoint, self.load_options, self.name = checkpoint, load_options, checkpoint.settings.name
        self.tokenizer: Any = load_tokenizer(checkpoint)
        self.network: Any = load_network(auto_class, checkpoint, load_options)
        stated = getattr(checkpoint.config, "quantization_config", None)
        quantization = stated if isinstance(stated, dict) else {}
        if checkpoint.settings.load_in_4bit or quantization.get("load_in_4bit"):
            self.weight_bits = 4
        elif quantization:
            self.weight_bits = quantization.get("bits", 8)
        new_tokens = self._keep_characters()
        self._lora = None
        if checkpoint.uses_lora:
            from genfair.models.lora import LoraAdapter  # Importing peft takes seconds.

            self._lora = LoraAdapter(self.network, checkpoint, load_options, frozen, new_tokens)
            self.adapter_base = checkpoint.base.pinned().name
        holder = checkpoint.owner_of(_GENERATION)
        if stated := holder.json(_GENERATION):
            with holder.explaining_failure():
                self.network.generation_config = GenerationConfig.from_dict(stated)
        tidy_generation(self.network.generation_config)
        self.positions = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        limits = filter(None, (self.positions, self.tokenizer.model_max_length))
        self.longest_input: int = min((n for n in limits if n < _LONGEST_REAL_LIMIT), default=_USUAL_LIMIT)

    def _keep_characters(self) -> list[int]:
        """Under `keep_characters`, add those that the tokenizer loses from the training rows, as tokens."""
        options, rows = self.load_options, self.load_options.training_rows
        if not self._checkpoint.settings.keep_characters or rows is None:
            return []
        texts = [
            text for column in ("source", "reference") if rows.find(column) for text in rows.text(column)
        ]
        if not (tokens := add_lost(self.tokenizer, texts)):
            return []
        if self._checkpoint.adapter:
            raise InputError(
                f"The adapter {self.name} cannot take new characters. Run `genfair merge` first."
            )
        if options.sharding:
            raise InputError("model.keep_characters cannot add tokens under ZeRO-3. Launch with DDP.")
        tokens = list(range(min(tokens[0], vocabulary_size(self.network)), tokens[-1] + 1))
        start_tokens(self.network, tokens, self.tokenizer.unk_token_id, options.seed)
        return tokens

    def lost_characters(self, texts: Sequence[str]) -> list[set[str]]:
        return find_lost(self.tokenizer, texts)

    def _with_embeddings(self, texts: list[Encoded]) -> list[Encoded]:
        """Refuse a token that has no embedding. A tokenizer may have such tokens, so long as none is used."""
        known, size = len(self.tokenizer), vocabulary_size(self.network)
        # Without its weights, an adapter does not show how many embeddings it brings.
        is_settled = self.load_options.needs_weights or not self._checkpoint.adapter
        if known > size and is_settled and any(max(text.tokens, default=0) >= size for text in texts):
            raise InputError(
                f"The tokenizer of {self.name} has {known:,} tokens, but the model has embeddings for "
                f"{size:,}, and the others are needed here. Give it its own tokenizer, or call "
                "`resize_token_embeddings(len(tokenizer))` on it and save it again."
            )
        return texts

    def check_length(self, key: str, tokens: int) -> None:
        if self.positions and tokens > self.positions:
            raise InputError(f"{key} is {tokens}, but {self.name} has {self.positions} positions. Lower it.")

    def check_generation(self, settings: GenerationSettings) -> None:
        self.check_length("max_tokens", settings.max_tokens or self.max_target_tokens)

    def own_generation(self) -> GenerationSettings:
        return read_generation(self.network.generation_config, self._continues_prompt)

    def kv_cache_size(self, source: Encoded, sequences: int, steps: int) -> int:
        copies_of_source = 1 if self.form == "packed" else sequences
        tokens = copies_of_source * source.size + sequences * steps
        config = self.network.config.get_text_config(decoder=True)
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        return int(2 * config.num_hidden_layers * key_heads * head_size * tokens)

    def merge_for_decoding(self, tolerance: float = _NEGLIGIBLE_LOSS) -> None:
        # Quantised weights would have to be rounded again, which loses most of an adapter.
        if not self._lora or self.weight_bits or not self._lora.can_merge():
            return
        if (lost := self._lora.lost_by_merging()) > tolerance:
            log.info(
                "The adapter is not merged for decoding, since rounding would lose %.0f%% of it.", 100 * lost
            )
        else:
            self._merge_in_memory(self._lora)

    def _merge_in_memory(self, lora: "LoraAdapter") -> None:
        lora.merge()
        self._lora = None

    def fingerprint(self) -> str:
        checkpoint = self._checkpoint
        files = [
            checkpoint.base.json("config.json"),
            checkpoint.owner_of(_GENERATION).json(_GENERATION),
        ]
        weights = checkpoint.base.weights_hashes()
        if checkpoint.adapter:
            files.append(checkpoint.adapter.json(ADAPTER_CONFIG))
            weights += checkpoint.adapter.weights_hashes(adapter=True)
        # The files, unlike the loaded objects, are the same in any version of transformers.
        stated = [{key: file[key] for key in file.keys() - {*_INCIDENTAL, *OVERRIDDEN}} for file in files]
        tokenizer = self.tokenizer
        tokenizing = [tokenizer.get_vocab(), tokenizer(_PROBE)["input_ids"], tokenizer.chat_template]
        return content_hash([stated, weights, tokenizing])

    def own_attention(self) -> AbstractContextManager[None]:
        """Within this, `network` can be called as any transformers model is."""
        return nullcontext()

    def _own_generate(self, config: Any, **inputs: Any) -> list[list[int]]:
        """transformers' `generate`."""
        if config.stop_strings:
            inputs["tokenizer"] = self.tokenizer
        generate: Callable[..., Tensor] = self.network.generate
        with self.own_attention():
            return generate(generation_config=config, synced_gpus=is_in_lockstep(), **inputs).tolist()

    def _generation_config(self, settings: GenerationSettings) -> Any:
        return generation_config(self.network.generation_config, settings, self.max_target_tokens)

    def _to_text(self, sequences: list[list[int]]) -> list[str]:
        return [self.tokenizer.decode(tokens, skip_special_tokens=True).strip() for tokens in sequences]

    def _to_outputs(self, sequences: list[list[int]], config: Any) -> list[Output]:
        spelled = [self.tokenizer.decode(tokens) if config.stop_strings else "" for tokens in sequences]
        rows = zip(self._to_text(sequences), sequences, spelled, strict=True)
        return [Output(text, hit_limit(tokens, config, whole)) for text, tokens, whole in rows]


class PretrainedGenerator(Pretrained, TextGenerator):
    """It decodes with its own `_decoder` if it has one, and otherwise through transformers' `generate`."""

    pads_prompts = False
    """Whether `_generate` is given prompts of text in batches, and pads them on the left."""

    @property
    def library(self) -> Any:
        """What a user of transformers or peft would call."""
        return self._lora.wrapper if self._lora else self.network

    @abstractmethod
    def library_logits(self, source: Encoded, target: Tokens) -> Tensor:
        """[tokens of the target, vocabulary], from `library` on this one row, within `own_attention`."""

    @contextmanager
    def as_in_library(self) -> Iterator[None]:
        """Within this, `library` runs no code of GenFair's."""
        was_fused = self._lora.fuse(False) if self._lora else False
        try:
            with self.own_attention():
                yield
        finally:
            if self._lora:
                self._lora.fuse(was_fused)

    def probe_sources(self) -> list[Encoded]:
        """Two made-up sources of unlike length, on which this form is checked against `library`."""
        return self.encode_sources(read_table(pd.DataFrame({"source": SOURCES})))

    @contextmanager
    def probing(self) -> Iterator[None]:
        """Around each run of the probe. A family may skip costly work that both sides share."""
        yield

    def _merge_in_memory(self, lora: "LoraAdapter") -> None:
        probe = Probe(self)
        before = probe.own_logits(self)

        def is_unchanged() -> bool:
            return probe.accepts(probe.difference(probe.own_logits(self), before))

        if lora.merge_if(is_unchanged):
            self._lora = None
        else:
            log.warning("Merging would change what %s computes, so its adapter stays apart.", self.name)
        if not is_unchanged():
            raise InputError(
                f"Merging its adapter changed what {self.name} computes, and could not be undone. Run it in "
                "peft, and give its outputs to `genfair audit`."
            )

    def _choose_end_token(self, wanted: int) -> int:
        """An adapter cannot teach a frozen head a token that it never learnt, as in Qwen's base models."""
        options, head = self.load_options, self.network.get_output_embeddings()
        trains = options.training_rows is not None and options.needs_weights
        if (
            not trains
            or not self._lora
            or self._lora.adapts_head()
            or wanted >= vocabulary_size(self.network)
        ):
            return wanted
        tokens = dict.fromkeys(token for token in (wanted, self.tokenizer.eos_token_id) if token is not None)
        with whole_weights(options.sharding is not None):
            chosen: int | None = next(
                (token for token in tokens if not is_untrained(head.weight, token)), None
            )
        cause = f"{self.name} never learnt its end token {self.tokenizer.convert_ids_to_tokens(wanted)}"
        if chosen is None:
            log.warning(
                "%s, and an adapter leaves its head frozen, so outputs may never stop. Add the head to "
                "model.lora.targets, as in [q_proj, v_proj, lm_head], or train without an adapter.",
                cause,
            )
            return wanted
        if chosen != wanted:
            log.info("%s, so answers end with %s.", cause, self.tokenizer.eos_token)
        return chosen

    def decode(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[Output]:
        config = self._generation_config(settings)
        return self._to_outputs(self._search(sources, config), config)

    def sample(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[str]]:
        return sampler.by_source(self._to_text(self._draw(sources, sampler)))

    def _search(self, sources: Sequence[Encoded], config: Any) -> list[list[int]]:
        if can_search(config) and (decoder := self._decoder(sources)):
            return beam_search(decoder, config)
        return self._generate(sources, config)

    def _draw(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[int]]:
        config = self._generation_config(GenerationSettings(max_tokens=sampler.steps))
        if can_search(config) and (decoder := self._decoder(sources)):
            return sampler.draw(decoder, config.eos_token_id, config.forced_bos_token_id)
        config.forced_eos_token_id = config.eos_token_id
        repeated = [source for source in sources for _ in range(sampler.count)]
        return self._generate(repeated, config, logits_processor=sampler.as_logits_processor())

    def _decoder(self, sources: Sequence[Encoded]) -> Decoder | None:
        return None

    @abstractmethod
    def _generate(self, sources: Sequence[Encoded], config: Any, **options: Any) -> list[list[int]]:
        """Pad the sources, and call `_own_generate`."""

    def enable_gradient_checkpointing(self) -> None:
        if not self.network.supports_gradient_checkpointing:
            raise InputError(f"{self.name} has no gradient checkpointing. Turn it off.")
        # Its new name is not yet in all the versions of transformers that we run on.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.network.gradient_checkpointing_enable({"use_reentrant": False})

    def save(self, folder: Path) -> None:
        if self._lora:
            self._lora.save(self._checkpoint.base.pinned(), folder)
            self.network.generation_config.to_json_file(folder / _GENERATION)
        else:
            self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def merge_adapter(self) -> None:
        """Add the adapter into the weights, after which `save` writes a whole model."""
        if self._lora:
            if (lost := self._lora.lost_by_merging()) > _NEGLIGIBLE_LOSS:
                log.warning(
                    "Rounding loses %.0f%% of the adapter. With --precision fp32 it is kept.", 100 * lost
                )
            self._lora.merge()
        self._lora = self.adapter_base = None

    def save_generation(self, folder: Path, settings: GenerationSettings) -> None:
        with atomic(folder / _GENERATION) as scratch:
            self._generation_config(settings).to_json_file(scratch)
