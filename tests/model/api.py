"""A REST API on loopback, as a source."""

import itertools

from tests.model.sources import INVALID, Records
from tests.support.fake_api import PAGING, reply

TROUBLES = {
    "429": ("Slow down", 429),
    "503": ("<html>Try again</html>", 503),
    "200, throttled": (
        {"errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]},
    ),
    "200, null": ({"items": None, "message": "Rate limit exceeded"},),
    "200, failed": ({"items": [], "success": False, "error": "The export failed"},),
    "200, HTML": ("<html><body>Please sign in</body></html>",),
}


class Api(Records):
    """It gives two or three records a page, whatever it is asked for."""

    def __init__(self, *given):
        super().__init__(*given)
        dice, self.api, self.trouble = self.dice, self.world.new_api(), None
        self.api.style = dice.choice(["next", "link_header", "cursor", "offset", "page"])
        self.api.page_size, self.api.gives_total = dice.choice([2, 3]), dice.random() < 0.5
        self.api.before = self.respond
        self.is_strict, self.is_by_stamp = dice.random() < 0.5, dice.random() < 0.5
        self.parameters |= {"source": "api:shop/feed", "query": {"limit": 100}}
        self.parameters |= PAGING[self.api.style]
        self.parameters |= {"watermark_param": "after"} if self.mode != "replace" else {}

    def begin(self):
        how = [self.api.style, f"{self.api.page_size} a page", f"total: {self.api.gives_total}"]
        return [*how, ">" if self.is_strict else ">=", f"by stamp: {self.is_by_stamp}", self.add()]

    def absent_note(self):
        return None

    def respond(self, request):
        if self.trouble and (trouble := self.trouble()):
            return reply(*trouble)
        rows = self.rows()
        if after := request.args.get("after"):
            is_past = str.__gt__ if self.is_strict else str.__ge__
            rows = [row for row in rows if not row.stamp or is_past(row.stamp, after)]
        rows.sort(key=self.place)
        if self.api.style != "cursor":
            self.api.records = list(map(self.record, rows))
            return None
        rows = [row for row in rows if self.place(row) > request.args.get("cursor", "")]
        page, rest = rows[: self.api.page_size], rows[self.api.page_size :]
        cursor = self.place(page[-1]) if rest else None
        return reply({"items": list(map(self.record, page)), "meta": {"next_cursor": cursor}})

    def place(self, row):
        return f"{row.stamp if self.is_by_stamp else ''}/{row.id:04}"

    def record(self, row):
        record = row._asdict() | {"v": row.v if row.v == INVALID else int(row.v)}
        return record if self.has_notes else {n: v for n, v in record.items() if n != "note"}

    def misbehave(self):
        """For one request or several, until `behave`."""
        name, first = self.dice.choice(list(TROUBLES)), self.dice.randrange(4)
        requests, numbers = range(first, first + self.dice.choice([1, 2, 99])), itertools.count()
        self.trouble = lambda: TROUBLES[name] if next(numbers) in requests else None
        return f"{name}, to requests {requests}"

    def behave(self):
        self.trouble = None

    def other_parameters(self):
        limit = {"query": {"limit": self.dice.choice([50, 500])}}
        return self.dice.choice([super().other_parameters(), limit])
