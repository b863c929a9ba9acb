"""Objects in an S3 or Google Cloud Storage bucket, through pyarrow."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import BinaryIO
from urllib.parse import parse_qs, urlsplit

from pyarrow import fs

from depool_ray.errors import BadInput, describe
from depool_ray.store.disk import Entry, Stamp, Trouble, Version

# Left alone, Google's client retries for 15 minutes, even when it has no credentials to try.
GCS_RETRY_SECONDS = 10
VERSION_FIELDS = ("ETag", "VersionId", "etag", "generation")

# pyarrow raises OSError for all of these, so the service's code in the text is all there is.
DENIED_CODES = ("ACCESS_DENIED", "PERMISSION_DENIED", "AccessDenied")
BAD_CREDENTIALS_CODES = (
    "INVALID_ACCESS",
    "SIGNATURE",
    "UNAUTHENTICATED",
    "InvalidAccessKeyId",
    "ExpiredToken",
    "InvalidToken",
)
NO_BUCKET_CODES = ("NO_SUCH_BUCKET",)
NO_GOOGLE_TOKEN = "Could not create a OAuth2 access token"
CREDENTIALS_FIX = {
    "s3": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
    "gs": "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
}


class Bucket:
    """The operations behind a `Location` that is a URI. Paths begin with the bucket's name."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.url = urlsplit(uri)
        self.is_untried = False
        """The user named it, and it has yet to answer: silence is a mistake, not an outage."""

    @cached_property
    def filesystem(self) -> fs.FileSystem:
        """pyarrow's client."""
        uri = self.uri
        if self.url.scheme == "gs" and "retry_limit_seconds" not in parse_qs(self.url.query):
            separator = "&" if self.url.query else "?"
            uri += f"{separator}retry_limit_seconds={GCS_RETRY_SECONDS}"
        try:
            return fs.FileSystem.from_uri(uri)[0]
        except (ValueError, NotImplementedError) as error:
            raise BadInput(f"{self.uri} cannot be used ({describe(error)}).") from error

    def make_first_contact(self, path: str) -> None:
        """Raise BadInput if an untried bucket is missing. Its objects would just be "not found"."""
        if not self.is_untried:
            return
        name = self.url.netloc
        if self.entry(path) is None:
            with suppress(OSError):  # a user may be allowed into one folder only
                if self.entry(name) is None:
                    raise BadInput(f"there is no bucket '{name}'. Check its name, or create it.")
        self.is_untried = False

    def entry(self, path: str) -> Entry | None:
        """The object or folder at `path`. None if there is neither."""
        return _entry(self.filesystem.get_file_info(path))

    def entries(self, folder: str, enters: Callable[[str], bool] | None) -> list[Entry]:
        """What the folder holds, and what those below it do that `enters` accepts."""
        selector = fs.FileSelector(folder, allow_not_found=True, recursive=enters is not None)
        found = [entry for entry in map(_entry, self.filesystem.get_file_info(selector)) if entry]
        # One request lists every depth, so what is not wanted is dropped afterwards.
        folders = [entry.path for entry in found if entry.is_folder]
        skipped = tuple(f"{path}/" for path in folders if enters and not enters(path))
        return [entry for entry in found if not entry.path.startswith(skipped)]

    def version(self, path: str) -> Version | None:
        """The object's size and ETag. Its time is too coarse to tell two versions apart."""
        try:
            with self.filesystem.open_input_file(path) as file:
                metadata = file.metadata()
                tags = [metadata[field].decode() for field in VERSION_FIELDS if field in metadata]
                return Version(file.size(), ":".join(tags), changed_ns=0)
        except (FileNotFoundError, IsADirectoryError):
            return None

    def open(self, path: str, seekable: bool = False) -> BinaryIO:
        """The object, for reading."""
        if seekable:
            return self.filesystem.open_input_file(path)
        return self.filesystem.open_input_stream(path, compression=None)

    def write(self, path: str, parts: Sequence[bytes | memoryview]) -> None:
        """Upload the object, which appears only when it is complete."""
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            for part in parts:
                stream.write(part)

    def delete(self, path: str) -> None:
        """Delete the object. Raises FileNotFoundError if it is gone already."""
        self.filesystem.delete_file(path)

    def diagnose(self, error: OSError) -> Trouble | None:
        """What the error means for the job, or None if it is the caller's to handle."""
        log_in = CREDENTIALS_FIX[self.url.scheme]
        if _has_code(error, NO_BUCKET_CODES):
            return Trouble("there is no such bucket", "Check its name, or create it.")
        if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
            return None
        if _has_code(error, BAD_CREDENTIALS_CODES):
            return Trouble("the credentials were not accepted", log_in)
        if isinstance(error, PermissionError) or _has_code(error, DENIED_CODES):
            return Trouble("access denied", f"Check your permissions on the bucket. {log_in}")
        if not self.is_untried:
            return Trouble(describe(error), fix=None)
        if NO_GOOGLE_TOKEN in str(error):
            return Trouble("no Google Cloud credentials were found", log_in)
        return Trouble(describe(error), "Check the name, the network and your credentials.")


def _has_code(error: OSError, codes: tuple[str, ...]) -> bool:
    return any(code in str(error) for code in codes)


def _entry(info: fs.FileInfo) -> Entry | None:
    if info.is_file:
        return Entry(info.path, Stamp(info.size, info.mtime_ns))
    if info.type == fs.FileType.Directory:
        return Entry(info.path, None)
    return None
