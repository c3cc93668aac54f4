"""What SQL Server's errors mean, and those of its ODBC driver."""

import re

from shared.errors import LakefeedError, NotFoundError, PermanentError, TransientError, UsageError
from shared.sql.base import BusyError, DuplicateKeyError, RefusedError

DEFAULT_DRIVER = "ODBC Driver 18 for SQL Server"
INSTALL_DRIVER = (
    f"Install Microsoft's {DEFAULT_DRIVER} (msodbcsql18, which on Linux and macOS also needs "
    "unixODBC): https://learn.microsoft.com/sql/connect/odbc/download-odbc-driver-for-sql-server"
)

_PAUSED = 40613
_LOCK_TIMEOUT = 1222
_CANNOT_OPEN = 4060
_NO_SUCH_DATABASE = 911
_TRANSIENT = {
    *(1205, 3960, 41301, 41302, 41305, 41325, 41839),  # A conflict with another transaction.
    *(701, 1204, 8645, 8651, 10928, 10929, 10936, 40501, 49918, 49919, 49920),  # No resources.
    *(596, 615, 926, 4221, 6005, 40143, 40197, 40540),  # A failover or a shutdown.
    *(42108, 42109),  # A SQL pool that is paused or warming up.
}
_TRANSIENT_STATES = {"08001", "08S01", "08007", "40001", "HYT00", "HYT01"}
# Windows words these in the user's language: an untrusted issuer, a wrong name, an expired one.
_BAD_CERTIFICATE = {-2146893019, -2146762487, -2146893022, -2146762481, -2146893016}
_DUPLICATE_KEY = {2601, 2627}
# Errors that no other values would avoid.
_WRONG_SQL = {
    *(102, 137, 156, 195, 207, 208, 209, 213, 911, 2812, 4104, 4121),  # Syntax and names.
    *(201, 8143, 8144, 8145, 8146, 8162),  # Arguments.
    *(206, 257, 271, 468, 529, 544, 1934, 4189),  # Types, collations and SET options.
}
_NOT_ALLOWED = {229, 230, 262, 297, 300, 916, 1088, 3906, 18456}
_UNMAPPED = {33557097}  # Babelfish's number for what SQL Server has no number for.
_FULL = {1101, 1105, 9002, 40544, 40549, 40550, 40551, 40552, 40553}


class CannotOpenError(TransientError):
    """The database is absent, closed to this login or failing over: the server won't say which."""


def is_paused(error: Exception) -> bool:
    return _PAUSED in _numbers(error)


def login_error(error: Exception, database: str, setting: str) -> LakefeedError:
    if error.args[0] in ("IM002", "IM003") or "Can't open lib" in str(error):
        return UsageError(f"The ODBC driver was not found ({_words(error)}). {INSTALL_DRIVER}")
    message = f"Cannot connect to {database}: {_words(error)}"
    if _CANNOT_OPEN in _numbers(error):
        return CannotOpenError(f"{message} Check that it exists and that this login is its user.")
    if _NO_SUCH_DATABASE in _numbers(error):
        return NotFoundError(f"{message}. `lakefeed init` creates the shipped databases.")
    refused_by_windows = error.args[0] == "08001" and _numbers(error) & _BAD_CERTIFICATE
    if refused_by_windows or "certificate verify failed" in message:  # OpenSSL gives no number.
        return PermanentError(
            f"{message} For a test server, add TrustServerCertificate=yes to {setting}."
        )
    if isinstance(translate(error, database), TransientError):
        return TransientError(message)
    return PermanentError(f"{message} Check the database's name and {setting}.")


def translate(error: Exception, database: str) -> LakefeedError:
    """Goes by the error's number: most share SQLSTATE 42000, whatever they mean."""
    state, numbers = str(error.args[0]), _numbers(error)
    message = f"{database}: {_words(error)}"
    if numbers & {*_TRANSIENT, _PAUSED} or state in _TRANSIENT_STATES:
        return TransientError(message)
    if _LOCK_TIMEOUT in numbers or (numbers & _UNMAPPED and "due to lock timeout" in message):
        return BusyError(message)
    if numbers & _DUPLICATE_KEY:
        return DuplicateKeyError(message)
    if numbers & _NOT_ALLOWED:
        return PermanentError(f"{message} `lakefeed init --print-sql` shows the grants needed.")
    if numbers & (_WRONG_SQL | _UNMAPPED | _FULL) or not any(n > 0 for n in numbers):
        return PermanentError(message)
    return RefusedError(message)


def _numbers(error: Exception) -> set[int]:
    # Each record ends with its number. One in the middle is the user's data.
    found = re.findall(r"\((-?\d+)\)(?= \(SQL\w+\)|; \[\w{5}\] |$)", str(error.args[-1]))
    return set(map(int, found))


def _words(error: Exception) -> str:
    noise = r"\[\w{5}\] (?:\[[^\]]+\])*| \(SQL\w+\)| \(0\)"
    return re.sub(noise, "", str(error.args[-1])).strip()
