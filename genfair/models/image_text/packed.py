"""The packed form: images and prompt are computed once, as the trunk of a tree of targets, samples or beams.

The language model runs as in the decoder-only family, with the tower's features in place of the embeddings
of the image tokens.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from genfair.data.array_store import ArrayStore
from genfair.models.causal.packed import PackedCausal, TreeDecoder
from genfair.models.causal.tree_attention import TREE_ATTENTION, TreeAttention, using_attention
from genfair.models.hub import Checkpoint
from genfair.models.image_text.architectures import ARCHITECTURES
from genfair.models.image_text.features import FeatureStore
from genfair.models.image_text.prompts import LoadedStudy, join, load_studies
from genfair.models.image_text.repeated_images import RepeatedImages
from genfair.models.packing import PrefixTrees, Tokens, to_device
from genfair.models.protocol import Encoded, LoadOptions
from genfair.models.tree_cache import TreeCache


class PackedImageText(RepeatedImages):
    form = "packed"

    @staticmethod
    def fits(config: Any) -> bool:
        if (architecture := ARCHITECTURES.get(config.model_type)) is None:
            return False
        text = config.get_text_config()
        if architecture.grid_positions:
            return bool(text.rope_parameters["rope_type"] == "default")
        return PackedCausal.fits(text)

    def __init__(self, checkpoint: Checkpoint, load_options: LoadOptions) -> None:
        super().__init__(checkpoint, load_options)
        self._is_sharded = load_options.sharding is not None
        self._own_attention = self._language_model.config._attn_implementation
        # It stays set, since gradient checkpointing runs the layers again after `forward` has returned.
        self._language_model.config._attn_implementation = TREE_ATTENTION
        # An evaluation reads each image once, so only a folder that outlives it is worth writing.
        folder = self._vision.feature_folder or (load_options.image_store if self._is_training else None)
        if folder and self._vision.keep_features and self._reuses_features and load_options.needs_weights:
            made_by = self._tower, self.processor, self.network.config, load_options.precision
            self._reader.store = FeatureStore(ArrayStore(Path(folder)), *made_by)

    @property
    def _language_model(self) -> Any:
        return self.network.get_submodule(self._architecture.language_model)

    @property
    def _reuses_features(self) -> bool:
        # Under ZeRO-3 every pass must run every layer.
        return not self._trains_tower and not self._is_sharded

    def image_values(self, keeps_layers: bool) -> int:
        # The tower then takes one study at a time, so its memory does not grow with the pass.
        return 0 if self._reuses_features else super().image_values(keeps_layers)

    def describe_images(self, images: int) -> str:
        if not (self._vision.keep_features and self._reuses_features):
            return super().describe_images(images)
        levels = 1 + len(getattr(self.network.config.vision_config, "deepstack_visual_indexes", ()))
        values = images * self._sizes.tokens_per_image * levels * self._language_model.config.hidden_size
        size = values * self.network.dtype.itemsize / 1e9
        return f"{super().describe_images(images)}, and its features take about {size:,.2f} GB of disk"

    def logits(self, sources: Sequence[Encoded], targets: list[list[Tokens]]) -> tuple[Tensor, Tensor]:
        studies = load_studies(sources)
        trees = PrefixTrees([study.tokens for study in studies], targets, self.device)
        return self.read_trees(studies, trees, None), trees.logit_rows

    def read_trees(
        self, studies: Sequence[LoadedStudy], trees: PrefixTrees, cache: TreeCache | None
    ) -> Tensor:
        """The logits at the trees' predictors. With a cache, the trees are prompts alone, and fill it."""
        is_image = torch.cat(
            [
                pad(self._is_image(study), (0, size - len(study.tokens)))
                for study, size in zip(studies, trees.rows.sizes, strict=True)
            ]
        )
        places = to_device(is_image.nonzero().squeeze(1), self.device)
        features, *deeper = self._features(studies)
        # Gemma's image token may lie beyond its table of embeddings.
        hidden = self.network.get_input_embeddings()(trees.tokens.index_fill(0, places, 0))
        hidden = hidden.index_copy(0, places, features.to(hidden.dtype))
        options: dict[str, Any] = {}
        if deeper:
            # Qwen3-VL adds these to the first layers' outputs. It is given the whole row, with zeros for the
            # text, since a mask would make a GPU wait and cannot be sized in a dry run.
            rows = [torch.zeros_like(hidden).index_copy(0, places, one.to(hidden.dtype)) for one in deeper]
            options = {"visual_pos_masks": places.new_zeros(1), "deepstack_visual_embeds": rows}
        tree = TreeAttention(trees.rows, trees.positions, self._visible(trees, is_image, cache), cache)
        return self.run(hidden, self._positions(studies, trees), tree, trees.predictors, **options)

    def run(
        self, hidden: Tensor, positions: Tensor, tree: TreeAttention, kept: Tensor | None, **options: Any
    ) -> Tensor:
        """The language model and its head, on one row of flat embeddings."""
        output = self._language_model(
            inputs_embeds=hidden[None],
            position_ids=positions[..., None, :],
            use_cache=False,
            tree=tree,
            **options,
        ).last_hidden_state[0]
        logits: Tensor = self.network.lm_head(output if kept is None else output[kept])
        return logits

    def _is_image(self, study: LoadedStudy) -> Tensor:
        return study.inputs["input_ids"][0] == self._reader.image_token

    def _visible(self, trees: PrefixTrees, is_image: Tensor, cache: TreeCache | None) -> Tensor | None:
        if not self._architecture.bidirectional_images:
            return None if cache else trees.visible()
        starts = is_image & ~pad(is_image, (1, 0))[:-1]
        image = trees.rows.pad(to_device(starts.cumsum(0) * is_image, self.device))
        visible = trees.visible() | ((image[:, :, None] == image[:, None, :]) & (image[:, :, None] > 0))
        return pad(visible, (0, cache.key_positions.shape[1] - trees.rows.width)) if cache else visible

    def _positions(self, studies: Sequence[LoadedStudy], trees: PrefixTrees) -> Tensor:
        """[tokens], or under M-RoPE [3, tokens]."""
        if not self._architecture.grid_positions:
            return trees.positions
        shifts = []
        for study, size in zip(studies, trees.rows.sizes, strict=True):
            prompt = self.grid_shifts(study)
            shifts += [prompt[:, :-1], prompt[:, -1:].expand(-1, size - len(study.tokens))]
        return trees.positions + to_device(torch.cat(shifts, 1), self.device)

    def grid_shifts(self, study: LoadedStudy) -> Tensor:
        """[3, tokens + 1]: each token's M-RoPE position less its index, and then that of all later tokens."""
        tokens, kinds = study.inputs["input_ids"], self._is_image(study)[None].int()
        positions, later = self.network.model.get_rope_index(
            tokens, mm_token_type_ids=kinds, image_grid_thw=study.inputs["image_grid_thw"]
        )
        return torch.cat([positions[:, 0] - torch.arange(tokens.shape[1]), later.expand(3, 1)], 1)

    def _features(self, studies: Sequence[LoadedStudy]) -> Tensor:
        """[levels, image tokens, width]. Only Qwen3-VL has more than one level."""
        if not self._reuses_features:
            return self._run_tower(studies)
        for study in studies:
            if study.features is None:
                # The scoring pass and the learning pass of a step meet the same study.
                with torch.no_grad():
                    study.features = self._run_tower([study])
                if self._reader.store and study.digests:
                    self._reader.store.keep_features(study.digests, study.features)
        found = [study.features for study in studies if study.features is not None]
        return torch.cat([to_device(features, self.device) for features in found], 1)

    def _run_tower(self, studies: Sequence[LoadedStudy]) -> Tensor:
        images = self._on_device(join([study.images for study in studies]))
        output = self.network.model.get_image_features(**images, return_dict=True)
        levels = [output.pooler_output, *(getattr(output, "deepstack_features", None) or ())]
        return torch.stack([_flat(level) for level in levels])

    def _decoder(self, sources: Sequence[Encoded]) -> TreeDecoder:
        return _StudyDecoder(self, sources)

    def own_attention(self) -> AbstractContextManager[None]:
        return using_attention(self._language_model.config, self._own_attention)


