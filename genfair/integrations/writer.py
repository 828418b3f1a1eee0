"""What a model that another library is training writes for some examples."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from genfair.config.model import SOURCE_SLOT, check_slot
from genfair.config.recipe import GenerationSettings
from genfair.data.cells import is_list
from genfair.data.columns import required_texts
from genfair.data.outputs import read_answers
from genfair.data.tables import Table, read_table
from genfair.errors import InputError
from genfair.integrations.turns import is_conversation
from genfair.models.causal.repeated_prompt import pad_left
from genfair.models.generation import before_end, end_tokens, generation_config, hit_limit, tidy_generation
from genfair.models.packing import Rows, flat_tokens
from genfair.models.protocol import Encoded, Output
from genfair.models.tokenizing import plain_tokens, special_frame, truncate
from genfair.progress import collect_warnings, warn


class TrainerWriter:
    """Tokenises prompts as transformers and TRL do for training, and decodes without sampling."""

    def __init__(self, model: Any, tokenizer: Any, settings: GenerationSettings) -> None:
        self._tokenizer, self._settings = tokenizer, settings
        self._is_seq2seq: bool = model.config.is_encoder_decoder
        self._positions: int | None = getattr(model.config.get_text_config(), "max_position_embeddings", None)

    def encode(self, examples: Table, prompt: str | None, chat: bool, limit: int | None) -> list[Encoded]:
        check_slot(prompt or SOURCE_SLOT)
        cells, limit = examples.frame["source"].tolist(), self._limit(limit)
        are_conversations = all(map(is_conversation, cells))
        if (chat or are_conversations) and not self._tokenizer.chat_template:
            raise InputError(
                "The tokenizer has no chat template. Give it one, or give prompts as plain text."
            )
        if are_conversations and prompt:
            raise InputError("The sources are conversations, which are whole prompts. Leave out 'prompt'.")
        # SFTTrainer reads these two columns for the template.
        extras = examples.frame.reindex(columns=["chat_template_kwargs", "tools"]).to_numpy().tolist()
        rows: list[tuple[list[int], list[int] | None]]
        if are_conversations:
            pairs = zip(cells, extras, strict=True)
            rows = [(self._from_chat(turns, *extra), None) for turns, extra in pairs]
        else:
            texts = zip(required_texts(examples, "source"), extras, strict=True)
            rows = [self._from_text(text, prompt, chat, extra) for text, extra in texts]
        too_long = [row for row, (tokens, _) in enumerate(rows) if limit and len(tokens) > limit]
        if not (too_long and limit):
            return [Encoded(tuple(tokens)) for tokens, _ in rows]
        if (closing := rows[too_long[0]][1]) is None or len(closing) >= limit:
            raise InputError(
                f"{examples.where(too_long[0])}: the prompt has more than {limit} tokens ({len(too_long):,} "
                "such rows), and cutting it would lose its end. Shorten it as for training, or give the "
                "source alone and the rest as prompt=."
            )
        warn(
            "%d held-out sources are longer than %d tokens, and the model sees them cut.",
            len(too_long),
            limit,
        )
        return [truncate(tokens, limit, ending or []) for tokens, ending in rows]

    @torch.no_grad()
    def write(self, model: Any, prompts: Sequence[Encoded], batch_size: int) -> list[Output]:
        config = self._generation_config(model)
        outputs: dict[int, Output] = {}
        order = sorted(range(len(prompts)), key=lambda row: -prompts[row].size)
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            tokens, mask = self._pad([prompts[row] for row in rows], model.device, config.pad_token_id)
            stops = {"tokenizer": self._tokenizer} if config.stop_strings else {}
            written = model.generate(input_ids=tokens, attention_mask=mask, generation_config=config, **stops)
            new = written[:, 1 if self._is_seq2seq else tokens.shape[1] :].tolist()
            outputs |= {row: self._output(each, config) for row, each in zip(rows, new, strict=True)}
        return [outputs[row] for row in range(len(prompts))]

    def answers(self, outputs: Sequence[Output]) -> list[str]:
        """Reasoning goes before the special tokens do, since some of them are what marks it."""
        with collect_warnings():
            texts = read_answers(read_table(pd.DataFrame({"text": [each.text for each in outputs]})), "text")
        added = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        special = re.compile("|".join(map(re.escape, sorted(added, key=len, reverse=True))) or "(?!)")
        return [re.sub(" +", " ", special.sub("", text)).strip() for text in texts]

    def _limit(self, given: int | None) -> int | None:
        """The longest prompt: what was asked for, or else what the model's positions leave room for."""
        if not self._positions:
            return given
        writes = self._settings.max_tokens or 0
        room = self._positions - (0 if self._is_seq2seq else writes)
        if writes >= self._positions or (given or 0) > room:
            raise InputError(
                f"The model has {self._positions} positions, too few for max_tokens and max_source_tokens. "
                "Lower them."
            )
        return given or room

    def _from_text(
        self, source: str, prompt: str | None, chat: bool, extra: Sequence[Any]
    ) -> tuple[list[int], list[int] | None]:
        """The tokens, and the end that must survive a cut. None where that end is not known."""
        template = prompt or SOURCE_SLOT
        text, after = template.replace(SOURCE_SLOT, source), template.partition(SOURCE_SLOT)[2]
        if chat:
            empty = self._render([{"role": "user", "content": template}], *extra)
            closing = plain_tokens(self._tokenizer, empty.partition(SOURCE_SLOT)[2])
            return self._from_chat([{"role": "user", "content": text}], *extra), closing
        opening, ending = special_frame(self._tokenizer)
        ending = ending if self._is_seq2seq else []  # An end token would tell a decoder that it has finished.
        closing = plain_tokens(self._tokenizer, after) + ending
        tokens = opening + plain_tokens(self._tokenizer, text) + ending
        return tokens, closing if prompt or self._is_seq2seq else None

    def _from_chat(self, turns: list[dict[str, Any]], *extra: Any) -> list[int]:
        return plain_tokens(self._tokenizer, self._render(turns, *extra))

    def _render(self, turns: list[dict[str, Any]], options: Any, tools: Any) -> str:
        given = dict(options) if isinstance(options, Mapping) else {}
        given["tools"] = (
            json.loads(tools) if isinstance(tools, str) else list(tools) if is_list(tools) else None
        )
        is_begun = turns[-1]["role"] == "assistant"
        given["continue_final_message" if is_begun else "add_generation_prompt"] = True
        return str(self._tokenizer.apply_chat_template(turns, tokenize=False, **given))

    def _generation_config(self, model: Any) -> Any:
        """Made anew each time, since a trainer sets the model's special tokens only once it starts."""
        config = generation_config(model.generation_config, self._settings, 0)
        tidy_generation(config)
        ends = {*end_tokens(config), self._tokenizer.eos_token_id} - {None}
        if not ends:
            raise InputError("Neither the model nor its tokenizer has an end token. Set eos_token.")
        config.eos_token_id, config.use_cache = sorted(ends), True
        if config.pad_token_id is None or not self._is_seq2seq:
            config.pad_token_id = config.eos_token_id[0]
        return config

    def _pad(self, prompts: Sequence[Encoded], device: torch.device, padding: int) -> tuple[Tensor, Tensor]:
        if not self._is_seq2seq:
            return pad_left(prompts, device)
        rows = Rows([prompt.size for prompt in prompts], device)
        tokens = rows.pad(flat_tokens([prompt.tokens for prompt in prompts], device))
        return tokens.where(rows.filled, padding), rows.filled.long()

    def _output(self, tokens: list[int], config: Any) -> Output:
        return Output(self._tokenizer.decode(before_end(tokens, config)), hit_limit(tokens, config))
