"""SecureStrings and Key Vault references. A setting stands for each Key Vault secret."""

import re
from collections.abc import Iterator
from typing import Any

from shared import settings
from shared.adf.properties import member
from shared.data.json_values import every_value
from shared.errors import UsageError

_VAULT_URL = re.compile(
    r"https://[\w-]+\.vault\.(?:azure\.(?:net|cn)|usgovcloudapi\.net)(?::443)?/+secrets/([\w-]*)",
    re.IGNORECASE,
)


def secret_kind(value: Any) -> str | None:
    kind = str(member(value, "type")).lower()
    if kind == "securestring" and member(value, "value") is not None:
        return "SecureString"
    return "AzureKeyVaultSecret" if kind == "azurekeyvaultsecret" else None


def secret_setting(name: str) -> str:
    return settings.prefix_of("SECRET", name)


def vault_secret_in(url: str) -> str | None:
    """The name in the URL of a Key Vault secret. It is empty if the URL ends before it."""
    found = _VAULT_URL.match(url)
    return found[1] if found else None


def vault_secret(name: str) -> str:
    if (secret := settings.get(secret_setting(name))) is None:
        raise UsageError(f"Set {secret_setting(name)} to the value of that Key Vault secret.")
    return secret


def holds_secrets(value: Any) -> bool:
    return any(map(secret_kind, every_value(value)))


def vault_secrets_named(value: Any) -> Iterator[str]:
    """At any depth, those whose names are written out."""
    for each in every_value(value):
        name = member(each, "secretName") if secret_kind(each) == "AzureKeyVaultSecret" else None
        if isinstance(name, str) and "@" not in name:
            yield name