def _flat(features: Tensor | Sequence[Tensor]) -> Tensor:
    """Some towers return a tensor, and some a tensor for each image."""
    parts = [features] if isinstance(features, Tensor) else features
    return torch.cat([part.flatten(0, -2) for part in parts])


class _StudyDecoder(TreeDecoder):
    def __init__(self, model: PackedImageText, sources: Sequence[Encoded]) -> None:
        self._model, self._studies = model, load_studies(sources)
        self._shifts: Tensor | None = None
        """Under M-RoPE, what each sequence adds to its positions."""
        if model._architecture.grid_positions:
            shifts = torch.stack([model.grid_shifts(study)[:, -1] for study in self._studies], 1)
            self._shifts = to_device(shifts, model.device)
        super().__init__(model.network, [Encoded(study.tokens) for study in self._studies])

    def _read_prompts(self, trunks: PrefixTrees) -> Tensor:
        return self._model.read_trees(self._studies, trunks, self._cache)

    def _next_logits(self, tokens: Tensor, positions: Tensor, tree: TreeAttention) -> Tensor:
        hidden = self._model.network.get_input_embeddings()(tokens)
        return self._model.run(
            hidden, positions if self._shifts is None else positions + self._shifts, tree, None
        )

    def keep(self, sequences: Tensor) -> None:
        super().keep(sequences)
        if self._shifts is not None:
            self._shifts = self._shifts[:, sequences]
