"""A named API's settings, `API__<NAME>__…`: what ADF calls a linked service."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    SecretStr,
    model_validator,
)

from shared import settings
from shared.errors import UsageError
from shared.parameters import validate

built_in: dict[str, Callable[[], dict[str, str]]] = {}
"""The APIs that need no setting, each with a function that gives its default fields."""

Kind = Literal["bearer", "key", "basic", "oauth", "identity"]
_NEEDS: dict[Kind, tuple[str, ...]] = {
    "oauth": ("client_secret", "client_id", "token_url"),
    "bearer": ("token",),
    "key": ("key",),
    "basic": ("username",),
    "identity": ("scope",),
}


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass  # Its message could quote a password.
    raise ValueError("it must be an address such as https://api.example.com/v1")


WebAddress = Annotated[str, AfterValidator(_web_address)]
_AnyCase = BeforeValidator(lambda text: text and text.lower())


class Api(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    url: WebAddress = Field(repr=False)
    replaces: str | None = Field(default=None, repr=False)
    """Addresses in a data factory's JSON whose requests go to `url` instead."""
    auth: Annotated[Kind | None, _AnyCase] = None
    token: SecretStr | None = None
    key: SecretStr | None = None
    key_name: str = "X-Api-Key"
    key_in: Annotated[Literal["header", "query", "body"], _AnyCase] = "header"
    username: str | None = Field(default=None, repr=False)
    password: SecretStr = SecretStr("")
    token_url: WebAddress | None = Field(default=None, repr=False)
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None
    audience: str | None = None
    headers: Json[dict[str, str]] = Field(default={}, repr=False)

    @property
    def setting(self) -> str:
        return settings.prefix_of("API", self.name)

    @model_validator(mode="before")
    @classmethod
    def _login_in_the_url(cls, fields: dict[str, Any]) -> dict[str, Any]:
        found = re.fullmatch(r"(\w+://)([^/:@]*):?([^/]*)@(.*)", fields["url"])
        if not found:
            return fields
        login = {"username": unquote(found[2]), "password": unquote(found[3])}
        return login | fields | {"url": found[1] + found[4]}

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        """Without AUTH, the kind is the one whose first field is set."""
        given = (kind for kind, needs in _NEEDS.items() if getattr(self, needs[0]))
        kind = self.auth or next(given, None)
        if kind == "identity" and not self.auth:  # The app's own identity is never lent unasked.
            raise ValueError(f"set {self.setting}__AUTH to oauth or identity")
        needs = _NEEDS[kind] if kind else ()
        if missing := [f"{self.setting}__{n.upper()}" for n in needs if not getattr(self, n)]:
            raise ValueError(f"{kind} authentication needs {' and '.join(missing)}")
        if self.key_in != "header" and "key_name" not in self.model_fields_set:
            raise ValueError(f"set {self.setting}__KEY_NAME to the key's name in the {self.key_in}")
        self.auth = kind
        return self


def named_api(name: str) -> Api:
    setting = settings.prefix_of("API", name)
    fields = built_in.get(name.lower(), dict)() | settings.named("API", name)
    if "url" not in fields:
        raise UsageError(f"There is no API named {name!r}. Set {setting}__URL to its address.")
    return validate(Api, fields | {"name": name.lower()}, f"The settings {setting}__… are wrong")


def configured_names() -> list[str]:
    """The APIs that have a setting."""
    return settings.names("API", ".+")
