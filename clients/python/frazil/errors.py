"""Each error is one line that says what went wrong and, where it can, what to do."""

from collections.abc import Sequence
from typing import NamedTuple

from pyiceberg import exceptions


class FrazilError(Exception):
    """The base of all others."""


class UnreachableError(FrazilError):
    """The server did not answer, or kept failing. Nothing was changed."""


class OutcomeUnknownError(FrazilError):
    """A write may or may not have landed. Sending it again with the same key is safe. A change
    to a catalog ref has no key."""

    def __init__(self, message: str, idempotency_key: str = "") -> None:
        super().__init__(message)
        self.idempotency_key = idempotency_key


class RefusedError(FrazilError):
    """The server refused the request, and changed nothing. `code` is the HTTP status, and `type`
    the server's name for the cause, such as "BadRequestException"."""

    def __init__(self, message: str, code: int = 400, type: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.type = type


class UnauthorizedError(RefusedError):
    """The credential or the token is missing, wrong or expired."""


class NoSuchTableError(RefusedError, exceptions.NoSuchTableError):
    """It can be caught as PyIceberg's, too."""


class SnapshotExpiredError(RefusedError):
    """The snapshot, or the position of a feed, is no longer retained."""


class Conflict(NamedTuple):
    kind: str
    identifier: tuple[str, ...]
    reason: str


class MergeConflictError(RefusedError):
    """Both refs have changed each of `conflicts`, in ways that cannot be combined."""

    def __init__(self, message: str, conflicts: Sequence[Conflict] = ()) -> None:
        super().__init__(message, 409, "MergeConflictException")
        self.conflicts = conflicts


def unreachable(uri: str, cause: object) -> UnreachableError:
    return UnreachableError(
        f"Cannot reach {uri} ({cause}): check that frazil is running, and the catalog's `uri`"
    )


def unauthorized(uri: str) -> UnauthorizedError:
    return UnauthorizedError(
        f"{uri} does not know who is asking: set the catalog's `credential` to a valid ID:SECRET,"
        " or its `token` to one that has not expired",
        401,
        "NotAuthorizedException",
    )
