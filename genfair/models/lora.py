"""Adapters, through peft: a new LoRA, or a saved one of any kind that lives inside the layers."""

import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import peft
import torch
from peft.tuners.lora import Linear as LoraLinear
from peft.tuners.lora import LoraLayer
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn

from genfair.config.model import LoraSettings
from genfair.errors import InputError, suggest
from genfair.files import read_json, remove, write_json
from genfair.models.embeddings import has_own_head, resize_vocabulary, vocabulary_size
from genfair.models.hub import ADAPTER_CONFIG, Checkpoint, Repository
from genfair.models.kernels import to_autocast_dtype
from genfair.models.protocol import LoadOptions

# Each is tested against peft. Others, such as prompt tuning, act in peft's own forward pass.
KINDS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "VERA", "OFT")
_ELSEWHERE = "Run it in peft, and give its outputs to `genfair audit`."


class LoraAdapter:
    """Puts an adapter's layers into `network`, and freezes the rest. Its weights are then the network's."""

    def __init__(
        self,
        network: Any,
        checkpoint: Checkpoint,
        load_options: LoadOptions,
        frozen: Sequence[str],
        new_tokens: list[int],
    ) -> None:
        """A new adapter stays out of the submodules in `frozen`, and trains the rows of `new_tokens`."""
        saved, settings, self._network = checkpoint.adapter, checkpoint.settings, network
        lora = settings.lora
        config = _saved_config(saved, lora) if saved else _new_config(network, lora or LoraSettings(), frozen)
        config.inference_mode, config.base_model_name_or_path = False, None
        if settings.dropout is not None and hasattr(config, "lora_dropout"):
            config.lora_dropout = settings.dropout
        if new_tokens:
            config.trainable_token_indices = _token_rows(network, new_tokens)
        weights: Any = {}
        if saved and load_options.needs_weights:
            (file,) = saved.weight_files(adapter=True)
            with saved.explaining_failure():
                weights = peft.load_peft_weights(str(file.parent), device="cpu")
        self._has_embeddings = saved is not None and _fit_vocabulary(
            network, config, weights, checkpoint, load_options
        )
        with (
            load_options.initializing(),
            (saved or checkpoint.base).explaining_failure(),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Model has `tie_word_embeddings")  # `merge` unties it.
            self._wrapper: Any = peft.get_peft_model(network, config)
        if saved and load_options.needs_weights:
            with load_options.initializing():  # A pruned AdaLoRA makes its layers anew.
                _load_strictly(self._wrapper, weights, saved, checkpoint.base)
        self._replicates = bool(getattr(config, "layer_replication", None))
        if self._replicates:
            # peft gives each layer a copy of the configuration, which would not follow the model's attention.
            for module in network.modules():
                if type(getattr(module, "config", None)) is type(network.config):
                    module.config = network.config
        self._is_fused = False
        # Under ZeRO-3 a submodule's weights are there only while it is being called.
        self.fuse(not load_options.sharding)
        if load_options.precision == "bf16":
            _prepare_for_autocast(network, trains=load_options.training_rows is not None)

    @property
    def wrapper(self) -> Any:
        """peft's own model, around the network."""
        return self._wrapper

    def fuse(self, fused: bool) -> bool:
        """Run GenFair's faster linear layers, or peft's own. Returns which ran until now."""
        for module in self._network.modules():
            if type(module) in (LoraLinear, _FusedLinear):
                is_plain = not module.lora_variant and not any(module.lora_bias.values())
                module.__class__ = _FusedLinear if fused and is_plain else LoraLinear
        before, self._is_fused = self._is_fused, fused
        return before

    def adapts_head(self) -> bool:
        """Whether every row of the vocabulary head can change."""
        head = self._network.get_output_embeddings()
        return not hasattr(head, "token_adapter") and any(
            weight.requires_grad for weight in head.parameters()
        )

    def save(self, base: Repository, folder: Path) -> None:
        self._wrapper.save_pretrained(folder, save_embedding_layers=self._has_embeddings)
        remove(folder / "README.md")  # peft writes an empty model card.
        config = read_json(folder / ADAPTER_CONFIG)
        config |= {"base_model_name_or_path": base.name, "revision": base.revision}
        if isinstance(config["target_modules"], list):
            config["target_modules"].sort()  # peft writes a set, in another order each time.
        write_json(folder / ADAPTER_CONFIG, config)

    def can_merge(self) -> bool:
        """Whether every rank holds the weights whole, none needs a copy, and rounding can be measured."""
        written = self._written()
        if getattr(self._wrapper.active_peft_config, "lora_bias", False) or self._shared(written):
            return False
        is_measured = self._wrapper.active_peft_config.peft_type == "LORA"
        return not any(hasattr(w, "ds_id") or not (is_measured or w.dtype == torch.float32) for w in written)

    @torch.no_grad()
    def lost_by_merging(self) -> float:
        """The share of a LoRA's update, by its norm, that rounding it into the weights would lose."""
        squares = [torch.zeros(2)]
        for layer in (module for module in self._wrapper.modules() if isinstance(module, LoraLayer)):
            weight = _base_weight(layer)
            update = cast(Any, layer).get_delta_weight(self._wrapper.active_adapter).float()
            kept = (weight + update).to(weight.dtype).float() - weight
            squares.append(torch.stack([(kept - update).square().sum(), update.square().sum()]))
        lost, whole = torch.stack([each.cpu() for each in squares]).sum(0).tolist()
        return math.sqrt(lost / whole) if whole else 0.0

    def merge(self) -> None:
        """Add the adapter into the weights for good."""
        network, config = self._network, self._network.config
        was_tied, table = getattr(config, "tie_word_embeddings", False), network.get_input_embeddings()
        table = getattr(table, "original_module", table).weight
        # peft would add into a tied tensor, and so change every layer that shares it too. Nor could
        # transformers save the layers that an adapter replicates, which share all their weights.
        shared = self._shared(list(network.parameters()) if self._replicates else self._written())
        tables = []
        for module in network.modules():
            for name, weight in module.named_parameters(recurse=False):
                if weight in shared:
                    setattr(module, name, nn.Parameter(weight.detach().clone(), requires_grad=False))
                    if weight is table:
                        tables.append(module)
        self._merge_and_unload()
        if all(torch.equal(module.weight, tables[0].weight) for module in tables):
            for module in tables:
                module.weight = tables[0].weight
        if was_tied:
            config.tie_word_embeddings = not has_own_head(network)

    def merge_if(self, is_unchanged: Callable[[], bool]) -> bool:
        """Merge, and undo that unless the model then `is_unchanged`."""
        self._wrapper.base_model.merge_adapter(safe_merge=True)
        if is_unchanged():
            self._merge_and_unload()
            return True
        self._wrapper.base_model.unmerge_adapter()
        return False

    def _merge_and_unload(self) -> None:
        # peft says what it unties, and what is merged already.
        with warnings.catch_warnings(action="ignore"):
            self._wrapper.merge_and_unload(safe_merge=True)

    def _written(self) -> list[Tensor]:
        """The weights that a merge would add into."""
        return [_base_weight(layer) for layer in self._network.modules() if isinstance(layer, BaseTunerLayer)]

    def _shared(self, weights: list[Tensor]) -> set[Tensor]:
        holders = Counter(w for module in self._network.modules() for w in module.parameters(recurse=False))
        return {weight for weight in weights if holders[weight] > 1}


def _base_weight(layer: Any) -> Tensor:
    # The experts of a mixture are one parameter of their block, and no layer of their own.
    return cast(Tensor, getattr(layer.get_base_layer(), getattr(layer, "parameter_name", "weight")))


def _prepare_for_autocast(network: Any, trains: bool) -> None:
    for module in network.modules():
        # Otherwise peft copies each layer's input to float32, only for autocast to copy it back.
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False
    for weight in network.parameters():
        # peft leaves `modules_to_save` in bfloat16, in which small updates vanish.
        if trains and weight.requires_grad and not hasattr(weight, "ds_id"):
            weight.data = weight.data.float()


class _FusedLinear(LoraLinear):
    """peft's layer, in which one product also scales and adds. That spares three tensors and two kernels."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.merged:
            return super().forward(x, *args, **kwargs)
        (name,), rows = self.active_adapters, x.flatten(0, -2)
        down, up = self.lora_A[name], to_autocast_dtype(cast(Tensor, self.lora_B[name].weight))
        result: Tensor = self.base_layer(rows)
        if result.dtype != up.dtype:  # Frozen weights in bfloat16, with no autocast.
            return super().forward(x, *args, **kwargs)
        result.addmm_(down(self.lora_dropout[name](rows)), up.T, alpha=self.scaling[name])
        return result.view(*x.shape[:-1], -1)


def _new_config(network: Any, settings: LoraSettings, frozen: Sequence[str]) -> Any:
    excluded = "|".join(rf"{re.escape(path)}\..*" for path in frozen)
    layers = [name for name, module in network.named_modules() if hasattr(module, "weight")]
    layers = [name for name in layers if not re.fullmatch(excluded, name)]
    for target in settings.targets or ():
        if not any(f".{name}".endswith(f".{target}") for name in layers):
            known = dict.fromkeys(name.rpartition(".")[2] for name in layers)
            raise InputError(f"model.lora.targets: there is no layer '{target}'. {suggest(target, known)}")
    return peft.LoraConfig(
        task_type="SEQ_2_SEQ_LM" if network.config.is_encoder_decoder else "CAUSAL_LM",
        r=settings.rank,
        lora_alpha=settings.alpha,  # type: ignore[arg-type]
        lora_dropout=settings.dropout,
        target_modules=settings.targets or "all-linear",
        exclude_modules=excluded or None,
        # GPT-2 stores its matrices transposed.
        fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in network.modules()),
    )


def _embedding_names(network: Any) -> list[str]:
    """The paths of the table of embeddings, and of the head."""
    names = {module: name for name, module in network.named_modules()}
    return [names[network.get_input_embeddings()], names[network.get_output_embeddings()]]


@torch.no_grad()
def _token_rows(network: Any, tokens: list[int]) -> Any:
    """peft's `trainable_token_indices` for these tokens."""
    if not getattr(network.config, "tie_word_embeddings", False):
        return dict.fromkeys(_embedding_names(network), tokens)
    if has_own_head(network):
        # peft goes by the configuration, and gives Flan-T5's head the table's rows, which are far too large.
        network.get_input_embeddings().weight[tokens] = network.get_output_embeddings().weight[tokens]
    return tokens


def _saved_config(saved: Repository, asked: LoraSettings | None) -> Any:
    stated = saved.json(ADAPTER_CONFIG)
    if (kind := stated.get("peft_type")) not in KINDS:
        raise InputError(
            f"{saved.name} is an adapter of the kind {kind}, and GenFair runs {', '.join(KINDS)}. "
            + _ELSEWHERE
        )
    if stated.get("alora_invocation_tokens"):
        raise InputError(
            f"{saved.name} is an activated LoRA, which only peft's own forward pass switches on. {_ELSEWHERE}"
        )
    if stated.get("megatron_config"):
        raise InputError(
            f"The adapter {saved.name} would have peft import the code that it names. {_ELSEWHERE}"
        )
    if asked and (kind, stated.get("r"), stated.get("lora_alpha")) != ("LORA", asked.rank, asked.alpha):
        size = f"has rank {stated.get('r')} and alpha {stated.get('lora_alpha')}"
        how = size if kind == "LORA" else f"is of the kind {kind}"
        raise InputError(
            f"The adapter {saved.name} {how}, unlike model.lora. "
            "Set model.lora to null to go on training it, or start a new one after `genfair merge`."
        )
    with saved.explaining_failure():
        config: Any = peft.PeftConfig.from_pretrained(saved.name, revision=saved.revision)
    if kind == "LORA":
        config.init_lora_weights = config.init_lora_weights or True
    if asked:
        config.lora_dropout = asked.dropout
    return config


def _fit_vocabulary(
    network: Any, config: Any, weights: dict[str, Tensor], checkpoint: Checkpoint, load_options: LoadOptions
) -> bool:
    """Make room for the tokens that a saved adapter adds, and return whether it brings whole tables."""
    name, size, paths = checkpoint.settings.name, vocabulary_size(network), _embedding_names(network)
    wrapped = r"(token_adapter\.)?(base_layer\.)?"
    place = re.compile(rf"base_model\.model\.({'|'.join(map(re.escape, paths))})\.{wrapped}weight")
    tables = [len(weight) for key, weight in weights.items() if place.fullmatch(key)]
    stated = getattr(config, "trainable_token_indices", None) or []
    trained = list(stated.values()) if isinstance(stated, dict) else [stated]
    if load_options.sharding and (tables or stated or config.peft_type != "LORA"):
        cause = "has embeddings of its own, which do" if tables or stated else "is no LoRA, and so does"
        raise InputError(
            f"The adapter {name} {cause} not load under ZeRO-3. Launch with DDP, or run `genfair merge` "
            "on it first."
        )
    needed = max(tables or [size, *(token + 1 for tokens in trained for token in tokens)])
    if needed > size and not tables and load_options.needs_weights:
        covered = sum(set(range(size, needed)) <= set(tokens) for tokens in trained)
        if covered < (1 if getattr(network.config, "tie_word_embeddings", False) else 2):
            raise InputError(
                f"The adapter {name} adds tokens to {checkpoint.base.name}, but lacks some of their weights. "
                "Give the base that it was trained on, or save it with save_embedding_layers=True."
            )
    if needed != size:
        resize_vocabulary(network, needed)
    return bool(tables)


def _load_strictly(wrapper: Any, weights: dict[str, Tensor], saved: Repository, base: Repository) -> None:
    # With its embeddings, peft saves second copies of some weights, which it does not read.
    weights = {key: weight for key, weight in weights.items() if ".modules_to_save." not in key}
    try:
        report: Any = peft.set_peft_model_state_dict(wrapper, weights)
        names, missing = defaultdict(set), set(report.missing_keys)
        for name, weight in wrapper.named_parameters(remove_duplicate=False):
            if weight.requires_grad:
                names[weight].add(name)
        # peft would only warn, and leave such a layer as the base has it.
        unfit = [min(each) for each in names.values() if each <= missing]
        known = set().union(*names.values())
        unfit += [key for key in report.unexpected_keys if f"{key}.default" not in known]
    except KeyError as error:
        unfit = [error.args[0]]
    except RuntimeError as error:
        unfit = re.findall(r"size mismatch for (\S+):", str(error))
        if not unfit:
            raise
    if unfit:
        raise InputError(
            f"The adapter {saved.name} does not fit {base.name} in {len(unfit)} of its weights, such as "
            f"{unfit[0]}. Check that it is whole, and that this is its base model."
        )
