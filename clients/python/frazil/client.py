"""The way in: a catalog, configured as for PyIceberg."""

import requests
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.utils.config import Config

from frazil import errors
from frazil.refs import Refs
from frazil.table import Table
from frazil.transport import Transport, root_cause


class Client:
    """Uses a catalog's address, credentials, TLS settings, and the ref that is its `warehouse`.

    A request that fails for a passing reason is sent again for `retry_seconds`. One try fails once
    the server has been silent for `timeout_seconds`.
    """

    def __init__(
        self, catalog: Catalog, *, retry_seconds: float = 30, timeout_seconds: float = 900
    ) -> None:
        if not isinstance(catalog, RestCatalog):
            raise errors.FrazilError(
                f"Catalog {catalog.name} is no REST catalog: set its `uri` to frazil's http address"
            )
        self.catalog: RestCatalog = catalog
        self.refs: Refs = Refs(Transport(catalog, "refs", retry_seconds, timeout_seconds))
        prefix = catalog.properties.get("prefix", "")
        self._transport = Transport(catalog, prefix, retry_seconds, timeout_seconds)

    def table(self, identifier: str | tuple[str, ...], *, branch: str | None = None) -> Table:
        """It need not exist yet. A tuple allows for dots in a name."""
        levels = Catalog.identifier_to_tuple(identifier)
        if len(levels) < 2:
            raise ValueError(f"A table's name is NAMESPACE.TABLE, not {identifier!r}")
        return Table(self.catalog, self._transport, levels, branch)


def connect(name: str | None = None, **properties: str) -> Client:
    """Takes what PyIceberg's `load_catalog` takes, and reads the same file and variables."""
    config = Config()
    stored = config.get_catalog_config(name or config.get_default_catalog_name()) or {}
    uri = str(properties.get("uri") or stored.get("uri") or "")
    if not uri:
        raise errors.FrazilError(
            "No server is named: pass uri='http://127.0.0.1:8181', or put it in ~/.pyiceberg.yaml"
        )
    try:
        return Client(load_catalog(name, **properties))
    except (exceptions.UnauthorizedError, exceptions.OAuthError):
        raise errors.unauthorized(uri) from None
    except requests.RequestException as error:
        raise errors.unreachable(uri, root_cause(error)) from None
    except exceptions.RESTError as error:
        raise errors.FrazilError(" ".join(str(error).split())) from None
