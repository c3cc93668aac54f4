"""The activities that make one HTTP request."""

from contextlib import suppress
from typing import Any

from shared import settings
from shared.adf.activity import Activity, compiles
from shared.adf.declarations import flag
from shared.adf.expressions import references
from shared.adf.properties import Properties, expression_key, member, unset_in
from shared.adf.secrets import secret_kind, secret_setting, vault_secret_in
from shared.errors import PermanentError, UsageError
from shared.graph.model import Node
from shared.redaction import is_credential
from shared.rest.named_urls import is_named, setting_for

_IDENTITIES = ("msi", "systemassignedmanagedidentity", "userassignedmanagedidentity")
_FUNCTION_TIMEOUT = "00:03:50"


@compiles("WebActivity")
def web(activity: Activity) -> Node:
    options = activity.options
    if (url := options.get("url")) is None:
        raise PermanentError("it has no url.")
    options.ignore("disableCertValidation")  # We always validate, and say so if that fails.
    known = activity.foreseen(url)
    if (secret := vault_secret_in(known)) is not None:
        options.ignore("authentication")
        if secret:
            activity.needs(secret_setting(secret))
        login = None
    else:
        activity.needs_api(url)
        login = _login(activity, options.child("authentication"), known)
    return activity.step(
        "adf_web",
        url=url,
        **_request(options),
        login=login,
        polls=not flag(options, "turnOffAsync"),
        timeout=options.get("httpRequestTimeout") or "00:01:00",
    )


def _login(activity: Activity, given: Properties, url: str) -> dict[str, Any] | None:
    """Only a user name and a password can be in the JSON. Any other login is the API's setting."""
    kind = str(given.get("type", "None"))
    if kind.lower() not in ("none", "anonymous", "basic", "serviceprincipal", *_IDENTITIES):
        raise PermanentError(f"the authentication {kind} is not supported.")
    values = {name.lower(): given.get(name) for name in given}
    if kind.lower() == "basic" and _is_usable(values.get("password")):
        return {"username": values.get("username"), "password": _secure(values["password"])}
    if url and not is_named(url):
        scope = values.get("resource") if isinstance(values.get("resource"), str) else ""
        fields = {
            "basic": {"USERNAME": "", "PASSWORD": ""},
            "serviceprincipal": dict.fromkeys(("TOKEN_URL", "CLIENT_ID", "CLIENT_SECRET"), ""),
        } | {each: {"AUTH": "identity", "SCOPE": str(scope)} for each in _IDENTITIES}
        with suppress(UsageError):
            for field, example in fields.get(kind.lower(), {}).items():
                activity.needs(setting_for(url)[0].removesuffix("URL") + field, example)
    return None


@compiles("AzureFunctionActivity")
def azure_function(activity: Activity) -> Node:
    service = activity.linked_service(activity.properties.child("linkedServiceName"))
    url, key = service.options.get("functionAppUrl"), service.options.get("functionKey")
    url = None if unset_in(url) else url
    known = activity.foreseen(service.scoped(url))
    if not is_named(known):
        activity.needs(f"{settings.prefix_of('API', service.name)}__URL", known)
    in_vault = secret_kind(key) == "AzureKeyVaultSecret"
    app = {
        "url": url,
        "key": _secure(key) if _is_usable(key) and not in_vault else None,
        "key_name": member(key, "secretName") if in_vault and _is_usable(key) else None,
    }
    return activity.step(
        "adf_azure_function",
        service=service.name,
        app=service.scoped(app),
        function=activity.options.get("functionName"),
        **_request(activity.options),
        timeout=_FUNCTION_TIMEOUT,
    )


def _request(options: Properties) -> dict[str, Any]:
    headers = options.get("headers", {})
    if isinstance(headers, dict) and not expression_key(headers):
        headers = {
            name: _secure(value) if _is_written_credential(name, value) else value
            for name, value in headers.items()
        }
    return {"method": options.get("method", "GET"), "headers": headers, "body": options.get("body")}


def _is_written_credential(name: str, value: Any) -> bool:
    return is_credential(name, value) or (
        name.lower().endswith("-key") and references(value).constant
    )


def _secure(value: Any) -> Any:
    return value if secret_kind(value) else {"type": "SecureString", "value": value}


def _is_usable(secret: Any) -> bool:
    """An export leaves a secret out, or writes it as stars."""
    text = member(secret, "value") if isinstance(secret, dict) else secret
    is_starred = isinstance(text, str) and not text.strip("*")
    return bool(secret) and not is_starred and not unset_in(secret)
