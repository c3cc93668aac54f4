"""What a blob's properties say of it as a file."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from azure.storage.blob import BlobProperties, BlobType

from shared.lake.base import File

WHOLE_SIZE = "lakefeedsize"  # In the metadata of what we publish.


def as_file(container: str, blob: BlobProperties) -> File | None:
    if is_folder(blob):
        return None
    version = blob.etag.strip('"')
    # Put Blob stores the MD5 of all that it was sent. A flush or a block list stores none unasked.
    has_md5 = blob.blob_type == BlobType.BLOCKBLOB and bool(blob.content_settings.content_md5)
    is_ours = _metadata(blob).get(WHOLE_SIZE) == str(blob.size)
    is_arriving = blob.copy.status == "pending"  # It has its source's MD5 and metadata already.
    return File(
        f"{container}/{blob.name}",
        blob.size,
        version,
        _exactly(blob.last_modified, version),
        whole=not is_arriving and bool(has_md5 or is_ours or blob.is_append_blob_sealed),
        locked=is_arriving or blob.lease.status == "locked",
    )


def is_folder(blob: BlobProperties) -> bool:
    return _metadata(blob).get("hdi_isfolder", "").lower() == "true" or blob.name.endswith("/")


def _metadata(blob: BlobProperties) -> dict[str, str]:
    return {name.lower(): value or "" for name, value in (blob.metadata or {}).items()}


def _exactly(modified: datetime, etag: str) -> datetime:
    """Last-Modified is in whole seconds, too coarse to order two files.

    Azure's ETag is the same time in 100 ns ticks. That is not promised, so it is used only where
    the two agree.
    """
    with suppress(ValueError, OverflowError):
        exact = datetime.min.replace(tzinfo=UTC) + timedelta(microseconds=int(etag, 16) // 10)
        if abs(exact - modified) < timedelta(seconds=1):
            return exact
    return modified
