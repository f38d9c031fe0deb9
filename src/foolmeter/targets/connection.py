"""Send HTTP requests to the user's model server, with a rate limit, timeouts and retries."""

import ipaddress
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import orjson
import requests

from foolmeter.core import progress
from foolmeter.core.errors import InputError, ModelError, UnreachableError
from foolmeter.runtime.journal import note_retry

TOKEN_VARIABLE = "FOOLMETER_TOKEN"
NO_ANSWER = 0
BUSY = {NO_ANSWER, 408, 429, 502, 503, 504}
RETRIES, RETRIES_AFTER_CRASH, RETRIES_AFTER_REFUSAL = 5, 2, 1
FIRST_WAIT, LONGEST_WAIT, SECONDS_BETWEEN_POLLS = 0.25, 300, 1.0
# What MLServer and Triton say of a model that is not loaded. The readiness endpoint is asked too,
# but behind a load balancer it may be answered by another replica than the one that refused.
NOT_LOADED = re.compile(r"not ready|not at ready state|unknown model|no available versions", re.I)


@dataclass(frozen=True)
class Reply:
    """An HTTP status, or `NO_ANSWER`; the body or the reason; and ``Retry-After`` in seconds."""

    status: int
    text: str
    retry_after: float = 0.0

    def __str__(self) -> str:
        return f"HTTP {self.status} {self.text[:300]}".strip() if self.status else self.text

    @property
    def is_outage(self) -> bool:
        """Whether the failure is plainly the server's, and has nothing to do with the inputs."""
        return self.status in BUSY or self.status == 404 or bool(NOT_LOADED.search(self.text))

    def json_object(self) -> dict[str, Any] | None:
        """Parse a successful reply. Unlike orjson, this takes ``NaN`` and ``-Infinity``."""
        with suppress(ValueError):
            if self.status == 200 and isinstance(parsed := json.loads(self.text), dict):
                return parsed
        return None


class Connection:
    """A connection to the model at ``url``, which uses no proxy and follows no redirect.

    ``rate_limit`` is in requests a second. ``timeout`` is the longest wait, in seconds, for one
    answer or for a reloading model. The bearer token is kept out of every message.
    """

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

    def metadata(self) -> dict[str, Any]:
        """Fetch the model's metadata. A model that is not found is not waited for."""
        for attempt in range(RETRIES + 1):
            reply = self._send("")
            if reply.status not in BUSY | {500} or reply.retry_after > LONGEST_WAIT:
                break
            self._back_off(reply, attempt)
        if reply.status != 200:
            raise self._unreachable(
                reply, "Check the model's name in the URL, and that it is loaded."
            )
        return self._parsed(reply)

    def configuration(self) -> dict[str, Any]:
        """Fetch Triton's configuration of the model. It is empty for a server that has none."""
        return self._request("/config").json_object() or {}

    def infer(self, request: dict[str, Any], rows: int) -> dict[str, Any]:
        """Send an inference request of ``rows`` inputs, and count each resend as so many retries.

        Raises:
            ModelError: The model is ready, and refuses these inputs repeatedly.
            UnreachableError: The server or the model stays away, so the audit must stop.
        """
        content, refusals = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY), 0
        for attempt in range(RETRIES + 1):
            if attempt:
                note_retry(rows)
            if (reply := self._send("/infer", content)).status == 200:
                return self._parsed(reply)
            if reply.retry_after > LONGEST_WAIT:
                break
            self._back_off(reply, attempt)
            only_busy = reply.status in (NO_ANSWER, 429) or reply.retry_after > 0
            if only_busy or self._waited_for_model(reply) or reply.is_outage:
                refusals = 0
                continue
            # A reload may have ended just before the model was found ready, so one refusal is
            # never enough to blame the inputs.
            refusals += 1
            if refusals > (RETRIES_AFTER_CRASH if reply.status == 500 else RETRIES_AFTER_REFUSAL):
                raise ModelError(f"The server answered {reply}")
        raise self._unreachable(reply, "Nothing is lost: the same command resumes.")

    def _waited_for_model(self, refusal: Reply) -> bool:
        """Return False if the model is ready now, and otherwise wait for it and return True."""
        if self._is_ready():
            return False
        progress.say(f"The model is not ready. Waiting up to {self._timeout:g} s for it.")
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            self._delay(SECONDS_BETWEEN_POLLS)
            if self._is_ready():
                return True
        raise self._unreachable(
            refusal,
            f"It was not ready within the --timeout of {self._timeout:g} s. Nothing is lost: the "
            "same command resumes.",
        )

    def _is_ready(self) -> bool:
        """Ask the readiness endpoint, or the metadata endpoint if that one is missing or closed."""
        reply = self._request("/ready")
        if reply.status in (401, 403, 404, 405, 501) or 300 <= reply.status < 400:
            reply = self._send("")
        return reply.status == 200 and (reply.json_object() or {}).get("ready") is not False

    def _back_off(self, reply: Reply, attempt: int) -> None:
        self._delay(max(reply.retry_after, FIRST_WAIT * 2**attempt))

    def _delay(self, seconds: float) -> None:
        self._next = max(self._next, time.monotonic() + seconds)

    def _send(self, path: str, content: bytes | None = None) -> Reply:
        """Make one request, and stop the audit on a redirect or a refusal of the token."""
        reply = self._request(path, content)
        if 300 <= reply.status < 400:
            raise UnreachableError(
                f"{self.url} redirects, and foolmeter follows no redirect. Give the final URL."
            )
        if reply.status in (401, 403):
            raise UnreachableError(
                f"{self.url} refused access ({reply}). Put a valid token in {TOKEN_VARIABLE}."
            )
        return reply

    def _request(self, path: str, content: bytes | None = None) -> Reply:
        """Wait for the rate limit, and then POST ``content``, or GET if there is none."""
        time.sleep(max(0, self._next - time.monotonic()))
        self._delay(self._gap)
        method = "GET" if content is None else "POST"
        try:
            answer = self._session.request(
                method, self.url + path, data=content, timeout=self._timeout, allow_redirects=False
            )
        except requests.Timeout:
            return Reply(NO_ANSWER, f"no answer within the --timeout of {self._timeout:g} s")
        except requests.RequestException as error:
            return Reply(NO_ANSWER, self._without_token(str(error)))
        text = answer.content.decode(errors="replace")
        if answer.status_code != 200:
            text = " ".join(self._without_token(text).split())
        return Reply(answer.status_code, text, _seconds(answer.headers.get("Retry-After", "0")))

    def _without_token(self, text: str) -> str:
        return text.replace(self._token, "[token]") if self._token else text

    def _parsed(self, reply: Reply) -> dict[str, Any]:
        if (parsed := reply.json_object()) is None:
            raise UnreachableError(
                f"{self.url} answered {self._without_token(reply.text)[:80]!r}, where the Open "
                "Inference Protocol has a JSON object. Check the URL, and any gateway before it."
            )
        return parsed

    def _unreachable(self, reply: Reply, advice: str) -> UnreachableError:
        if reply.retry_after > LONGEST_WAIT:
            advice = f"It asks for a wait of {reply.retry_after:.0f} s. {advice}"
        return UnreachableError(f"{self.url} is not serving the model: {reply}. {advice}")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _seconds(retry_after: str) -> float:
    """Convert a ``Retry-After`` header, which is a number of seconds or a date, to seconds."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
