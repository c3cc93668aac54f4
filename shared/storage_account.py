"""The Azure storage account behind the lake and the tables: connecting to it, and its errors."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from shared import settings
from shared.errors import LakefeedError, PermanentError, TransientError, UsageError

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential
    from azure.core.exceptions import HttpResponseError

SETTING = "LAKE_STORAGE"

# In Azure the root logger is at INFO, where the SDKs log every request to Application Insights.
logging.getLogger("azure").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Account:
    """A connection string, or the services' addresses with an identity."""

    connection_string: str | None = field(default=None, repr=False)
    blob_uri: str | None = None
    table_uri: str | None = None
    client_id: str | None = None
    setting: str = SETTING
    """Where it is set, for messages."""


def configured_account() -> Account | None:
    if connection_string := settings.get(SETTING):
        return Account(connection_string)
    name = _field("accountName")
    blob_uri = _field("blobServiceUri") or (name and f"https://{name}.blob.core.windows.net")
    if not blob_uri:
        return None
    table_uri = _field("tableServiceUri") or blob_uri.replace(".blob.", ".table.", 1)
    return Account(None, blob_uri, table_uri, _field("clientId"))


def _field(name: str) -> str | None:
    """Not `settings.named`, which reads the whole environment: this is asked for on every call."""
    return settings.get(f"{SETTING}__{name}") or settings.get(f"{SETTING}__{name.upper()}")


@cache
def identity(client_id: str | None = None) -> "TokenCredential":
    """The app's managed identity in Azure, and the developer's own sign-in on a laptop."""
    from azure.identity import DefaultAzureCredential

    return DefaultAzureCredential(
        managed_identity_client_id=client_id or settings.get("AZURE_CLIENT_ID")
    )


def connect(service: Any, account: Account, uri: str | None, **options: Any) -> Any:
    """A client of the class `service`, with connections enough for every activity's thread."""
    from azure.core.pipeline.transport import RequestsTransport

    from shared.http import pooled_session

    options["transport"] = RequestsTransport(
        session=pooled_session(), connection_timeout=10, read_timeout=120
    )
    try:
        if account.connection_string:
            return service.from_connection_string(account.connection_string, **options)
        return service(uri, credential=identity(account.client_id), **options)
    except (ValueError, KeyError):
        raise UsageError(
            f"{account.setting} is not a storage connection string. Copy it from the account's "
            "Access keys page, or use UseDevelopmentStorage=true for Azurite."
        ) from None


@contextmanager
def storage_errors(action: str, setting: str = SETTING) -> Iterator[None]:
    from azure.core.exceptions import AzureError, HttpResponseError

    try:
        yield
    except HttpResponseError as error:
        raise _by_status(action, setting, error) from error
    except AzureError as error:
        raise TransientError(
            f"Can't {action}: storage did not answer ({_first_line(error)}). "
            f"Check {setting} and the network; for Azurite, that it is running."
        ) from error


def error_code(error: "HttpResponseError") -> str:
    code = getattr(error, "error_code", None) or ""
    return str(getattr(code, "value", code))


def _by_status(action: str, setting: str, error: "HttpResponseError") -> LakefeedError:
    status = error.status_code
    message = f"Can't {action}: {error_code(error) or status or 'error'} ({_first_line(error)})."
    if status in (401, 403):
        roles = "role Storage Blob Data Contributor"
        if setting == SETTING:
            roles = "roles Storage Blob Data Contributor and Storage Table Data Contributor"
        return PermanentError(f"{message} Check {setting}. An identity needs the {roles}.")
    # A 2xx here is a body cut short; a table being deleted is gone within a minute.
    is_transient = status is None or status < 300 or status >= 500 or status in (408, 429)
    if is_transient or error_code(error).endswith("BeingDeleted"):
        return TransientError(message)
    return PermanentError(message)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
