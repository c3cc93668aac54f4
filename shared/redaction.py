"""The one place where secrets are masked, before text reaches the ledger, a log or a person."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import unquote

import msgspec

from shared.setting_secrets import secrets_in_settings

MASK = "***"
SHORTEST_SECRET = 4  # Masking less would garble every message.
_SECRET_IN_TEXT = re.compile(
    r"(?i)((?:[?&](?:code|sig|signature|access_token|api_?key)"
    r"|\b(?:AccountKey|SharedAccessSignature|Pwd|Password))=)"
    r"(?:\{(?:[^}]|\}\})*\}|[^;&\s'\"]+)"
)
# A name, then a value as a server may echo it: in JSON, in JSON within JSON, in XML, in a form or
# in a sentence.
_NAMED_VALUE = re.compile(
    r"""(?x) (?<![\w-])
    (?P<name> [\w-]{0,40} (?i: token|secret|key|pass(?:word|wd|phrase)|pwd|authorization|bearer ) )
    (?:
        (?: \\*["']\s?: | = ) [\s\[]{0,20} (?P<quote>\\{0,3}["'])
            (?P<quoted> (?: (?!(?P=quote)) (?:\\.|.) )++ )
      | = (?P<plain> [^;&\s'"<>\\]+ )
      | > (?P<element> [^<>]++ ) (?=</)
      | :?\ ["']? (?P<word> (?=[\w.~+/=-]{0,40}\d) [\w.~+/=-]{12,} )
    )"""
)
_JWT = re.compile(r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w.-]+")
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_REQUEST = ("path", "query", "body")
_QUERY_PAIR = re.compile(r"(?<![^?&])([^=&?\s]+)=([^&#]*)")
# Names are compared in lower case, with only their letters: `page_token` is none of these.
_CREDENTIAL_NAME = re.compile(
    r"x?(token|authorization|bearer|jwt|pwd|passwd|passphrase)|.*(password|secret|api(key|token))"
    r"|.*(access|auth|bearer|refresh|private|security)token|(id|app|user|session)token"
    r"|.*(secret|subscription|private)key|(access|secretaccess|auth|app|consumer)key"
)
_MAYBE_CREDENTIAL = {"key", "code", "sig", "signature", "auth", "appid", "pass"}
_RANDOM_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z0-9]{16})[\w+/=-]{24,}")
# Nothing, a switch, a sort order, or a placeholder that each item fills.
_ORDINARY_VALUE = re.compile(r"(?i)|true|false|-?[01]|asc|desc|\{\w+\}")
_CRYPTO_TOKEN = re.compile(r"[A-Z]{2,5}|0x[0-9a-fA-F]{40}")
_MOST_LEARNED_AT_ONCE = 100
_learned: deque[str] = deque(maxlen=256)
_of_this_step: ContextVar[Iterable[str]] = ContextVar("secrets", default=())


@contextmanager
def masking(secrets: Iterable[str]) -> Iterator[None]:
    """Mask these within one step alone. Elsewhere they may be ordinary words."""
    token = _of_this_step.set(secrets)
    try:
        yield
    finally:
        _of_this_step.reset(token)


def keep_secret(value: str) -> None:
    """Mask `value` from now on: for secrets that are in no setting, such as an access token."""
    if value not in _learned:
        _learned.append(value)


def keep_secrets_in(value: Any, name: str = "") -> None:
    """Mask, from now on, the texts of a secure value that could be credentials."""
    if isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else ((name, each) for each in value)
        for key, member in islice(members, _MOST_LEARNED_AT_ONCE):
            keep_secrets_in(member, key)
    elif isinstance(value, str) and is_credential(name, value.rpartition(" ")[2]):
        keep_secret(value.rpartition(" ")[2])


def redact(text: str, *, url_paths: bool = True) -> str:
    """`url_paths` also masks what looks like a token in the path of an API's URL."""
    return _mask(text, _known_secrets(url_paths=url_paths))


def redact_record(record: Any) -> Any:
    """A copy of a source's record with our own secrets masked, and nothing else changed."""
    secrets = _known_secrets()

    def masked(each: Any) -> Any:
        if isinstance(each, str):
            return _mask_known(each, secrets)
        if isinstance(each, dict):
            return {masked(key): masked(member) for key, member in each.items()}
        if isinstance(each, list | tuple):
            return list(map(masked, each))
        if isinstance(each, msgspec.Raw):  # JSON text: within its strings, so it stays JSON.
            text = bytes(each).decode(errors="surrogateescape")
            text = _JSON_STRING.sub(lambda found: f'"{masked(found[1])}"', text)
            return msgspec.Raw(text.encode(errors="surrogateescape"))
        return each

    return masked(record) if secrets else record


def redact_json(value: Any) -> Any:
    """A copy of a JSON-like value with its secrets masked: to show or log, not to use again.

    Known secrets are masked in every text and key. Credentials that no setting holds are found
    by their names: at the top level, and within a request's `path`, `query` or `body`.
    """
    secrets = _known_secrets()

    def masked(each: Any, name: str, in_request: bool) -> Any:
        if in_request and is_credential(name, each):
            return MASK
        if isinstance(each, str):
            return _mask(_QUERY_PAIR.sub(_masked_pair, each) if in_request else each, secrets)
        if isinstance(each, dict):
            return {
                masked(key, "", False): masked(member, str(key), in_request or key in _REQUEST)
                for key, member in each.items()
            }
        if isinstance(each, list | tuple):
            return [masked(member, name, in_request) for member in each]
        return each

    if isinstance(value, dict):
        value = {
            name: MASK if is_credential(str(name), each, surely=True) else each
            for name, each in value.items()
        }
    return masked(value, "", False)


def is_credential(name: str, value: Any, *, surely: bool = False) -> bool:
    """Whether a request's parameter is one. Unless `surely`, so is a `key` that looks random."""
    if not isinstance(value, str | int) or _ORDINARY_VALUE.fullmatch(str(value)):
        return False
    plain = re.sub(r"[^a-z]", "", name.lower())
    if plain == "token" and _CRYPTO_TOKEN.fullmatch(str(value)):
        return False
    if _CREDENTIAL_NAME.fullmatch(plain):
        return True
    return not surely and plain in _MAYBE_CREDENTIAL and bool(_RANDOM_KEY.fullmatch(str(value)))


def _masked_pair(pair: re.Match[str]) -> str:
    return f"{pair[1]}={MASK}" if is_credential(unquote(pair[1]), unquote(pair[2])) else pair[0]


def _mask(text: str, secrets: Iterable[re.Pattern[str]]) -> str:
    text = _JWT.sub(MASK, _NAMED_VALUE.sub(_masked_value, _mask_known(text, secrets)))
    return _SECRET_IN_TEXT.sub(rf"\1{MASK}", text) if "=" in text else text


def _masked_value(found: re.Match[str]) -> str:
    value = found[found.lastgroup or 0]
    is_secret = is_credential(found["name"], value, surely=True)
    return found[0].removesuffix(value) + MASK if is_secret else found[0]


def _mask_known(text: str, secrets: Iterable[re.Pattern[str]]) -> str:
    for secret in secrets:
        text = secret.sub(MASK, text)
    return text


def _known_secrets(*, url_paths: bool = True) -> list[re.Pattern[str]]:
    """The longest first, as one may hold another."""
    secrets = {*_learned, *_of_this_step.get(), *secrets_in_settings(url_paths=url_paths)}
    ordered = sorted(secrets, key=len, reverse=True)
    return [secret_pattern(secret) for secret in ordered if len(secret) >= SHORTEST_SECRET]


@lru_cache(maxsize=1024)
def secret_pattern(secret: str) -> re.Pattern[str]:
    """Matches `secret`, whichever of its characters a URL, JSON or HTML has escaped."""
    return re.compile("".join(map(_character_pattern, secret)))


def _character_pattern(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    escaped = [json.dumps(character)[1:-1], f"\\{character}", f"\\u{ord(character):04x}"]
    others = [*map(re.escape, escaped), encoded, r"&#?\w{2,6};", *[r"\+"] * (character == " ")]
    return f"(?i:{'|'.join(dict.fromkeys([*others, re.escape(character)]))})"
