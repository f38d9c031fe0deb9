"""Requests to the user's own server: paced, bounded in time and retries, and never redirected."""

import ipaddress
import os
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import orjson
import requests

from foolmeter.core.errors import InputError, ModelError, UnreachableError
from foolmeter.core.journal import note_retry

TOKEN_VARIABLE = "FOOLMETER_TOKEN"
BUSY = {408, 429, 502, 503, 504}
RETRIES, RETRIES_AFTER_CRASH = 5, 2
FIRST_WAIT, LONGEST_WAIT = 0.25, 300


class Connection:
    """It goes straight to ``url``, through no proxy. The token is kept out of every message."""

    def __init__(self, url: str, rate_limit: float, timeout: float) -> None:
        self.url, self._gap, self._timeout, self._next = url, 1 / rate_limit, timeout, 0.0
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        self._session.headers["Content-Type"] = "application/json"
        if not self._token:
            return
        if not (self._token.isascii() and self._token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} holds a character that no header can carry.")
        if not url.startswith("https:") and not _is_loopback(urlsplit(url).hostname or ""):
            raise InputError(
                f"{TOKEN_VARIABLE} would cross the network unencrypted. Use https, or a tunnel to "
                "localhost."
            )
        self._session.headers["Authorization"] = f"Bearer {self._token}"

    def ask(self, path: str, body: Any = None, rows: int = 0) -> Any:
        """GET, or with ``body`` POST. Each retry of ``rows`` inputs counts as that many queries.

        A refusal of this one request is a `ModelError`. A server that is gone ends the audit.
        """
        content = None if body is None else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        attempt = 0
        while True:
            status, text, wait = self._send(path, content)
            if status == 200:
                with suppress(orjson.JSONDecodeError):
                    return orjson.loads(text)
                raise ModelError(f"{self.url} did not answer in JSON.")
            said = f"HTTP {status} {text[:300]}" if status else text
            allowed = (
                RETRIES if status in BUSY or not status else RETRIES_AFTER_CRASH * (status == 500)
            )
            if attempt >= allowed or wait > LONGEST_WAIT:
                raise self._failure(status, said, wait)
            self._next = max(self._next, time.monotonic() + max(wait, FIRST_WAIT * 2**attempt))
            attempt += 1
            note_retry(rows)

    def _send(self, path: str, content: bytes | None) -> tuple[int, str, float]:
        """The status, or 0 if there was no answer; the text; and the seconds asked for."""
        time.sleep(max(0, self._next - time.monotonic()))
        self._next = time.monotonic() + self._gap
        method = "GET" if content is None else "POST"
        try:
            answer = self._session.request(
                method, self.url + path, data=content, timeout=self._timeout, allow_redirects=False
            )
        except requests.Timeout:
            return 0, f"no answer within the --timeout of {self._timeout:g} s", 0
        except requests.RequestException as error:
            return 0, self._scrubbed(str(error)), 0
        text = answer.content.decode(errors="replace")
        text = text if answer.status_code == 200 else " ".join(self._scrubbed(text).split())
        return answer.status_code, text, _seconds(answer.headers.get("Retry-After", "0"))

    def _scrubbed(self, text: str) -> str:
        return text.replace(self._token, "[token]") if self._token else text

    def _failure(self, status: int, said: str, wait: float) -> ModelError:
        if 300 <= status < 400:
            return UnreachableError(
                f"{self.url} redirects, and foolmeter follows no redirect. Give the final URL."
            )
        if status in (401, 403):
            return UnreachableError(
                f"{self.url} refused access ({said}). Put a valid token in {TOKEN_VARIABLE}."
            )
        if status in BUSY or status in (0, 404):
            asked = f" It asks for a wait of {wait:.0f} s." if wait > LONGEST_WAIT else ""
            return UnreachableError(
                f"{self.url} is not serving the model: {said}.{asked} Nothing is lost: the same "
                "command resumes."
            )
        return ModelError(f"The server answered {said}")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _seconds(retry_after: str) -> float:
    """Retry-After is a number of seconds, or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
