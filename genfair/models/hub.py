"""Load a transformers model from a hub or a folder: whole, without remote code, or not at all."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig
from transformers.utils import logging as transformers_logging
from transformers.utils.hub import cached_file

from genfair.config.recipe import ModelSettings
from genfair.errors import InputError
from genfair.files import content_hash, read_json
from genfair.models.generation import OVERRIDDEN

_DROPOUT_FIELDS = ("dropout", "dropout_rate", "attention_dropout", "activation_dropout")
# Tokenizers state a huge number where they know no limit.
_LONGEST_REAL_LIMIT, _USUAL_LIMIT = 100_000, 1024
_INCIDENTAL = ("transformers_version", "_name_or_path")
# Shows how a tokenizer treats case, accents, spacing and marks.
_PROBE = "No Acute  disease:\n2.5-cm Café-au-lait (left)."


@dataclass(frozen=True)
class Pretrained:
    name: str
    network: Any
    tokenizer: Any
    stated: list[dict[str, Any]]
    """The checkpoint's configuration files, which unlike the loaded objects are the same in any version."""

    @property
    def positions(self) -> int | None:
        return getattr(self.network.config, "max_position_embeddings", None)

    @property
    def longest_input(self) -> int:
        limits = (self.positions, self.tokenizer.model_max_length)
        return min((limit for limit in limits if limit and limit < _LONGEST_REAL_LIMIT), default=_USUAL_LIMIT)

    def check_length(self, key: str, tokens: int) -> None:
        if self.positions and tokens > self.positions:
            raise InputError(f"{key} is {tokens}, but {self.name} has {self.positions} positions. Lower it.")

    def fingerprint(self) -> str:
        weights = {
            name: hashlib.sha256(tensor.cpu().contiguous().numpy().data).hexdigest()
            for name, tensor in self.network.state_dict().items()
        }
        tokenizing = [self.tokenizer.get_vocab(), self.tokenizer(_PROBE)["input_ids"]]
        return content_hash([self.stated, weights, tokenizing])


def load_config(settings: ModelSettings) -> PreTrainedConfig:
    with _explaining_failure(settings):
        config: PreTrainedConfig = AutoConfig.from_pretrained(settings.name, **_options(settings))
    for field in _DROPOUT_FIELDS:
        if settings.dropout is not None and hasattr(config, field):
            setattr(config, field, settings.dropout)
    return config


def load_pretrained(auto_class: Any, settings: ModelSettings, config: PreTrainedConfig) -> Pretrained:
    with _explaining_failure(settings):
        tokenizer: Any = AutoTokenizer.from_pretrained(settings.name, **_options(settings))
        network, report = auto_class.from_pretrained(
            settings.name, config=config, dtype=torch.float32, output_loading_info=True, **_options(settings)
        )
        stated = [_read_config(settings, name) for name in ("config.json", "generation_config.json")]
    # transformers fills in missing weights at random, and makes up a tokenizer that has no words.
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"The model {settings.name} lacks {len(missing)} of its weights, such as {missing[0]}. "
            "Give a whole checkpoint of a text generator."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(
            f"The model {settings.name} has no tokenizer. Save its tokenizer beside its weights."
        )
    return Pretrained(settings.name, network, tokenizer, stated)


def _read_config(settings: ModelSettings, name: str) -> dict[str, Any]:
    path = find_file(settings, name)
    values = read_json(path) if path else {}
    return {key: value for key, value in values.items() if key not in (*_INCIDENTAL, *OVERRIDDEN)}


def find_file(settings: ModelSettings, name: str) -> Path | None:
    """A file of the model's folder or hub repository, if it has one of that name."""
    with _explaining_failure(settings):
        found = cached_file(
            settings.name, name, revision=settings.revision, _raise_exceptions_for_missing_entries=False
        )
    return Path(found) if found else None


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the bar that transformers draws for each load and save, and its advice."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()


def _options(settings: ModelSettings) -> dict[str, Any]:
    return {"revision": settings.revision, "trust_remote_code": False}


@contextmanager
def _explaining_failure(settings: ModelSettings) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # The hub, safetensors, tokenizers and pickle share no narrower base.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        if "trust_remote_code" in str(error):
            cause = "it needs remote code, which GenFair never runs"
            remedy = "Run it yourself, and give its outputs to `genfair audit`."
        elif Path(settings.name).exists():
            remedy = "Give a folder with a saved model and its tokenizer, such as a run's model/."
        elif cause.startswith("Repo id"):
            cause, remedy = "there is no such folder, and it is not a hub id", "Check the path."
        else:
            remedy = "Check the name and the network, run `hf auth login` if it is gated, or give a folder."
        raise InputError(f"Cannot load the model {settings.name}: {cause}. {remedy}") from None
