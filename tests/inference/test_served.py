"""Models behind a server, against a mock on loopback."""

import base64
import io
import logging
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image, PngImagePlugin

import genfair
from genfair import InputError
from genfair.files import read_json
from genfair.inference.external import connection, server
from genfair.inference.predict import predict
from genfair.runs.ownership import require_same_settings
from testbed.downloads.dicom import write_dicom
from testbed.mock_server import DROP, MockServer, Reply, chat_reply, summary_of

KEY = "sk-test-0123456789"
MOCK = {"served_model": "mock"}
LAYOUT = {"name": "Case", "perturbation": {"name": "letter_case", "to": "upper"}, "threshold": 0.2}
LAYOUT |= {"measure": "output_change"}


def reports(count):
    sources = [f"Confidential study {n} shows mild edema." for n in range(count)]
    sexes = ["FM"[n % 2] for n in range(count)]
    return pd.DataFrame({"id": range(count), "sex": sexes, "source": sources, "reference": "Mild edema."})


def number(prompt):
    """The row of a prompt, and -1 for the test request."""
    return next((int(word) for word in prompt.split() if word.isdigit()), -1)


def written(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


@pytest.fixture(autouse=True)
def _no_settings_and_short_waits(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OPENAI_") or name == "GENFAIR_API_KEY":
            monkeypatch.delenv(name)
    monkeypatch.setattr(server, "FIRST_WAIT", 0.001)


@pytest.fixture
def data(tmp_path):
    reports(8).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_a_thousand_rows_arrive_from_a_bad_server_through_a_kill(tmp_path):
    table, data, out = reports(1000), tmp_path / "data.csv", tmp_path / "out.csv"
    table.to_csv(data, index=False)
    with MockServer(delay=0.02, per_second=100, drop_rate=0.03) as mock:
        program = "import sys, genfair.cli\ntry: genfair.cli.main()\nfinally: print('torch' in sys.modules)"
        command = [sys.executable, "-c", program, "predict", mock.url, data, "--served-model", "mock"]
        command += ["--out", out, "--concurrency", "32"]
        with subprocess.Popen(command) as first:
            while len(mock.answered) < 400 and first.poll() is None:
                time.sleep(0.01)
            first.kill()
        assert (first.returncode, out.exists()) == (-signal.SIGKILL, False)
        (answers,) = tmp_path.glob(".out.csv.unfinished/*/answers-*")
        kept = answers.read_text().splitlines()[:-1]
        answers.write_text("\n".join(kept) + '\n["999", "Cut sh')
        time.sleep(0.2)  # For the requests that the mock still holds.
        before = len(mock.answered)
        second = subprocess.run(command, capture_output=True, text=True, check=True)
    result = pd.read_csv(out)
    assert result[table.columns].equals(table)
    assert result["prediction"].tolist() == list(map(summary_of, table["source"]))
    assert (len(mock.answered) - before, len(kept) > 300) == (1000 - len(kept), True)
    assert min(mock.limited, mock.dropped) > 10
    assert second.stdout.split()[-1] == "False"


@pytest.mark.parametrize("concurrency", [1, 4])
def test_requests_run_side_by_side_up_to_the_limit(concurrency):
    with MockServer(delay=0.05) as mock:
        predict(mock.url, reports(8), concurrency=concurrency, **MOCK)
    assert (1 < mock.most_at_once <= 4) if concurrency == 4 else mock.most_at_once == 1


def test_what_is_sent_for_chat_a_plain_completion_and_samples():
    table, source = reports(1), "Confidential study 0 shows mild edema."
    with MockServer() as mock:
        predict(mock.url + "/chat/completions", table, prompt="Sum up: {source}", beams=1, **MOCK)
        extra = '{"temperature": null, "top_p": 0.5}'
        plain = predict(mock.url, table, chat=False, max_tokens=9, extra_body=extra, **MOCK)
        for _ in range(2):
            sampled = predict(mock.url, table, samples=3, top_k=20, concurrency=1, **MOCK)
    chat, completion, *samples = (request.body for request in mock.requests)
    messages = [{"role": "user", "content": f"Sum up: {source}"}]
    assert chat == {"model": "mock", "messages": messages, "max_tokens": 256, "temperature": 0}
    assert completion == {"model": "mock", "prompt": f"{source}\n\nSummary:", "max_tokens": 9, "top_p": 0.5}
    assert plain["prediction"][0] == summary_of(completion["prompt"])
    assert (samples[:3], len({body["seed"] for body in samples})) == (samples[3:], 3)
    assert {(body["temperature"], body["top_k"]) for body in samples} == {(1, 20)}
    assert sampled["candidates"][0] == [summary_of(source)] * 3


def test_each_kind_of_answer_has_its_text_and_reason():
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Edema."}]
    cases = [
        (chat_reply(" Edema. ", reasoning_content="Hm."), "Edema.", "stop"),
        (chat_reply("<think>Hm.</think>\nEdema."), "Edema.", "stop"),
        (chat_reply(parts), "Edema.", "stop"),
        (chat_reply("Ede", "length"), "Ede", "length"),
        (chat_reply("Edema.", None), "Edema.", ""),
        (chat_reply(None, "length", reasoning="Hm."), "", "empty"),
        (chat_reply("<think>Hm", "length"), "", "empty"),
        (chat_reply(None, refusal="I cannot."), "", "refusal"),
        (chat_reply("Ede", "content_filter"), "", "content_filter"),
        (Reply(400, {"error": {"code": "content_filter"}}), "", "content_filter"),
        (chat_reply("Ede", "abort"), "", "error"),
        (Reply(400), "", "rejected"),
        (Reply(403), "", "rejected"),
        (Reply(429), "", "error"),
        (Reply(500), "", "error"),
        (Reply(504), "", "timeout"),
        (Reply(200, {"choices": []}), "", "error"),
        (Reply(200, b'{"choices": ['), "", "error"),
        (DROP, "", "error"),
    ]
    with MockServer(lambda prompt: cases[row][0] if (row := number(prompt)) >= 0 else "OK") as mock:
        result = predict(mock.url, reports(len(cases)), retries=2, concurrency=1, **MOCK)
    assert list(zip(result["prediction"], result["finish_reason"], strict=True)) == [c[1:] for c in cases]
    attempts = Counter(number(request.prompt) for request in mock.requests)
    assert [attempts[row] for row in range(len(cases))] == [
        3 if c[2] in ("error", "timeout") else 1 for c in cases
    ]


def test_a_slow_answer_times_out_and_retry_after_is_kept_to():
    times = []

    def answer(prompt):
        if number(prompt) == 0:
            time.sleep(3)
        if number(prompt) == 1:
            times.append(time.monotonic())
            return Reply(429, headers=(("Retry-After", "0.4"),)) if len(times) == 1 else "Late."
        return "OK"

    with MockServer(answer) as mock:
        result = predict(mock.url, reports(2), timeout=1, retries=1, **MOCK)
    assert (result["finish_reason"].tolist(), times[1] - times[0] >= 0.4) == (["timeout", "stop"], True)


@pytest.mark.parametrize(
    ("settings", "path", "name", "message"),
    [
        ({"key": "another"}, "/v1", "mock", "Check the key in GENFAIR_API_KEY"),
        ({}, "/v1", "mokc", "Give --served-model one of its own: mock"),
        ({}, "", "mock", "usually ends in /v1"),
        ({"models": (), "answer": lambda _: Reply(400)}, "/v1", "mock", "even for a short test request"),
        (
            {"models": (), "answer": lambda _: Reply(200, b"<html>", (("Content-Type", "text/html"),))},
            "/v1",
            "mock",
            "does not answer as",
        ),
    ],
)
def test_a_wrong_key_name_or_url_fails_before_any_text_is_sent(
    cli, data, monkeypatch, settings, path, name, message
):
    monkeypatch.setenv("GENFAIR_API_KEY", KEY)
    out = data.with_name("out")
    with MockServer(**settings) as mock, MockServer() as right:
        outcome = cli("evaluate", mock.url.replace("/v1", path), data, "--served-model", name, "--out", out)
        assert (outcome.status, message in outcome.err, KEY in outcome.err) == (2, True, False), outcome.err
        assert [request.prompt for request in mock.requests] == ["Say OK."]
        assert cli("evaluate", right.url, data, "--served-model", "mock", "--out", out).status == 0


def test_a_server_that_is_not_there_is_not_retried(monkeypatch):
    monkeypatch.setattr(server._Session, "_ask", None)
    with MockServer() as mock:
        pass
    with pytest.raises(InputError, match="cannot be reached"):
        predict(mock.url, reports(2), **MOCK)


@pytest.mark.parametrize(
    "fault", [DROP, Reply(503), Reply(401), Reply(429), Reply(429, headers=(("Retry-After", "3600"),))]
)
def test_a_server_that_goes_down_stops_the_run_which_then_resumes(tmp_path, fault):
    table, out = reports(100), tmp_path / "out.csv"
    with MockServer(lambda prompt: summary_of(prompt) if 0 <= number(prompt) < 20 else fault) as mock:
        with pytest.raises(InputError, match="The server at") as stopped:
            predict(mock.url, table, out, concurrency=1, retries=2, **MOCK)
        assert "Confidential" not in str(stopped.value)
        assert max(number(request.prompt) for request in mock.requests) <= 21
        mock.answer = summary_of
        result = predict(mock.url, table, out, **MOCK)
    assert result["prediction"].tolist() == list(map(summary_of, table["source"]))
    assert Counter(mock.answered)[table["source"][19]] == 1


def test_text_goes_only_to_the_url_given(monkeypatch):
    with MockServer() as other, MockServer() as mock:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, other.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        predict(mock.url, reports(2), **MOCK)
        mock.answer = lambda _: Reply(307, headers=(("Location", f"{other.url}/chat/completions"),))
        with pytest.raises(InputError, match="That is a redirect"):
            predict(mock.url, reports(2), **MOCK)
        with pytest.raises(InputError, match="does not exist"):
            predict(mock.url, pd.DataFrame({"images": [f"{other.url}/a.png"]}), **MOCK)
    assert (other.requests, len(mock.answered)) == ([], 2)


@pytest.mark.parametrize(
    ("is_local", "variables", "is_sent"),
    [
        (True, {"OPENAI_API_KEY": KEY}, True),
        (
            False,
            {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": KEY, "OPENAI_CUSTOM_HEADERS": f"X-Key: {KEY}"},
            False,
        ),
        (False, {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "{url}"}, True),
        (False, {"GENFAIR_API_KEY": f"{KEY}\n", "OPENAI_API_KEY": "other"}, True),
    ],
)
def test_openais_key_goes_only_where_it_was_meant_to(monkeypatch, is_local, variables, is_sent):
    # The mock stays on loopback, and is only taken for another host.
    monkeypatch.setattr(connection, "_is_loopback", lambda _: is_local)
    with MockServer() as mock:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(url=mock.url))
        predict(mock.url, reports(1), **MOCK)
    (request,) = mock.requests
    assert request.headers.get("authorization") == (f"Bearer {KEY}" if is_sent else None)
    assert sum(KEY in value for value in request.headers.values()) == is_sent


def test_neither_the_key_nor_an_errors_text_is_stored_or_printed(cli, data, monkeypatch):
    monkeypatch.setenv("GENFAIR_API_KEY", KEY)
    out = data.with_name("out")
    with MockServer(lambda prompt: Reply(400) if number(prompt) == 3 else f"Hello, {KEY}.", key=KEY) as mock:
        outcomes = [
            cli("evaluate", url, data, "--served-model", "mock", "--out", out)
            for url in (mock.url, mock.url.replace("//", f"//me:{KEY}@"), f"{mock.url}?key={KEY}")
        ]
    assert [outcome.status for outcome in outcomes] == [0, 2, 2]
    told = written(out) + "".join(outcome.out + outcome.err for outcome in outcomes)
    assert (KEY in told, "Confidential" in told, "Hello, [key]." in told) == (False, False, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beams": 4}, "--beams cannot be asked of a server"),
        ({"max_source_tokens": 64}, "--max-source-tokens cannot be asked"),
        ({"repetition_penalty": 1.2}, "--extra-body"),
        ({"batch_size": 4}, "Use --concurrency"),
        ({"served_model": None}, "with --served-model"),
        ({"prompt": "Sum up."}, "must hold {source} once"),
        ({"extra_body": {"stream": True}}, "cannot hold 'stream'"),
        ({"extra_body": "top_p=1"}, "must be a JSON object"),
        ({"concurency": 4}, "Did you mean 'concurrency'"),
    ],
)
def test_what_a_server_cannot_honour_is_refused(options, message):
    with MockServer() as mock, pytest.raises(InputError, match=message):
        predict(mock.url, reports(1), **MOCK | options)
    assert mock.requests == []


def test_failures_stay_rows_are_counted_by_group_and_are_retried(cli, tmp_path):
    data, out = tmp_path / "data.csv", tmp_path / "out"
    reports(400).to_csv(data, index=False)
    faults = {0: Reply(500), 2: Reply(400), 4: chat_reply(None, refusal="No.")}
    with MockServer(lambda prompt: faults.get(number(prompt), "Mild edema.")) as mock:
        command = "evaluate", mock.url, data, "--served-model", "mock", "--out", out, "--by", "sex"
        command += "--metric", "rougeL", "--margin", 0.2, "--fail-on", "not-equivalent"
        outcome, audit = cli(*command), read_json(out / "audit.json")
        groups = audit["finish_reasons"]["attributes"]["sex"]["groups"]
        assert [groups[sex][reason] for sex in "FM" for reason in ("error", "rejected", "refusal")] == [
            1,
            1,
            1,
            0,
            0,
            0,
        ]
        assert (outcome.status, audit["rows"]) == (1, 400)
        assert "F 3 of 200, M 0 of 200" in " ".join(outcome.out.split())
        assert "Refused" in (out / "report.html").read_text()
        mock.requests.clear()
        faults.clear()
        assert cli(*command).status == 1
        assert sorted(number(request.prompt) for request in mock.requests) == [0, 2]
    # A finished evaluation needs no server, and refuses another model's outputs.
    assert cli(*command[:-2]).status == 0
    assert read_json(out / "audit.json")["finish_reasons"]["overall"]["refusal"] == 1
    assert "max_tokens was 256, not 9" in cli(*command, "--max-tokens", 9).err
    assert "extra_body was {}" in cli(*command, "--extra-body", '{"temperature": null}').err


def test_a_refusal_names_only_the_first_differences(tmp_path):
    with pytest.raises(InputError, match=r"\(a was 0, not 1; .*; e was 0, not 1; and 2 more\)"):
        require_same_settings(tmp_path, dict.fromkeys("abcdefg", 0), dict.fromkeys("abcdefg", 1))


def test_predict_retries_only_its_failures(tmp_path):
    out = tmp_path / "out.xlsx"
    with MockServer(lambda prompt: Reply(500) if number(prompt) == 1 else "Edema.") as mock:
        assert predict(mock.url, reports(3), out, **MOCK)["finish_reason"].tolist() == [
            "stop",
            "error",
            "stop",
        ]
        mock.answer, mock.requests = summary_of, []
        assert set(predict(mock.url, reports(3), out, **MOCK)["finish_reason"]) == {"stop"}
    assert [number(request.prompt) for request in mock.requests] == [1]
    assert {path.name for path in tmp_path.iterdir()} == {"out.xlsx", "out.meta.json"}
    assert genfair.audit(out).to_dict()["provenance"]["model"] == {
        "name": "mock",
        "hash": None,
        "url": mock.url,
    }


def test_a_stress_test_cannot_pass_on_missing_answers(tmp_path):
    def stress():
        result = genfair.stress(mock.url, reports(80), [LAYOUT], tmp_path, by="sex", retries=0, **MOCK)
        (test,) = result.to_dict()["tests"]
        groups = [group["verdict"] for group in test["attributes"]["sex"]["groups"].values()]
        return test["verdict"], test["pairs"], test["unanswered"], groups, result

    with MockServer(lambda prompt: Reply(500) if number(prompt) in (0, 2) else "Edema.") as mock:
        *found, result = stress()
        assert found == ["inconclusive", 78, 2, ["inconclusive", "pass"]]
        assert any("F 4 of 80, M 0 of 80" in warning for warning in result.warnings)
        mock.answer, mock.requests = lambda _: "Edema.", []
        assert stress()[:4] == ("pass", 80, 0, ["pass", "pass"])
        assert len(mock.requests) == 4
    with MockServer(lambda _: chat_reply(None, refusal="No.")) as mock:
        assert stress()[:3] == ("inconclusive", 0, 80)


def test_an_image_is_sent_as_its_pixels_alone_and_with_its_edits(tmp_path):
    image, tags = Image.linear_gradient("L"), PngImagePlugin.PngInfo()
    tags.add_text("PatientName", "Jane Roe")
    image.save(tmp_path / "a.png", pnginfo=tags, icc_profile=b"Jane Roe")
    table = reports(1).assign(images=str(tmp_path / "a.png"))
    with MockServer() as mock:
        predict(mock.url, table, **MOCK)
        predict(mock.url, table, prompt="Describe it.", **MOCK)
        spec = [LAYOUT | {"perturbation": "blank"}]
        genfair.stress(mock.url, table.drop(columns="source"), spec, concurrency=1, **MOCK)
    text_alone, *contents = (request.body["messages"][0]["content"] for request in mock.requests)
    urls = [content[0]["image_url"]["url"].removeprefix("data:image/png;base64,") for content in contents]
    sent, original, blank = (Image.open(io.BytesIO(base64.b64decode(url))) for url in urls)
    assert (text_alone, contents[0][1]["text"]) == (table["source"][0], "Describe it.")
    assert (sent.tobytes(), original.tobytes(), sent.info) == (image.tobytes(), image.tobytes(), {})
    assert blank.getextrema() == (128, 128)


def test_a_named_source_that_the_prompt_leaves_out_is_pointed_out(tmp_path, caplog):
    Image.linear_gradient("L").save(tmp_path / "a.png")
    table, columns = reports(1).assign(film=str(tmp_path / "a.png")), {"images": "film", "source": "source"}
    with MockServer() as mock:
        predict(mock.url, table, prompt="Given {source}, describe it.", **columns, **MOCK)
        assert not caplog.text
        predict(mock.url, table, **columns, **MOCK)
    assert ["Confidential" in request.prompt for request in mock.requests] == [True, False]
    assert "not given --source" in caplog.text


def test_the_clients_debug_log_is_silent_while_text_is_sent(caplog):
    client_log = logging.getLogger("openai._base_client")
    caplog.set_level(logging.DEBUG)
    # Only some versions of the client log the request, so the mock does it in their place.
    with MockServer(lambda prompt: client_log.debug("Request options: %s", prompt) or "Edema.") as mock:
        predict(mock.url, reports(2), **MOCK)
    client_log.debug("Other work")
    assert ("Confidential" in caplog.text, "Other work" in caplog.text) == (False, True)


def test_dicom_is_sent_as_a_picture_without_its_tags(tmp_path):
    write_dicom(tmp_path / "a.dcm", np.arange(1200, dtype=np.uint16).reshape(30, 40), PatientName="Roe^Jane")
    with MockServer() as mock:
        predict(mock.url, pd.DataFrame({"images": [str(tmp_path / "a.dcm")]}), **MOCK)
    (request,) = mock.requests
    sent = base64.b64decode(request.body["messages"][0]["content"][0]["image_url"]["url"].partition(",")[2])
    image = Image.open(io.BytesIO(sent))
    assert (image.format, image.size, image.info, b"Jane" in sent) == ("PNG", (40, 30), {}, False)
