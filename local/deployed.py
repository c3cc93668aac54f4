"""A deployed or served app, for the commands that take `--app URL`."""

import json
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from pydantic import BaseModel, create_model

from local.terminal import note
from shared import http, settings
from shared.errors import NotFoundError, PermanentError, TransientError, UsageError
from shared.runs.ledger import RunRecord

KEY = "LAKEFEED_APP_KEY"
_LONGEST_PAUSE_SECONDS = 5
_RETRY_BUDGET_SECONDS = 600


@dataclass(frozen=True)
class DeployedApp:
    origin: str

    def get(self, *path: str, **query: object) -> Any:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._call("GET", path, f"?{given}" if given else "", None)

    def post(self, *path: str, body: object = None) -> Any:
        return self._call("POST", path, "", json.dumps(body or {}).encode())

    def parameters_of(self, pipeline: str) -> type[BaseModel]:
        """Enough of the pipeline's model to read `-p`. The app checks the values."""
        schema = self.get("pipelines", pipeline)["parameters"]["properties"]
        fields: dict[str, Any] = {name: (_annotation(each), None) for name, each in schema.items()}
        return create_model("Deployed", **fields)

    def wait_for(self, run_id: str) -> RunRecord:
        """Through a restart of the app, and while a run that is about to start is unknown."""
        pause, last_response = 0.05, time.monotonic()
        while True:
            try:
                run = RunRecord(**self.get("runs", run_id, limit=1))
                last_response = time.monotonic()
                if run.status.ended:
                    return run
            except (NotFoundError, TransientError):
                if time.monotonic() - last_response > _RETRY_BUDGET_SECONDS:
                    raise
            time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE_SECONDS))

    def _call(self, method: str, path: tuple[str, ...], query: str, body: bytes | None) -> Any:
        url = f"{self.origin}/api/{'/'.join(quote(part, safe='') for part in path)}{query}"
        headers = {"Content-Type": "application/json"}
        if key := settings.get(KEY):
            headers["x-functions-key"] = key
        endpoint = http.Endpoint(f"the app at {self.origin}", "--app")
        response = http.send(method, url, headers, body, endpoint)
        if response.status in (401, 403):
            raise UsageError(
                f"{self.origin} refused the call ({response.status}). Put one of the app's host "
                f"keys in {KEY}."
            )
        try:
            parsed = json.loads(response.body)
        except ValueError:
            parsed = None
        if response.ok and isinstance(parsed, dict):
            return parsed
        raise _refusal(response, parsed)


def deployed_app(url: str) -> DeployedApp:
    """The monitor's address will do, and so will a bare host name."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        is_plain = parts.hostname and parts.port != 0 and not (parts.query or parts.username)
    except ValueError:
        is_plain = False
    if not is_plain or parts.scheme not in ("http", "https"):
        raise UsageError(
            f"Write --app https://NAME.azurewebsites.net, and put the key in {KEY}, not in the URL."
        )
    if parts.scheme == "http" and not http.is_loopback(parts.geturl()):
        raise UsageError("--app needs https://, as http:// would show the key on its way there.")
    path = f"{parts.path}/".partition("/api/")[0].rstrip("/")
    app = DeployedApp(f"{parts.scheme}://{parts.netloc}{path}")
    note(f"App: {app.origin}")
    return app


def _refusal(response: http.Response, parsed: Any) -> Exception:
    if isinstance(parsed, dict) and isinstance(parsed.get("error"), str):
        kinds: dict[int, type[Exception]] = {
            400: UsageError,
            404: NotFoundError,
            503: TransientError,
        }
        return kinds.get(response.status, PermanentError)(parsed["error"])
    if response.status < 500:
        return UsageError(
            f"{response.failure()}. Check that --app names a Lakefeed app of this version."
        )
    return response.failure()


def _annotation(schema: dict[str, Any]) -> Any:
    kinds = {each.get("type") for each in schema.get("anyOf", [schema])}
    plain = Any if kinds & {"array", "object", None} else str
    return plain | None if "null" in kinds else plain
