"""LoRA adapters, through peft: new or saved."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from genfair.config.model import LoraSettings
from genfair.errors import InputError, suggest
from genfair.files import read_json, remove, write_json
from genfair.models.hub import ADAPTER_CONFIG, Checkpoint, Repository
from genfair.models.protocol import Purpose, seeded


def attach_adapter(network: Any, checkpoint: Checkpoint, purpose: Purpose) -> Any:
    """Put LoRA layers into `network`, freeze the rest, and return peft's wrapper around it."""
    import peft  # Takes seconds, which a model with no adapter need not wait.

    saved, settings = checkpoint.adapter, checkpoint.settings
    config = _saved_config(saved, settings.lora) if saved else _new_config(network, settings.lora)
    config.inference_mode, config.base_model_name_or_path = False, None
    if settings.dropout is not None:
        config.lora_dropout = settings.dropout
    placed = nullcontext() if purpose.needs_weights else torch.device("meta")
    with seeded(purpose.seed), placed, (saved or checkpoint.base).explaining_failure():
        adapted = peft.get_peft_model(network, config)
    if saved and purpose.needs_weights:
        _load_strictly(adapted, saved, checkpoint.base)
    if purpose.precision == "bf16":
        for module in network.modules():
            # Or peft copies each layer's input to float32, only for autocast to copy it back.
            if hasattr(module, "cast_input_dtype_enabled"):
                module.cast_input_dtype_enabled = False
    return adapted


def save_adapter(adapted: Any, base: Repository, folder: Path) -> None:
    adapted.save_pretrained(folder, save_embedding_layers=False)
    remove(folder / "README.md")  # An empty form.
    config = read_json(folder / ADAPTER_CONFIG)
    config |= {"base_model_name_or_path": base.name, "revision": base.revision}
    if isinstance(config["target_modules"], list):
        config["target_modules"].sort()  # peft writes a set, in another order each time.
    write_json(folder / ADAPTER_CONFIG, config)


def _new_config(network: Any, settings: LoraSettings | None) -> Any:
    import peft

    settings = settings or LoraSettings()
    layers = [name for name, module in network.named_modules() if hasattr(module, "weight")]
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
        # GPT-2 stores its matrices transposed.
        fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in network.modules()),
    )


def _saved_config(saved: Repository, asked: LoraSettings | None) -> Any:
    import peft

    kind = saved.json(ADAPTER_CONFIG).get("peft_type")
    if kind != "LORA":
        raise InputError(
            f"{saved.name} is an adapter of the kind {kind}, and GenFair runs LoRA. Merge it with peft, or "
            "give its outputs to `genfair audit`."
        )
    with saved.explaining_failure():
        config = peft.LoraConfig.from_pretrained(saved.name, revision=saved.revision)
    config.init_lora_weights = config.init_lora_weights or True
    if asked and (asked.rank, asked.alpha) != (config.r, config.lora_alpha):
        raise InputError(
            f"The adapter {saved.name} has rank {config.r} and alpha {config.lora_alpha}, unlike model.lora. "
            "Set model.lora to null to go on training it, or start a new one after `genfair merge`."
        )
    if asked:
        config.lora_dropout = asked.dropout
    return config


def _load_strictly(adapted: Any, saved: Repository, base: Repository) -> None:
    import peft

    (file,) = saved.weight_files(adapter=True)
    with saved.explaining_failure():
        weights = peft.load_peft_weights(str(file.parent), device="cpu")
    places = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    # peft would only warn, and leave such a layer as the base has it.
    unfit = [name for name in places if name not in weights or weights[name].shape != places[name].shape]
    if not unfit:
        with saved.explaining_failure():
            unfit = peft.set_peft_model_state_dict(adapted, weights).unexpected_keys
    if unfit:
        raise InputError(
            f"The adapter {saved.name} does not fit {base.name} in {len(unfit)} of its weights, such as "
            f"{unfit[0]}. Check that it is whole, and that this is its base model."
        )
