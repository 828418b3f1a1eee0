"""CheXbert (Smit et al., 2020): f1chexbert's network, loaded strictly and run in batches."""

import pickle
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import AutoTokenizer

from genfair.errors import InputError
from genfair.files import content_hash, file_hash
from genfair.metrics.batches import batches_by_length, best_device, encode
from genfair.metrics.chexpert.labels import NEGATIVE, OBSERVATIONS, POSITIVE, UNCERTAIN, label_once
from genfair.progress import progress

REPOSITORY, WEIGHTS = "StanfordAIMI/RRG_scorers", "chexbert.pth"
# The name under which f1chexbert asks the hub for the network's configuration.
BERT = "bert-base-uncased"
MAX_TOKENS = 512

# The heads' order differs from the CSV's: No Finding is last, and Lung Opacity comes before Lung Lesion.
HEADS = (*OBSERVATIONS[1:3], "Lung Opacity", "Lung Lesion", *OBSERVATIONS[5:], "No Finding")
CLASSES = np.array([np.nan, POSITIVE, NEGATIVE, UNCERTAIN])

_RULES_INSTEAD = "Or use --labeler rules, whose figures are not comparable with CheXbert's."


class CheXbert:
    name = "chexbert"

    def __init__(self, weights: str | None = None) -> None:
        network_class = _import_network()
        path = _download() if weights is None else Path(weights).expanduser()
        state = _read_weights(path)
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(BERT)
            with torch.random.fork_rng(devices=[]):  # Initialising draws numbers that training would miss.
                network = network_class(inference=True)
        except OSError as error:
            raise InputError(
                f"CheXbert needs the tokenizer and configuration of {BERT}, which could not be had from the "
                f"hub. Run once with a network, and keep the Hugging Face cache. {_RULES_INSTEAD}"
            ) from error
        _check_layout(path, state, network.state_dict())
        network.load_state_dict(state)
        self.device = best_device()
        self.network = network.to(self.device).eval()
        self.version = content_hash([file_hash(path), Path(__file__).read_text("utf-8")])[:16]

    def label(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return label_once(texts, self._label_reports)

    @torch.inference_mode()
    def _label_reports(self, reports: list[str]) -> NDArray[np.float64]:
        labels = np.empty((len(reports), len(OBSERVATIONS)))
        columns = [OBSERVATIONS.index(head) for head in HEADS]
        with progress("CheXbert", len(reports)) as advance:
            for start in range(0, len(reports), 10_000):  # The tokenizer's output is bulky.
                texts = [" ".join(report.split()) for report in reports[start : start + 10_000]]
                encoded = encode(self.tokenizer, texts, MAX_TOKENS)
                for rows, tokens, mask in batches_by_length(
                    encoded, self.tokenizer.pad_token_id, self.device
                ):
                    classes = torch.stack([head.argmax(dim=1) for head in self.network(tokens, mask)], dim=1)
                    labels[start + np.array(rows)[:, None], columns] = CLASSES[classes.cpu().numpy()]
                    advance(len(rows))
        return labels


def _import_network() -> Any:
    try:
        with warnings.catch_warnings():  # The import would silence every warning in the process.
            warnings.simplefilter("ignore")
            from f1chexbert.f1chexbert import bert_labeler
    except ModuleNotFoundError as error:
        raise InputError(
            f"CheXbert needs the package {error.name}: pip install f1chexbert==0.0.2. {_RULES_INSTEAD}"
        ) from error
    return bert_labeler


def _download() -> Path:
    try:
        return Path(hf_hub_download(REPOSITORY, WEIGHTS))
    except OSError as error:
        raise InputError(
            f"CheXbert's weights, {WEIGHTS} in {REPOSITORY}, could not be had from the Hugging Face hub. "
            f"Give a local copy with --labeler-weights FILE. {_RULES_INSTEAD}"
        ) from error


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    remedy = f"Give {WEIGHTS} from {REPOSITORY} on the Hugging Face hub."
    if not path.is_file():
        raise InputError(f"{path} is not a file. {remedy}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is not a whole PyTorch checkpoint of plain tensors. {remedy}") from error
    state = checkpoint.get("model_state_dict") if isinstance(checkpoint, dict) else None
    if not isinstance(state, dict):
        raise InputError(f"{path} has no 'model_state_dict', so it is not CheXbert's checkpoint. {remedy}")
    state = {name.removeprefix("module."): tensor for name, tensor in state.items()}
    state.pop("bert.embeddings.position_ids", None)  # A constant that older versions of BERT saved.
    return state


def _check_layout(path: Path, state: dict[str, torch.Tensor], expected: dict[str, torch.Tensor]) -> None:
    wrong = sorted(
        name
        for name in state.keys() | expected.keys()
        if name not in state or name not in expected or state[name].shape != expected[name].shape
    )
    if wrong:
        raise InputError(
            f"{path} does not fit CheXbert's network. Missing, extra or of another shape: {wrong[0]} "
            f"({len(wrong)} in all). Give {WEIGHTS} from {REPOSITORY} on the Hugging Face hub."
        )
