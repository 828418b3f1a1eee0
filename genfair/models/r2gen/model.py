"""R2Gen behind the protocol. A study's images are encoded once, however many targets or beams read them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, cast

import torch
from safetensors.torch import save_model
from torch import Tensor, nn
from transformers import GenerationConfig

from genfair.config.model import R2GenSettings
from genfair.config.recipe import FREE_GENERATION_KEYS, GenerationSettings
from genfair.data.images import images_of
from genfair.data.tables import Table
from genfair.files import content_hash, write_json
from genfair.models.attention import Sequences, SourceMemory, teacher_force
from genfair.models.beam_search import beam_search
from genfair.models.generation import generation_config
from genfair.models.packing import PrefixTrees, Rows
from genfair.models.protocol import Encoded, TargetScores, TextGenerator
from genfair.models.r2gen.memory import Level
from genfair.models.r2gen.network import Network, Sizes
from genfair.models.r2gen.pixels import Study, pixels
from genfair.models.r2gen.vocabulary import BOUNDARY, Vocabulary
from genfair.models.sampling import Sampler
from genfair.models.tokenizing import cut
from genfair.models.wiring import ArchitectureAdapter, SelfAttention, SourceAttention

MODEL_TYPE = "genfair_r2gen"
CONFIG, WEIGHTS, GENERATION = "config.json", "model.safetensors", "generation.json"
# The ResNet leaves one patch for this many pixels a side.
_STRIDE = 32


@dataclass(frozen=True)
class Design:
    """All that an R2Gen is, but for its weights."""

    sizes: Sizes
    vocabulary: Vocabulary
    views: int
    image_size: int

    def to_json(self) -> dict[str, Any]:
        images = {"views": self.views, "image_size": self.image_size}
        words = {"cleaning": self.vocabulary.cleaning, "words": self.vocabulary.words}
        return {"format": 1, "model_type": MODEL_TYPE, "sizes": asdict(self.sizes), **images, **words}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        vocabulary = Vocabulary(saved["words"], saved["cleaning"])
        return cls(Sizes(**saved["sizes"]), vocabulary, saved["views"], saved["image_size"])


@dataclass(frozen=True)
class Origin:
    """Where an R2Gen starts from."""

    design: Design
    generation: GenerationSettings
    load_into: Callable[[Network], None]
    weights_hashes: Callable[[], list[str]]


class R2Gen(TextGenerator):
    form = "packed"
    reads_images = True

    def __init__(
        self, network: Network, origin: Origin, settings: R2GenSettings, max_target_tokens: int
    ) -> None:
        super().__init__()
        self.network, self._origin, self._design, self._settings = network, origin, origin.design, settings
        self.max_source_tokens = self._design.views * (-(-self._design.image_size // _STRIDE)) ** 2
        self.max_target_tokens = max_target_tokens
        self._recomputes = False

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Statistics of a micro-batch would tie an example's loss to its neighbours, and to the hardware.
        self.network.backbone.train(mode and not self._settings.freeze_batch_norm)
        return self

    def backbone_parameters(self) -> list[nn.Parameter]:
        return list(self.network.backbone.parameters())

    def enable_gradient_checkpointing(self) -> None:
        self._recomputes = True

    def encode_sources(self, examples: Table) -> list[Encoded]:
        views, side = self._design.views, self._design.image_size
        # A study with one image shows it twice.
        return [
            Study((), len(paths) > views, tuple((paths * views)[:views]), side, self._settings.augment)
            for paths in images_of(examples)
        ]

    def encode_targets(self, texts: Sequence[str]) -> list[Encoded]:
        return [
            cut(self._design.vocabulary.encode(text), self.max_target_tokens, [BOUNDARY]) for text in texts
        ]

    def forward(
        self, sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], label_smoothing: float = 0.0
    ) -> TargetScores:
        trunks = [(BOUNDARY,)] * len(sources)
        trees = PrefixTrees(trunks, [[one.tokens for one in own] for own in targets], self.device)
        wiring = _Wiring(self.network, self._recomputes)
        wiring.levels = trees.levels()
        logits = teacher_force(wiring, self._look_at(sources, wiring), trees)
        flat = [one for own in targets for one in own]
        return TargetScores.from_logits(logits, trees.places, flat, label_smoothing)

    def sample(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[str]]:
        drawn = sampler.draw(self._decoding(sources), self._starts(sources), BOUNDARY)
        return sampler.by_source(list(map(self._design.vocabulary.decode, drawn)))

    def generate(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[str]:
        config = generation_config(GenerationConfig(eos_token_id=BOUNDARY), settings, self.max_target_tokens)
        found = beam_search(self._decoding(sources), self._starts(sources)[:, None], config, refill=False)
        return list(map(self._design.vocabulary.decode, found))

    def own_generation(self) -> GenerationSettings:
        return self._origin.generation

    def check_generation(self, settings: GenerationSettings) -> None:
        """Positions are computed, so any length will do."""

    def cache_values(self, source: Encoded, sequences: int, steps: int) -> int:
        sizes = self._design.sizes
        return 2 * sizes.layers * sizes.width * (self.max_source_tokens + sequences * steps)

    def fingerprint(self) -> str:
        return content_hash([self._design.to_json(), self._origin.weights_hashes()])

    def save(self, folder: Path) -> None:
        write_json(folder / CONFIG, self._design.to_json())
        save_model(self.network, str(folder / WEIGHTS))
        self.save_generation(folder, self._origin.generation)

    def save_generation(self, folder: Path, settings: GenerationSettings) -> None:
        lengths = {"max_tokens": settings.max_tokens or self.max_target_tokens}
        write_json(folder / GENERATION, settings.model_dump(exclude=FREE_GENERATION_KEYS) | lengths)

    def _starts(self, sources: Sequence[Encoded]) -> Tensor:
        return torch.full((len(sources),), BOUNDARY, device=self.device)

    def _decoding(self, sources: Sequence[Encoded]) -> Sequences:
        wiring = _Wiring(self.network)
        return _Decoding(wiring, self._look_at(sources, wiring))

    def _look_at(self, sources: Sequence[Encoded], wiring: ArchitectureAdapter) -> SourceMemory:
        backbone = self.network.backbone
        features = backbone.embedder(pixels(cast(Sequence[Study], sources), self.training, self.device))
        for block in (block for stage in backbone.encoder.stages for block in stage.layers):
            # A second pass would count a micro-batch twice in statistics that are not frozen.
            features = block(features) if backbone.training else wiring.run(block, features)
        patches = features.permute(0, 2, 3, 1).flatten(0, 2)
        return SourceMemory(wiring, patches, Rows([len(patches) // len(sources)] * len(sources), self.device))


class _Wiring(ArchitectureAdapter):
    """Made for one pass or one search, since it holds the relational memory."""

    levels: Sequence[Level]
    memory: Tensor | None = None

    def __init__(self, network: Network, recomputes: bool = False) -> None:
        super().__init__(network, recomputes)
        self.head_size = network.sizes.width // network.sizes.heads
        self.attention_dropout = network.dropout.p

    def encode(self, tokens: Tensor, positions: Tensor, attend: SelfAttention) -> list[tuple[Tensor, Tensor]]:
        # Patches get no positions.
        hidden = self.network.patches(tokens)
        for index, layer in enumerate(self.network.encoder):
            hidden = self.run(layer, hidden, index, attend)
        hidden = self.network.encoder_norm(hidden)
        readers = [layer.image_attention for layer in self.network.decoder]
        return [(reader.key(hidden), reader.value(hidden)) for reader in readers]

    def decode(
        self, tokens: Tensor, positions: Tensor, attend: SelfAttention, consult: SourceAttention
    ) -> Tensor:
        network = self.network
        embedded = network.embed(tokens, positions)
        self.memory = memory = network.memory(network.dropout(embedded), self.levels, self.memory)
        hidden = network.dropout(embedded)
        for index, layer in enumerate(network.decoder):
            hidden = self.run(layer, hidden, memory.flatten(1), index, attend, consult)
        logits: Tensor = network.head(network.decoder_norm(hidden))
        return logits


class _Decoding(Sequences):
    """Each sequence goes on from the memory of the one that it continues."""

    def __init__(self, wiring: _Wiring, memory: SourceMemory) -> None:
        super().__init__(wiring, memory)
        self._remembering = wiring
        wiring.levels = [(list(range(memory.rows.count)), [0] * memory.rows.count)]

    def keep(self, sequences: Tensor) -> None:
        super().keep(sequences)
        self._remembering.levels = [(list(range(len(sequences))), sequences.tolist())]
