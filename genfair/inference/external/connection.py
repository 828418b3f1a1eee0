"""The connection to an OpenAI-compatible server: where text and keys go, and what a failed request means.

A server's error may repeat the patient's text or the key, so no body or header of one is ever quoted.
"""

import ipaddress
import logging
import os
import re
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import openai

from genfair.errors import InputError
from genfair.progress import warn

_CONNECT_SECONDS = 10
_PLAIN_HEADERS = {
    "host",
    "accept",
    "accept-encoding",
    "connection",
    "content-type",
    "content-length",
    "user-agent",
}
# Azure and OpenAI refuse a prompt with one of these codes, and status 400.
_FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_MODEL_NAME = re.compile(r"[\w./:@+-]{1,100}")
_CLIENT_LOG = logging.getLogger("openai._base_client")


class RequestError(Exception):
    """One failed attempt. `cause` completes "The server ...", and `finish_reason` is a row's if it lasts."""

    def __init__(self, cause: str, finish_reason: str = "error", status: int = 0, wait: float = 0) -> None:
        self.cause, self.finish_reason, self.status, self.wait = cause, finish_reason, status, wait

    @property
    def is_transient(self) -> bool:
        return self.finish_reason in ("error", "timeout")


class UnreachableError(RequestError):
    """No connection could be made."""


class Connection:
    def __init__(self, url: str, timeout: float) -> None:
        parts = urlsplit(url)
        is_local = _is_loopback(parts.hostname or "")
        # OPENAI_API_KEY is often set for other work, and must not reach a host that it was not meant for.
        meant_for = ("https://api.openai.com", os.environ.get("OPENAI_BASE_URL", ""))
        self._takes_openai_settings = is_local or parts[:2] in [urlsplit(each)[:2] for each in meant_for]
        variables = ["GENFAIR_API_KEY", *(["OPENAI_API_KEY"] if self._takes_openai_settings else [])]
        self._variable = next((name for name in variables if os.environ.get(name, "").strip()), None)
        self._key = os.environ[self._variable].strip() if self._variable else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self._variable} holds a character that no key has. Set it again.")
        if parts.scheme == "http" and not is_local:
            warn("%s is not HTTPS, so the text and any key cross the network unencrypted.", url)
        has_own_authority = "SSL_CERT_FILE" in os.environ or "SSL_CERT_DIR" in os.environ
        http_client = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=False,  # Or the text would go to any proxy that the environment names.
            verify=ssl.create_default_context() if has_own_authority else True,
            event_hooks={"request": [self._set_headers]},
        )
        self._timeout = timeout
        self._client = openai.OpenAI(
            base_url=url,
            api_key="set by the hook",
            timeout=openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            max_retries=0,
            http_client=http_client,
        )
        _CLIENT_LOG.addFilter(self._is_no_debugging)

    def close(self) -> None:
        self._client.close()
        _CLIENT_LOG.removeFilter(self._is_no_debugging)

    def _is_no_debugging(self, record: logging.LogRecord) -> bool:
        """At that level, version 2 of the client logs each request with its text."""
        return record.levelno > logging.DEBUG

    def post(self, path: str, body: dict[str, Any]) -> Any:
        """The answer's JSON, or its text if it is not JSON. Raises RequestError."""
        return self._request(lambda: self._client.post(path, body=body, cast_to=object))

    def model_names(self) -> list[str]:
        """The models that the server lists. Not every server has a list. Raises UnreachableError."""
        options: Any = {"timeout": min(self._timeout, _CONNECT_SECONDS)}
        try:
            listed = self._request(lambda: self._client.get("/models", cast_to=object, options=options))
            names = [model["id"] for model in listed["data"]]
            return [name for name in names if _MODEL_NAME.fullmatch(name) and self.without_key(name) == name]
        except UnreachableError:
            raise
        except (RequestError, LookupError, TypeError):
            return []

    def without_key(self, text: str) -> str:
        # A server that checks no key is given a word, such as "none", which a report may hold too.
        is_secret = len(self._key) >= (16 if self._key.isalpha() else 8)
        return text.replace(self._key, "[key]") if is_secret else text

    def key_advice(self) -> str:
        if self._variable:
            return f"Check the key in {self._variable}."
        is_withheld = not self._takes_openai_settings and "OPENAI_API_KEY" in os.environ
        return "Put its key in GENFAIR_API_KEY." + (
            " OPENAI_API_KEY is not sent to it." if is_withheld else ""
        )

    def _set_headers(self, request: Any) -> None:
        # The client also takes an organisation, a project and whole headers from OPENAI_* variables.
        if not self._takes_openai_settings:
            for name in set(request.headers) - _PLAIN_HEADERS:
                del request.headers[name]
        request.headers.pop("authorization", None)
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _request(self, send: Callable[[], Any]) -> Any:
        try:
            return send()
        except openai.APIStatusError as error:
            failure = _status_failure(error)
        except openai.APIConnectionError as error:
            failure = _connection_failure(error, self._timeout)
        except ValueError:
            failure = RequestError("answers with damaged JSON")
        # Raised out here, it keeps no link to the client's error, which holds the request and the answer.
        raise failure


def _status_failure(error: openai.APIStatusError) -> RequestError:
    status = error.status_code
    if error.code in _FILTER_CODES:
        return RequestError("filters the prompt", "content_filter", status)
    if error.code == "insufficient_quota":
        return RequestError("says that the account has no quota left", "rejected", status)
    if status in (408, 504):
        finish_reason = "timeout"
    else:
        finish_reason = "error" if status in (409, 429) or status >= 500 else "rejected"
    return RequestError(f"answers with status {status}", finish_reason, status, _wait(error.response.headers))


def _connection_failure(error: openai.APIConnectionError, timeout: float) -> RequestError:
    # By name, since versions of the client are built on different packages of HTTP.
    if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):
        if "certificate" in str(error.__cause__).lower():
            return UnreachableError("has a certificate that is not trusted here (see SSL_CERT_FILE)")
        return UnreachableError("cannot be reached")
    if isinstance(error, openai.APITimeoutError):
        return RequestError(f"does not answer within the --timeout of {timeout:g} s", "timeout")
    return RequestError("drops the connection")


def _wait(headers: Any) -> float:
    """The seconds that Retry-After asks for, which it may give as a date."""
    readings: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readings:
        with suppress(KeyError, ValueError):
            return max(0.0, read())
    return 0.0


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
