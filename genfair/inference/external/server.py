"""A model behind an OpenAI-compatible server, asked for many outputs side by side.

When a request fails for good, a test request with no patient text tells whose fault that is. If the test is
answered, the row is marked and the run goes on. If not, the run stops, and does not fail row after row.
"""

import random
from collections.abc import Mapping
from contextlib import closing
from multiprocessing.pool import ThreadPool
from threading import Event
from typing import Any

from PIL import Image

from genfair.config.evaluation import ExternalSettings, SamplingSettings
from genfair.data.finish_reasons import Completion
from genfair.errors import InputError
from genfair.inference.external.connection import Connection, RequestError, UnreachableError
from genfair.inference.external.messages import read_completion, request_body
from genfair.inference.external.writer import Answers, ExternalWriter, Prompt
from genfair.progress import log, warn
from genfair.report.wording import join

# In seconds. The wait doubles with each attempt. A server that asks for more than the last stops the run.
FIRST_WAIT, _LONGEST_WAIT, _LONGEST_ASKED = 0.5, 30, 300
_TOO_MANY_REQUESTS = 429
_RESUME = "The answers so far are kept if there is an --out, and the same command resumes."


class ServerWriter(ExternalWriter):
    def sampling(self, given: SamplingSettings) -> SamplingSettings:
        return given.model_copy(update={"temperature": given.temperature or 1.0, "seed": given.seed or 0})

    def provenance(self, model_hash: str | None) -> dict[str, Any]:
        settings = self.settings
        model = {"name": settings.served_model, "hash": None, "url": settings.url}
        generation = {"chat": settings.chat} | self._fields(None)
        return {"model": model, "training": None, "generation": generation, "overlap": None}

    def _fields(self, sampling: SamplingSettings | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"max_tokens": self.settings.max_tokens, "temperature": 0}
        if sampling:
            fields |= sampling.model_dump(exclude={"samples"})
        return {
            name: value for name, value in (fields | self.settings.extra_body).items() if value is not None
        }

    def _answers(self, prompts: Mapping[str, Prompt], sampling: SamplingSettings | None) -> Answers:
        with closing(_Session(self.settings, self._fields(sampling), self.reads_images)) as session:
            session.check()
            log.info("Asking %s at %s.", self.settings.served_model, self.settings.url)
            # Unlike an executor's, this pool's threads do not hold up Ctrl-C until their requests end.
            with ThreadPool(min(self.settings.concurrency, len(prompts))) as pool:
                yield from pool.imap_unordered(lambda key: (key, session.answer(prompts[key])), prompts)


class _Session:
    """The requests of one run. Its methods are called from many threads."""

    def __init__(self, settings: ExternalSettings, fields: dict[str, Any], has_images: bool) -> None:
        self._settings, self._fields = settings, fields
        self._connection = Connection(str(settings.url), settings.timeout)
        self._path = "/chat/completions" if settings.chat else "/completions"
        self._test_images = [Image.new("L", (64, 64), 128)] if has_images else []
        self._listed: list[str] = []
        self._answered, self._closed = 0, Event()

    def close(self) -> None:
        self._closed.set()
        self._connection.close()

    def check(self) -> None:
        """Send no patient text until the server has listed the model, or has answered for it."""
        name = self._settings.served_model
        try:
            self._listed = self._connection.model_names()
        except UnreachableError as failure:
            raise InputError(
                f"The server at {self._settings.url} {failure.cause}. Check the URL, and that the server has "
                "started. GenFair uses no proxy."
            ) from None
        if name not in self._listed:
            self._require_answering()
            # Ollama adds a tag to a name, and transformers a revision.
            if self._listed and not {f"{name}:latest", f"{name}@main"} & set(self._listed):
                warn(
                    "The server answers for '%s', but lists only %s. Some servers ignore the name, so check "
                    "that this is the model you mean.",
                    name,
                    join(self._listed),
                )

    def answer(self, prompt: Prompt) -> Completion:
        seed = {"seed": prompt.seed} if prompt.seed is not None and "seed" in self._fields else {}
        try:
            return self._ask(prompt.text, prompt.images(), seed, self._settings.retries)
        except RequestError as failure:
            finish_reason = failure.finish_reason
        self._require_answering()
        return Completion("", finish_reason)

    def _require_answering(self) -> None:
        try:
            # One unlucky attempt should not stop a run, whatever --retries says of its rows.
            self._ask("Say OK.", self._test_images, {}, max(self._settings.retries, 2))
        except RequestError as failure:
            raise self._stop(failure) from None

    def _ask(self, text: str, images: list[Image.Image], own: dict[str, Any], retries: int) -> Completion:
        settings, failures = self._settings, 0
        body = request_body(str(settings.served_model), text, images, settings.chat) | self._fields | own
        answered = self._answered
        while not self._closed.is_set():
            try:
                output = read_completion(self._connection.post(self._path, body))
            except RequestError as failure:
                if failure.finish_reason == "content_filter":
                    return Completion("", failure.finish_reason)
                if failure.wait > _LONGEST_ASKED:
                    raise self._stop(failure) from None
                # While other requests get through a rate limit, waiting for a turn is no failure.
                is_limited = failure.status == _TOO_MANY_REQUESTS
                if not is_limited or answered == self._answered:
                    failures += 1
                if not failure.is_transient or failures > retries:
                    raise
                answered = self._answered
                # Limits are usually by the minute, so their waits are twice as long.
                backoff = min(FIRST_WAIT * 2 ** (failures if is_limited else failures - 1), _LONGEST_WAIT)
                self._closed.wait(max(failure.wait, backoff) + random.uniform(0, backoff / 4))
            else:
                self._answered += 1
                return output._replace(text=self._connection.without_key(output.text))
        raise InputError("The run has stopped.")

    def _stop(self, failure: RequestError) -> InputError:
        return InputError(f"The server at {self._settings.url} {failure.cause}. {self._advice(failure)}")

    def _advice(self, failure: RequestError) -> str:
        name, status = self._settings.served_model, failure.status
        if 300 <= status < 400:
            return "That is a redirect, and text goes only to the URL that you give. Give the final one."
        if status in (401, 403):
            return self._connection.key_advice()
        if failure.wait > _LONGEST_ASKED:
            return f"It asks for a wait of {failure.wait:.0f} s. {_RESUME}"
        if status == _TOO_MANY_REQUESTS:
            return f"Check your rate limit and quota, or lower --concurrency. {_RESUME}"
        if failure.is_transient:
            return f"Check the server. {_RESUME}"
        if self._listed and name not in self._listed:
            return f"It does not list '{name}'. Give --served-model one of its own: {join(self._listed)}."
        if status in (0, 404, 405):
            return f"Check --served-model, and that the URL, which usually ends in /v1, has {self._path}."
        sent = join([*self._fields, *(["an image"] if self._test_images else [])])
        other = "A model with no chat template needs --no-chat. " if self._settings.chat else ""
        return (
            f"It does so even for a short test request with {sent}. Check --served-model, and that the "
            f"model takes those. {other}The server's log has the cause."
        )
