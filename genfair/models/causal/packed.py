"""The packed form: a prompt is computed once, as the trunk of a tree of its targets, samples or beams."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from torch import Tensor

from genfair.models.causal.repeated_prompt import Causal, pad_left
from genfair.models.causal.tree_attention import TREE_ATTENTION, TreeAttention, using_attention
from genfair.models.hub import Checkpoint
from genfair.models.packing import PrefixTrees, Tokens
from genfair.models.protocol import Encoded, LoadOptions
from genfair.models.tree_cache import TreeCache

# In these, tokens meet in plain softmax attention and nowhere else. Each is tested against its own forward.
PACKED = ("gemma", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3")
_ROPE_BY_POSITION_ALONE = ("default", "linear", "llama3", "yarn")


class PackedCausal(Causal):
    form = "packed"

    @staticmethod
    def fits(config: Any) -> bool:
        # Other kinds of rotary positions change with the longest row of the batch.
        rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
        one_way = not getattr(config, "use_bidirectional_attention", False)
        return config.model_type in PACKED and rope in _ROPE_BY_POSITION_ALONE and one_way

    def __init__(self, checkpoint: Checkpoint, load_options: LoadOptions) -> None:
        super().__init__(checkpoint, load_options)
        self._own_attention = self.network.config._attn_implementation
        # It stays set, since gradient checkpointing runs the layers again after `forward` has returned.
        self.network.config._attn_implementation = TREE_ATTENTION

    def logits(self, sources: Sequence[Encoded], targets: list[list[Tokens]]) -> tuple[Tensor, Tensor]:
        trees = PrefixTrees([source.tokens for source in sources], targets, self.device)
        tree = TreeAttention(trees.rows, trees.positions, trees.visible())
        logits = _run(self.network, trees.tokens, trees.positions, tree, logits_to_keep=trees.predictors)
        return logits, trees.logit_rows

    def _decoder(self, sources: Sequence[Encoded]) -> "TreeDecoder":
        return TreeDecoder(self.network, sources)

    def own_attention(self) -> AbstractContextManager[None]:
        return using_attention(self.network.config, self._own_attention)


def _run(network: Any, tokens: Tensor, positions: Tensor, tree: TreeAttention, **options: Any) -> Tensor:
    output = network(
        input_ids=tokens[None], position_ids=positions[None], use_cache=False, tree=tree, **options
    )
    logits: Tensor = output.logits[0]
    return logits


class TreeDecoder:
    """A `Decoder` whose sequences are branches of their prompt's tree."""

    def __init__(self, network: Any, sources: Sequence[Encoded]) -> None:
        prompts, device = [source.tokens for source in sources], network.device
        self._network, self.prompts = network, pad_left(sources, device)[0]
        self._cache = TreeCache(list(map(len, prompts)), device)
        trunks = PrefixTrees(prompts, [[]] * len(prompts), device)
        self._first: Tensor | None = self._read_prompts(trunks)

    def _read_prompts(self, trunks: PrefixTrees) -> Tensor:
        tree = TreeAttention(trunks.rows, trunks.positions, None, self._cache)
        return _run(self._network, trunks.tokens, trunks.positions, tree, logits_to_keep=trunks.predictors)

    def step(self, tokens: Tensor) -> Tensor:
        if self._first is not None:
            logits, self._first = self._first, None
            return logits
        positions, visible = self._cache.advance()
        tree = TreeAttention(self._cache.rows, positions, visible, self._cache)
        return self._next_logits(tokens, positions, tree)

    def _next_logits(self, tokens: Tensor, positions: Tensor, tree: TreeAttention) -> Tensor:
        return _run(self._network, tokens, positions, tree)

    def keep(self, sequences: Tensor) -> None:
        self._cache.keep(sequences)
