"""A checkpoint's files, on a hub or in a folder: what they say, before any weight is loaded."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from huggingface_hub.errors import GatedRepoError
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import logging as transformers_logging
from transformers.utils.hub import cached_file

from genfair.config.model import ModelSettings
from genfair.devices import is_out_of_memory
from genfair.errors import InputError, first_line, missing_package
from genfair.files import file_hash, read_json

_DROPOUT_FIELDS = (
    *("dropout", "dropout_rate", "attention_dropout", "activation_dropout", "hidden_dropout"),
    *("attn_pdrop", "embd_pdrop", "resid_pdrop", "hidden_dropout_prob", "attention_probs_dropout_prob"),
)
# In the order in which transformers and peft prefer them.
_MODEL_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_CONFIG = "adapter_config.json"
# What some tokenizers, processors and quantised models need, and transformers does not install.
_OPTIONAL_PACKAGES = (
    *("torchvision", "timm", "sacremoses", "sentencepiece", "tiktoken", "num2words", "fugashi", "rjieba"),
    *("bitsandbytes", "gptqmodel", "compressed_tensors", "mistral_common"),
)


@dataclass(frozen=True)
class Repository:
    """A folder, or a hub id at a revision."""

    name: str
    revision: str | None = None

    def file(self, name: str) -> Path | None:
        """The file of that name, if there is one. A hub's is downloaded."""
        with self.explaining_failure():
            found = cached_file(
                self.name, name, revision=self.revision, _raise_exceptions_for_missing_entries=False
            )
        return Path(found) if found else None

    def json(self, name: str) -> dict[str, Any]:
        with self.explaining_failure():
            return dict(read_json(path)) if (path := self.file(name)) else {}

    def load(self, loader: Any, **options: Any) -> Any:
        with self.explaining_failure():
            return loader.from_pretrained(
                self.name, revision=self.revision, trust_remote_code=False, **options
            )

    def load_weights(self, model_class: Any, **options: Any) -> Any:
        """The model, and transformers' report on its loading."""
        # On a GPU, transformers would otherwise fetch kernels from the hub, and run them.
        return self.load(model_class, use_kernels=False, output_loading_info=True, **options)

    def weight_files(self, adapter: bool = False) -> list[Path]:
        for name in _ADAPTER_WEIGHTS if adapter else _MODEL_WEIGHTS:
            if whole := self.file(name):
                return [whole]
            if index := self.json(f"{name}.index.json"):
                shards = sorted(set(index["weight_map"].values()))
                return [path for shard in shards if (path := self.file(shard))]
        raise InputError(f"The model {self.name} has no file of weights. Give a whole checkpoint.")

    def weights_hashes(self, adapter: bool = False) -> list[str]:
        # Of the files, since loaded weights vary with the precision, and quantised ones with the hardware.
        with ThreadPoolExecutor() as pool:
            return list(pool.map(_weights_hash, self.weight_files(adapter)))

    def pinned(self) -> "Repository":
        """The same files, found from any working directory and after any update on the hub."""
        if Path(self.name).is_dir():
            return Repository(str(Path(self.name).absolute()))
        config = self.file("config.json")
        return Repository(self.name, config.parent.name if config else self.revision)

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, InputError):
            raise
        except Exception as error:  # The hub, safetensors, tokenizers and pickle share no narrower base.
            if package := _absent_package(error):
                raise missing_package(f"The model {self.name}", package) from None
            raise InputError(f"Cannot load the model {self.name}: {self._explain(error)}") from None

    def _explain(self, error: Exception) -> str:
        cause = first_line(error)
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            return (
                "it is gated. Ask for access on its page at Hugging Face. Once that is granted, run "
                "`hf auth login` with the same account, or set HF_TOKEN."
            )
        if "trust_remote_code" in str(error):
            return (
                "it needs remote code, which GenFair never runs. Run it yourself, and give its outputs to "
                "`genfair audit`."
            )
        if is_out_of_memory(error):
            return (
                f"{cause}. Use the precision bf16, load it in 4 bits, or launch under ZeRO-3. To evaluate "
                "it on several GPUs, run without a launcher."
            )
        if "lora_dropout" in cause:
            return f"{cause}. Set model.lora.dropout to 0."
        if Path(self.name).exists():
            return f"{cause}. Give a folder with a saved model and its tokenizer, such as a run's model/."
        if cause.startswith("Repo id"):
            return "there is no such folder, and it is not a hub id. Check the path."
        return (
            f"{cause}. Check the name and the network, or give a folder. If it is gated or private, ask for "
            "access on its page, and run `hf auth login`."
        )


@dataclass(frozen=True)
class Checkpoint:
    """A transformers model, or an adapter and the model under it."""

    settings: ModelSettings
    base: Repository
    adapter: Repository | None
    config: PreTrainedConfig

    @classmethod
    def find(cls, settings: ModelSettings) -> Self:
        if settings.r2gen:
            raise InputError(f"model.r2gen is set, but {settings.name} is not an R2Gen. Leave it out.")
        base = named = Repository(settings.name, settings.revision)
        if stated := named.json(ADAPTER_CONFIG):
            base = _base_of(named, stated, settings.base)
        elif settings.base:
            raise InputError(f"A base is given, but {settings.name} is not an adapter. Leave the base out.")
        config = base.load(AutoConfig)
        for field in _DROPOUT_FIELDS:
            if settings.dropout is not None and hasattr(config, field):
                setattr(config, field, settings.dropout)
        return cls(settings, base, named if stated else None, config)

    @property
    def uses_lora(self) -> bool:
        return bool(self.adapter or self.settings.lora)

    def owner_of(self, *names: str) -> Repository:
        """An adapter may bring its own tokenizer and decoding settings."""
        return self.adapter if self.adapter and any(map(self.adapter.file, names)) else self.base


def _absent_package(error: BaseException | None) -> str | None:
    """transformers names it only some lines into its message, or in the error behind its own."""
    said = ""
    while error is not None:
        if isinstance(error, ImportError) or "install" in str(error):
            said += str(error).lower().replace("-", "_")
        error = error.__cause__ or error.__context__
    return next((name for name in _OPTIONAL_PACKAGES if name in said and find_spec(name) is None), None)


def _weights_hash(path: Path) -> str:
    status = path.stat()
    return _remembered_hash(path, status.st_ino, status.st_size, status.st_ctime_ns)


@functools.cache
def _remembered_hash(path: Path, *stamp: int) -> str:
    """A base model of 26 GB is under every adapter that a run saves."""
    return file_hash(path)


def _base_of(adapter: Repository, stated: dict[str, Any], given: str | None) -> Repository:
    named = stated.get("base_model_name_or_path")
    base = Repository(given or named or "", stated.get("revision") if given in (None, named) else None)
    remedy = "Say where its base model is with --base, or with model.base in a recipe."
    if not base.name:
        raise InputError(f"The adapter {adapter.name} names no base model. {remedy}")
    try:
        base.file("config.json")
    except InputError as error:
        raise InputError(f"{error} It is the base of the adapter {adapter.name}. {remedy}") from None
    return base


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
