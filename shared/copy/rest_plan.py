"""The parameters of `rest_copy`, as those of a copy, and its watermark key in release 0.1."""

import hashlib
import json
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ValidationInfo, model_validator

from shared.copy.addresses import parse_address
from shared.copy.incremental.watermark import overlap_amount, rank
from shared.copy.parameters import CopyParameters, Text
from shared.parameters import CommaList, TypeNames, starting, validate
from shared.redaction import redact
from shared.rest.api import named_api
from shared.rest.placeholders import Placeholders
from shared.rest.source import JsonPath, RestSource
from shared.tables import check_table_name

FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
_WHAT_IS_COPIED = {"api", "path", "query", "body", "records", "watermark", "table", "target"}
_WHAT_A_TABLE_KEEPS = {"row_key", "partition_key", "columns"}

KeyPaths = Annotated[list[JsonPath], CommaList]


class RestCopyParameters(RestSource):
    table: Annotated[str, AfterValidator(check_table_name)] | None = None
    """The table to write to. Give this or target."""
    row_key: KeyPaths = []
    """The path of each record's key, or several. url:last_segment is the end of a URL."""
    partition_key: KeyPaths = []
    """Likewise for the partition. Default: one partition, named default."""
    target: str | None = None
    """The lake file to write: .jsonl, .csv or .parquet. Takes the placeholders of path."""
    flatten: bool = True
    """Flatten nested objects. False keeps records as they came, in JSON Lines."""
    formulas: Literal["guard", "keep"] = "guard"
    """In CSV, put ' before text that a spreadsheet would run, or keep it."""
    watermark: JsonPath | None = None
    """For an incremental load: the path of a number or a time that rises with each change."""
    watermark_param: str | None = None
    """The query parameter that takes the watermark, unless {watermark} places it."""
    overlap: Text = "0"
    """How far below the watermark to start: a number, or a time such as 10m."""
    since: Text | None = None
    """Where to start while there is no watermark yet. Default: everything."""
    reload: bool = False
    """Load everything again. Appended files are replaced; a table loses no entity."""
    types: TypeNames = {}
    """Types to use instead of those found: amount=decimal(18,2)."""
    allow_empty: bool = False
    """Let a response with no records replace the target."""
    allow_rejects: bool = False
    """Commit the good rows and succeed, even if others are rejected."""

    @model_validator(mode="after")
    def _has_one_sink(self) -> Self:
        if bool(self.table) == bool(self.target):
            raise ValueError("give either table (with row_key) or target (a lake file)")
        if self.table and not self.row_key:
            raise ValueError("table needs row_key: the path of each record's id")
        if self.target and self.format is None:
            raise ValueError("target must end in .jsonl, .csv or .parquet")
        if self.target:
            Placeholders("run", self.run_date).in_target(self.target)
        if not self.flatten and self.format != "jsonl":
            raise ValueError("flatten=false needs a .jsonl target")
        return self

    @model_validator(mode="after")
    def _watermark_is_whole(self, info: ValidationInfo) -> Self:
        is_placed = "{watermark" in f"{self.path} {self.query} {self.body}"
        if bool(self.watermark) != bool(self.watermark_param or is_placed):
            raise ValueError("an incremental load needs both watermark and watermark_param")
        if not self.watermark and (self.since or self.overlap != "0"):
            raise ValueError("since and overlap need a watermark")
        overlap_amount(self.overlap)
        if self.since:
            rank(self.since)
        if starting(info):
            self.as_copy()
        return self

    @property
    def format(self) -> str | None:
        return FORMATS.get(PurePosixPath((self.target or "").strip()).suffix.lower())

    @property
    def addresses(self) -> tuple[str, str]:
        """Its source and its target, as a copy spells them."""
        target = f"table:{self.table}" if self.table else f"lake:{(self.target or '').strip()}"
        return str(parse_address(f"api:{self.api}/{self.path}")), str(parse_address(target))

    def as_copy(self) -> CopyParameters:
        given: dict[str, Any] = self.model_dump(include=set(CopyParameters.model_fields))
        given["source"], given["target"] = self.addresses
        given |= {"key": self.row_key} if self.table else {"partition_key": []}
        return validate(CopyParameters, given, "Wrong parameters")

    def watermark_key(self, pipeline: str) -> str:
        """Under which release 0.1 kept the watermark of this very copy."""
        names = _WHAT_IS_COPIED | (_WHAT_A_TABLE_KEEPS if self.table else set())
        facts = self.model_dump(mode="json", include=names)
        # Stored keys depend on exactly this text. A token that a setting holds may be renewed.
        url = urlsplit(named_api(self.api).url)
        address = redact(
            f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}", url_paths=False
        )
        facts |= {"url": address, "one_page": self.paging == "none"}
        copied = json.dumps(facts, sort_keys=True)
        return f"{pipeline}/{hashlib.sha256(copied.encode()).hexdigest()[:16]}"
