"""Files, and HTTP responses, as rows. The dataset says how to read them, so nothing is sniffed."""

import io
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.adf.copying.api_requests import download
from shared.adf.copying.mapping import Mapper, string_field
from shared.adf.copying.spec import CopyPlan, FileFormat, InputFile
from shared.adf.copying.unpacking import holds_rows, unpacked_files
from shared.batching import batched, in_batches
from shared.convert.records import RecordReader
from shared.copy.model import Batch, Part, Rejected
from shared.csvfile.stated import Dialect, read_stated
from shared.data.text import unpacked
from shared.errors import ConflictError, NotFoundError, PermanentError, UsageError
from shared.lake.cut_uploads import check_is_whole

_FILES_IN_A_PART, _PART_BYTES = 50, 64_000_000
_BATCH_ROWS = 2000


def file_parts(plan: CopyPlan) -> list[Part]:
    """Runs of small files are read by one activity. With no files there is still a load."""
    sizes = ((at, each.file.size) for at, each in enumerate(plan.inputs))
    runs = in_batches(sizes, count=_FILES_IN_A_PART, size=_PART_BYTES)
    starts = [run[0] for run in runs] or [0]
    return [
        Part(name=f"files {number}", spec={"start": start, "end": end})
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True), 1)
    ]


def read_files(plan: CopyPlan, part: Part) -> Iterator[Batch]:
    if request := plan.source.request:
        name, body = download(request)
        yield from _batches(plan, io.BytesIO(body), len(body), Mapper(plan, name), {"file": name})
    for each in plan.inputs[part.spec["start"] : part.spec["end"]]:
        assert plan.source.files
        mapper, file = Mapper(plan, each.relative, _partitions(plan, each)), each.file
        where = {"file": file.path} | ({"member": each.member} if each.member else {})
        try:
            check_is_whole(plan.source.files.store, file, _read_as(plan.source.format))
            with plan.source.files.store.open(file.path, file.version) as stream:
                yield from _batches(plan, stream, file.size, mapper, where)
        except (ConflictError, NotFoundError):
            raise PermanentError(f"{file.path} was changed or removed during the run.") from None
        except PermanentError as error:
            raise PermanentError(f"{file.path}: {error}") from None


def _read_as(given: FileFormat | None) -> str:
    assert given
    ends_in_line_break = not given.row_delimiter.strip("\r\n")
    if given.compression or not ends_in_line_break:
        return "other"
    return "csv" if given.type == "DelimitedText" else given.type.lower()


def document_batches(documents: Iterator[Any], mapper: Mapper, where: Any) -> Iterator[Batch]:
    yield Batch(mapper.documents([]), where)
    for some in batched(documents, _BATCH_ROWS):
        yield Batch(mapper.documents(some), where)
    if note := mapper.note():
        yield Batch(mapper.documents([]), where, facts={"note": note})


def _documents(stream: IO[bytes], encoding: str | None) -> Iterator[Any]:
    """An API's pages may have been landed as one array after another."""
    with unpacked(stream) as plain:
        reader = RecordReader(plain, "$", encoding=encoding)
        for each in (record for group in reader.batches() for record in group.records):
            yield from each if reader.layout == "lines" and isinstance(each, list) else [each]


def _partitions(plan: CopyPlan, each: InputFile) -> dict[str, str]:
    """The folders named `column=value` below the root."""
    if not plan.source.enable_partition_discovery:
        return {}
    root, path = plan.source.partition_root_path.strip("/"), each.relative
    if root:
        path = each.file.path.partition(f"{root.partition('/')[2] or root}/")[2] or path
    return dict(name.split("=", 1) for name in path.split("/")[:-1] if "=" in name)


def _batches(
    plan: CopyPlan, stream: IO[bytes], size: int, mapper: Mapper, place: dict[str, Any]
) -> Iterator[Batch]:
    given = plan.source.format
    assert given
    for member, plain in unpacked_files(stream, size, given.compression, place.get("member")):
        where = place | ({"member": member} if member else {})
        if not (holds_rows(member) and plain.read(1)):  # Spark's _SUCCESS is empty.
            continue
        plain.seek(0)
        if given.type == "Json":
            yield from document_batches(_documents(plain, given.encoding), mapper, where)
        elif given.type == "Parquet":
            from shared.formats.parquet import read_typed

            yield from (Batch(mapper.rows(rows), where) for rows in read_typed(plain, "it"))
        else:
            yield from _text_batches(plan, given, plain, size, mapper, where)


def _text_batches(
    plan: CopyPlan, given: FileFormat, stream: IO[bytes], size: int, mapper: Mapper, where: Any
) -> Iterator[Batch]:
    if given.type == "Excel":
        from shared.adf.copying.sheet_reading import sheet_blocks

        blocks: Any = sheet_blocks(stream, size, given)
    else:
        blocks = read_stated(stream, dialect_of(given), given.encoding, given.skip_line_count)
    nulls = pa.array([given.null_value, *[""] * given.treat_empty_as_null])
    schema = None
    for columns, bad_rows in blocks:
        if schema is None:
            header = [column[0].as_py() if given.first_row_as_header else "" for column in columns]
            is_named = given.type != "Excel" and not any(
                each.source.ordinal for each in plan.translator.mappings
            )
            schema = pa.schema(map(string_field, _names(header, must_differ=is_named)))
            columns = [column[int(given.first_row_as_header) :] for column in columns]
        cells = [pc.if_else(pc.is_in(column, nulls), None, column) for column in columns]
        rejected = [Rejected(text, where | {"row": row}, why) for row, text, why in bad_rows]
        yield Batch(mapper.rows(pa.RecordBatch.from_arrays(cells, schema=schema)), where, rejected)


def dialect_of(given: FileFormat) -> Dialect:
    marks = given.quote_char, given.escape_char
    if any(len(mark) > 1 for mark in marks):
        raise UsageError("quoteChar and escapeChar are each one character, or empty.")
    return Dialect(given.column_delimiter, given.row_delimiter, *(m.strip("\0") for m in marks))


def _names(header: list[str | None], *, must_differ: bool) -> list[str]:
    names: dict[str, None] = {}
    for at, cell in enumerate(header):
        name = cell or f"Prop_{at}"
        if name in names and must_differ:
            raise PermanentError(f"Two columns are named {name}. Map the columns by ordinal.")
        while name in names:
            name += str(at)
        names[name] = None
    return list(names)
