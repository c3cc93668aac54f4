"""The keys in an SFTP store's settings: the server's, and the user's own."""

import base64
import hashlib
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import paramiko

from shared.disk import disk_errors
from shared.errors import UsageError
from shared.lake.store_settings import StoreSettings

_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
_PUBLIC_KEY = re.compile(r"\bAAAA[A-Za-z0-9+/]{40,}=*")
_ONE_LINE_KEY = re.compile(r"(-----BEGIN [A-Z ]+-----)([^:]+?)(-----END [A-Z ]+-----)")


def fingerprint_of(public_key: bytes) -> str:
    return f"SHA256:{base64.b64encode(hashlib.sha256(public_key).digest()).decode().rstrip('=')}"


def fingerprints_in(setting: str) -> set[str]:
    """Of fingerprints, or of public keys as `ssh-keyscan` prints them."""
    keys = [key for key in _PUBLIC_KEY.findall(setting) if len(key) % 4 == 0]
    return {
        *_FINGERPRINT.findall(setting),
        *(fingerprint_of(base64.b64decode(key)) for key in keys),
    }


def private_key_of(given: StoreSettings) -> Any:
    text, setting = given.private_key, f"{given.setting}__PRIVATE_KEY"
    if not text:
        return None
    if "-----BEGIN" not in text:
        with disk_errors(f"read the file that {setting} names"):
            text = Path(text).expanduser().read_text("ascii", "replace")
    text = text.replace("\\n", "\n")
    if found := _ONE_LINE_KEY.search(text):  # An app setting loses its line breaks.
        text = "\n".join([found[1], *found[2].split(), found[3], ""])
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        with suppress(paramiko.SSHException, ValueError, TypeError, IndexError):
            return kind.from_private_key(io.StringIO(text), given.passphrase or None)
    raise UsageError(
        f"{setting} is not a private key in OpenSSH's format, or {given.setting}__PASSPHRASE "
        "doesn't open it."
    )
