"""Requests to frazil's own routes, over PyIceberg's session and so with its settings."""

import random
import re
import shutil
import time
from collections.abc import Mapping
from typing import IO, Any, NamedTuple
from urllib.parse import quote

import requests
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import OAuthError
from urllib3.exceptions import HTTPError, NewConnectionError

from frazil import errors

PARQUET = "application/vnd.apache.parquet"
CONNECT_SECONDS = 10
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5
BUSY = {429, 503}  # These promise that nothing happened.
FAILING = {500, 502, 504}

Query = Mapping[str, object]


class Reply(NamedTuple):
    headers: Mapping[str, str]
    json: Any  # None when there is no body, or it went to a file.


class _TransientError(Exception):
    def __init__(self, cause: str, may_have_landed: bool) -> None:
        super().__init__(cause)
        self.may_have_landed = may_have_landed


def segment(text: str) -> str:
    """One step of a path. With its dots escaped, ".." is not taken for a step up."""
    return quote(text, safe="").replace(".", "%2E")


def root_cause(error: BaseException) -> str:
    """Without the layers that requests and urllib3 put around it."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _error_of(reply: requests.Response) -> dict[str, str]:
    try:
        error = reply.json()["error"]
        return {"message": error["message"], "type": error["type"]}
    except (ValueError, LookupError, TypeError):
        return {"message": f"{reply.url} answers {reply.status_code}, and not as frazil does"}


def identifier_of(named: Mapping[str, Any]) -> tuple[str, ...]:
    """A namespace has no name besides its levels."""
    return (*named["namespace"], *([named["name"]] if "name" in named else []))


def conflict_error(merge: Mapping[str, Any]) -> errors.MergeConflictError:
    conflicts = [
        errors.Conflict(c["kind"], identifier_of(c), c["reason"]) for c in merge["conflicts"]
    ]
    first, others = conflicts[0], len(conflicts) - 1
    return errors.MergeConflictError(
        f"Nothing was merged, because of {first.kind} {'.'.join(first.identifier)!r}"
        f" ({first.reason}){f' and {others} more: see `conflicts`' if others else ''}",
        conflicts=conflicts,
    )


def _refusal(reply: requests.Response) -> errors.RefusedError:
    error = _error_of(reply)
    if error.get("type") == "MergeConflictException":
        return conflict_error(reply.json())
    kind = {
        "NoSuchTableException": errors.NoSuchTableError,
        "NoSuchNamespaceException": errors.NoSuchTableError,
        "SnapshotExpiredException": errors.SnapshotExpiredError,
    }.get(error.get("type", ""), errors.RefusedError)
    return kind(error["message"], reply.status_code, error.get("type", ""))


def _settles(error: errors.FrazilError) -> bool:
    """Whether frazil got as far as the idempotency key, and so speaks for earlier tries too."""
    return (
        isinstance(error, errors.RefusedError) and bool(error.type) and error.code not in (401, 403)
    )


class Transport:
    """Paths start at `root`, below /frazil/v1."""

    def __init__(
        self, catalog: RestCatalog, root: str, retry_seconds: float, timeout_seconds: float
    ) -> None:
        self._catalog = catalog
        self._retry_seconds = retry_seconds
        self._timeout = (CONNECT_SECONDS, timeout_seconds)
        self._base = f"{catalog.uri.rstrip('/')}/frazil/v1{f'/{root}' if root else ''}"

    def call(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: memoryview | dict[str, object] | None = None,
        into: IO[bytes] | None = None,
        idempotency_key: str | None = None,
        once: bool = False,
    ) -> Reply:
        """Tries again for a while, so a request that changes anything must have a key, or `once`:
        then it is not sent again if it may have landed.

        A body is Parquet or JSON. With `into`, the reply is asked for as Parquet, and put there.
        """
        if idempotency_key and not re.fullmatch(r"[!-~][ -~]*", idempotency_key):
            raise ValueError("An idempotency key is printable ASCII, and starts with no space")
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        options: dict[str, Any] = {"json": body}
        if isinstance(body, memoryview):
            headers["Content-Type"], options = PARQUET, {"data": body}
        if into:
            headers |= {"Accept": PARQUET, "Accept-Encoding": "identity"}
        options |= {"headers": headers, "params": query}

        deadline, pause, is_in_doubt = None, FIRST_PAUSE_SECONDS, False
        while True:
            try:
                return self._try(method, self._base + path, options, into)
            except _TransientError as failure:
                if once and failure.may_have_landed:
                    raise errors.OutcomeUnknownError(
                        f"The change may or may not have been made ({failure}): look before you"
                        " repeat it"
                    ) from None
                is_in_doubt |= failure.may_have_landed
                deadline = deadline or time.monotonic() + self._retry_seconds
                cause, gives_up = str(failure), time.monotonic() + pause > deadline
            except errors.FrazilError as refusal:
                if not (is_in_doubt and idempotency_key) or _settles(refusal):
                    raise
                cause, gives_up = str(refusal), True
            if gives_up and is_in_doubt and idempotency_key:
                raise errors.OutcomeUnknownError(
                    f"The write may or may not have landed ({cause}): to settle it, send it again"
                    f" with idempotency_key={idempotency_key!r}",
                    idempotency_key,
                )
            if gives_up:
                raise errors.unreachable(self._catalog.uri, cause)
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _try(self, method: str, url: str, options: dict[str, Any], into: IO[bytes] | None) -> Reply:
        try:
            with self._send(method, url, options) as reply:
                if reply.status_code in BUSY | FAILING:
                    message = _error_of(reply)["message"]
                    raise _TransientError(message, reply.status_code in FAILING)
                if not reply.ok:
                    raise _refusal(reply)
                if not into:
                    return Reply(reply.headers, None if reply.status_code == 204 else reply.json())
                into.seek(0)
                into.truncate()
                shutil.copyfileobj(reply.raw, into)
                return Reply(reply.headers, None)
        except requests.exceptions.SSLError as error:
            raise errors.unreachable(self._catalog.uri, root_cause(error)) from None
        except (requests.RequestException, HTTPError) as error:
            reason = getattr(error.args[0], "reason", None) if error.args else None
            was_sent = not isinstance(reason, NewConnectionError)
            raise _TransientError(root_cause(error), was_sent) from None

    def _send(self, method: str, url: str, options: dict[str, Any]) -> requests.Response:
        """PyIceberg has no public way to its session, nor to renew a token."""
        for is_renewed in (False, True):
            session = self._catalog._session
            reply = session.request(method, url, stream=True, timeout=self._timeout, **options)
            if reply.status_code != 401:
                return reply
            reply.close()
            try:
                if not is_renewed:
                    self._catalog._refresh_token()
            except OAuthError:
                break
        raise errors.unauthorized(self._catalog.uri)
