import sys
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from genfair.errors import InputError
from genfair.metrics import batches
from genfair.metrics.chexpert import OBSERVATIONS, chexbert, load_labeler

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    peer = pytest.importorskip("f1chexbert.f1chexbert")


@pytest.fixture
def state(tiny_bert, tmp_path, monkeypatch):
    """Made-up weights in the released file's layout. A local folder stands in for the hub's BERT."""
    (tmp_path / chexbert.BERT).symlink_to(tiny_bert)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(1)
    weights = peer.bert_labeler(inference=True).state_dict()
    weights["bert.embeddings.position_ids"] = torch.arange(512)[None]
    return {f"module.{name}": tensor for name, tensor in weights.items()}


def save(state, name="chexbert.pth"):
    torch.save({"epoch": 1, "model_state_dict": state, "optimizer_state_dict": {}}, name)
    return name


def test_equals_f1chexbert_one_report_at_a_time(state, reports, monkeypatch):
    labels = load_labeler("chexbert", save(state)).label(reports)

    monkeypatch.setattr(peer, "CACHE_DIR", ".")
    scorer = peer.F1CheXbert(device="cpu")
    tokenizer = scorer.tokenizer
    # f1chexbert calls this method, which transformers 5 removed.
    tokenizer.encode_plus = lambda pieces: {
        "input_ids": tokenizer.convert_tokens_to_ids(["[CLS]", *pieces, "[SEP]"])
    }
    expected = []
    for report in reports:
        named = dict(zip(scorer.target_names, scorer.get_label(report, "classification"), strict=True))
        expected.append([np.nan if named[name] == "" else named[name] for name in OBSERVATIONS])
    assert_array_equal(labels, expected)
    assert len(np.unique(labels)) == 4
    assert len(np.unique(np.nan_to_num(labels, nan=2), axis=0)) > len(reports) / 2


def test_batches_repeats_and_blanks(state, reports, monkeypatch):
    labeler = load_labeler("chexbert", save(state))
    together = labeler.label([*reports, " ", reports[0], "half \ud800 a pair"])
    monkeypatch.setitem(batches.BATCH_TOKENS, labeler.device.type, 1)
    assert_array_equal(together[:-3], labeler.label(reports))
    assert np.isnan(together[-3]).all()
    assert_array_equal(together[-2], together[0])


def test_version_follows_the_weights(state):
    first = load_labeler("chexbert", save(state)).version
    assert load_labeler("chexbert", "chexbert.pth").version == first
    state["module.linear_heads.0.bias"] += 1
    assert load_labeler("chexbert", save(state)).version != first


def test_loading_leaves_the_random_state_alone(state):
    path, before = save(state), torch.get_rng_state()
    load_labeler("chexbert", path)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "tensor"),
    [("linear_heads.3.bias", None), ("linear_heads.13.bias", torch.zeros(4)), ("extra", torch.zeros(1))],
)
def test_weights_that_do_not_fit_are_refused(state, name, tensor):
    state.pop(f"module.{name}", None)
    if tensor is not None:
        state[f"module.{name}"] = tensor
    with pytest.raises(InputError, match=f"does not fit.*{name}"):
        load_labeler("chexbert", save(state))


def test_files_that_are_not_the_checkpoint_are_refused(state, tmp_path):
    whole = (tmp_path / save(state)).read_bytes()
    for content in (b"", b"version 1\noid sha256:0\n", b"<html>", whole[: len(whole) // 2]):
        (tmp_path / "bad.pth").write_bytes(content)
        with pytest.raises(InputError, match="not a whole PyTorch checkpoint"):
            load_labeler("chexbert", "bad.pth")
    torch.save(state, "bare.pth")
    with pytest.raises(InputError, match="no 'model_state_dict'"):
        load_labeler("chexbert", "bare.pth")
    with pytest.raises(InputError, match="is not a file"):
        load_labeler("chexbert", "absent.pth")


def test_weights_come_from_the_hub_or_the_message_names_both_ways_out(state, monkeypatch):
    files = {("StanfordAIMI/RRG_scorers", "chexbert.pth"): save(state)}

    def download(*key):
        if key not in files:
            raise FileNotFoundError
        return files.pop(key)

    monkeypatch.setattr(chexbert, "hf_hub_download", download)
    assert load_labeler("chexbert").version == load_labeler("chexbert", "chexbert.pth").version
    with pytest.raises(InputError, match=r"--labeler-weights.*--labeler rules"):
        load_labeler("chexbert")


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "f1chexbert.f1chexbert", None)
    with pytest.raises(InputError, match="pip install f1chexbert"):
        load_labeler("chexbert")


def test_importing_the_network_does_not_silence_warnings(monkeypatch):
    monkeypatch.delitem(sys.modules, "f1chexbert.f1chexbert")
    before = list(warnings.filters)
    chexbert._import_network()
    assert warnings.filters == before
