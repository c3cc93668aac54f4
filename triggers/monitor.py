"""The monitor page's files. They hold no data, so they need no key.

The graph is laid out by dagre 3.1.5 (MIT). To update it, run `npm pack @dagrejs/dagre`, and copy
dist/dagre.esm.js and dist/dagre.esm.js.LEGAL.txt from the archive to monitor_page/.
"""

from pathlib import Path

import azure.functions as func

from triggers import blueprint

FOLDER = Path(__file__).with_name("monitor_page")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@blueprint.route("monitor", methods=["GET"], auth_level=func.AuthLevel.ANONYMOUS)
def monitor(req: func.HttpRequest) -> func.HttpResponse:
    return _file("index.html")


@blueprint.route("monitor/{name}", methods=["GET"], auth_level=func.AuthLevel.ANONYMOUS)
def monitor_file(req: func.HttpRequest) -> func.HttpResponse:
    return _file(req.route_params["name"])


def _file(name: str) -> func.HttpResponse:
    for file in FOLDER.iterdir():
        if file.name == name and file.suffix in _TYPES:
            kind = _TYPES[file.suffix]
            return func.HttpResponse(file.read_bytes(), mimetype=kind, headers=_HEADERS)
    return func.HttpResponse(status_code=404)
