"""Signing in to SQL Server through pyodbc."""

import re
import struct
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from shared.errors import UsageError
from shared.sql.base import SHARED_SETTING
from shared.sql.names import database_name
from shared.sql.odbc_errors import DEFAULT_DRIVER, INSTALL_DRIVER, is_paused, login_error

if TYPE_CHECKING:
    import pyodbc  # type: ignore[import-not-found]

GetToken = Callable[[str], str]
"""Given a scope, returns a current Microsoft Entra access token."""

WAKE_UP_WAITS = (5, 10, 20, 30, 60)
"""Seconds between attempts on a paused serverless database, which takes about a minute to wake."""

_TOKEN_SCOPE = "https://database.windows.net/.default"
_ACCESS_TOKEN_ATTRIBUTE = 1256
_LOGIN_SECONDS = 30

_SETTING = re.compile(r"[\s;]*([^=;]+?)\s*=\s*(\{(?:[^}]|\}\})*\}|(?!\{)[^;]*)\s*(?:;[\s;]*|$)")
_OWN_LOGIN = {"uid", "pwd", "trusted_connection", "authentication", "dsn"}
_DOT_NET = {"user id", "password", "initial catalog", "data source", "integrated security"}


def parse_settings(connection: str, setting: str = SHARED_SETTING) -> dict[str, str]:
    """An ODBC connection string's settings, by lower-case name. No error quotes the string."""
    if _SETTING.sub("", connection).strip() or not connection.strip():
        raise UsageError(
            f"{setting} is not an ODBC connection string. Write it like "
            "Server=name.database.windows.net;UID=user;PWD={password}, or as postgresql://… or "
            "sqlite:///…."
        )
    settings = {name.lower(): value for name, value in reversed(_SETTING.findall(connection))}
    if _DOT_NET & settings.keys():
        raise UsageError(
            f"{setting} is an ADO.NET connection string. Use the ODBC one, whose settings "
            "are Server, UID and PWD."
        )
    if not {"server", "dsn", "address", "addr"} & settings.keys():
        raise UsageError(f"{setting} names no server. Add Server=name.database.windows.net.")
    return dict(reversed(settings.items()))


def connect(
    settings: dict[str, str], database: str, get_token: GetToken, setting: str = SHARED_SETTING
) -> "pyodbc.Connection":
    try:
        import pyodbc
    except ImportError as error:
        raise UsageError(f"ODBC is not available ({error}). {INSTALL_DRIVER}") from None

    driver = {} if "dsn" in settings else {"driver": "{" + DEFAULT_DRIVER + "}"}
    chosen = driver | settings | {"database": "{" + database_name(database) + "}"}
    text = ";".join(f"{name}={value}" for name, value in chosen.items())
    waits = iter(WAKE_UP_WAITS)
    while True:
        attributes = {}
        if not _OWN_LOGIN & settings.keys():
            token = get_token(_TOKEN_SCOPE).encode("utf-16-le")
            attributes[_ACCESS_TOKEN_ATTRIBUTE] = struct.pack("<I", len(token)) + token
        try:
            return pyodbc.connect(text, attrs_before=attributes, timeout=_LOGIN_SECONDS)
        except pyodbc.Error as error:
            if not is_paused(error) or (wait := next(waits, None)) is None:
                raise login_error(error, database, setting) from None
            time.sleep(wait)
