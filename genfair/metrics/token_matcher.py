"""BERTScore's model: each token is matched with the most similar token of the other text."""

from collections.abc import Sequence
from itertools import chain

import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from genfair.devices import own_device
from genfair.errors import InputError
from genfair.metrics.batches import batches_by_length, encode


class TokenMatcher:
    def __init__(self, name: str, layer: int) -> None:
        self.device = own_device()
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # Or every layer that is left out is reported as a surprise.
        try:
            self._load(name, layer)
        except InputError:
            raise
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"BERTScore's model '{name}' could not be had from the hub or from a folder. Give a local "
                f"copy and its layer, as in --bertscore-model FOLDER:{layer}, or another model, as in "
                "--bertscore-model distilbert-base-uncased. Scores from different models are not comparable."
            ) from error
        finally:
            logging.set_verbosity(verbosity)

    def _load(self, name: str, layer: int) -> None:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder or self.tokenizer.cls_token_id is None:
            raise InputError(f"--bertscore-model takes an encoder such as BERT, and '{name}' is not one.")
        if not 1 <= layer <= config.num_hidden_layers:
            raise InputError(
                f"--bertscore-model asks for layer {layer}, but '{name}' has 1 to {config.num_hidden_layers}."
            )
        config.num_hidden_layers = layer
        model, loading = AutoModel.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            use_kernels=False,
            output_loading_info=True,
        )
        if missing := sorted(key for key in loading["missing_keys"] if not key.startswith("pooler.")):
            raise InputError(
                f"'{name}' has no weights for {missing[0]}. Give --bertscore-model a whole model."
            )
        self.model = model.to(self.device).eval()
        # Some tokenizers state no limit.
        stated = self.tokenizer.model_max_length
        self.max_tokens = stated if stated <= config.max_position_embeddings else 512

    @torch.inference_mode()
    def f1(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        embedded = self._embed(list(dict.fromkeys(chain.from_iterable(pairs))))
        return [_f1(*embedded[prediction], *embedded[reference]) for prediction, reference in pairs]

    def _embed(self, texts: list[str]) -> dict[str, tuple[Tensor, Tensor]]:
        """Each text's unit vectors, and which of them are not [CLS] or [SEP]."""
        encoded = encode(self.tokenizer, [text.strip() for text in texts], self.max_tokens)
        embedded = {}
        for rows, tokens, mask in batches_by_length(encoded, self.tokenizer.pad_token_id, self.device):
            states = self.model(input_ids=tokens, attention_mask=mask).last_hidden_state
            vectors = torch.nn.functional.normalize(states, dim=-1)
            is_word = (tokens != self.tokenizer.cls_token_id) & (tokens != self.tokenizer.sep_token_id)
            for place, row in enumerate(rows):
                length = len(encoded[row])
                embedded[texts[row]] = vectors[place, :length], is_word[place, :length]
        return embedded


def _f1(predicted: Tensor, predicted_is_word: Tensor, reference: Tensor, reference_is_word: Tensor) -> float:
    similarity = predicted @ reference.T
    precision = similarity.amax(dim=1)[predicted_is_word].mean()
    recall = similarity.amax(dim=0)[reference_is_word].mean()
    return float((2 * precision * recall / (precision + recall)).nan_to_num(0.0))
