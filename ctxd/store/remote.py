"""The object store that hosts share. obstore is imported only once a remote is used."""

import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

from ctxd.config import StoreSettings
from ctxd.errors import ConfigError, StoreError
from ctxd.store.files import MAX_ORIGINAL_BYTES, write_whole
from ctxd.transcript.form import is_intact

_UPLOAD = {"connect_timeout": "3s", "timeout": "60s"}
_DOWNLOAD = _UPLOAD | {"read_timeout": "5s"}  # an agent is waiting
_NO_RETRIES = {"max_retries": 0}
_QUICK_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(seconds=3)}
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT")
_INSTALL = "store.remote needs obstore: reinstall ctxd with its `remote` extra, or `pip install obstore` beside it"
# A provider's error text can quote keys, tokens and signed addresses, so only these parts of it are ever repeated.
_SAFE_CAUSE = re.compile(
    r"(?<=<Code>)[A-Za-z]{1,60}(?=</Code>)|(?<=status code: )\d{3}|(?i:connection (?:refused|reset)|timed ?out"
    r"|dns error|invalid peer certificate|permission denied|no space left|not a directory|read-only file system"
    r"|/latest/api/token|/computeMetadata/|/metadata/identity/)"
)


def check_available(settings: StoreSettings) -> None:
    if settings.remote and importlib.util.find_spec("obstore") is None:
        raise ConfigError(_INSTALL)


class Remote:
    """Objects are named `<url>/<ref>`. An upload makes one attempt, since the queue repeats it."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._uploader: Any = None

    def upload(self, ref: str, data: bytes) -> None:
        with self._explained("copy to"):
            if folder := self._folder():  # obstore would give the file the umask's mode
                os.makedirs(folder, 0o700, exist_ok=True)
                write_whole(os.path.join(folder, ref), data)
            else:
                self._uploader = self._uploader or self._open(_UPLOAD, _NO_RETRIES)
                self._uploader.put(ref, data)

    def download(self, ref: str) -> bytes | None:
        """The original, verified; None if the remote has none."""
        with self._explained("read from"):
            try:
                found = self._open(_DOWNLOAD, _QUICK_RETRIES).get(ref)
            except FileNotFoundError:
                return None
            data = bytes(found.bytes()) if found.meta["size"] <= MAX_ORIGINAL_BYTES else None
        if data is None or not is_intact(ref, data):
            raise StoreError(f"refused {ref} from {self.url}: it does not match its hash, so it is damaged or altered")
        return data

    def _folder(self) -> str | None:
        scheme, _, place = self.url.partition("://")
        if scheme.lower() != "file":
            return None
        folder = unquote(place).removeprefix("localhost")
        if not os.path.isabs(folder):
            raise StoreError(f"store.remote needs an absolute path, as in file:///mnt/ctxd, not {self.url}")
        return folder

    def _open(self, timeouts: dict[str, str], retries: Any) -> Any:
        from obstore.store import LocalStore, from_url

        if folder := self._folder():
            os.stat(folder)
            return LocalStore(folder)
        scheme, _, place = self.url.partition("://")
        options: Any = dict(timeouts)
        if any(os.environ.get(name, "").lower().startswith("http://") for name in _ENDPOINTS):
            options["allow_http"] = True
        return from_url(f"{scheme.lower()}://{place.rstrip('/')}", client_options=options, retry_config=retries)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except ImportError:
            raise StoreError(_INSTALL) from None
        except (StoreError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in obstore's Rust is not an Exception
            self._uploader = None
            raise StoreError(f"cannot {action} {self.url}: {_cause(error)}") from None


def _cause(error: BaseException) -> str:
    found = list(dict.fromkeys(_SAFE_CAUSE.findall(str(error))))
    if any(part.startswith("/") for part in found):
        return "no credentials in the environment or from the cloud's metadata service"
    return " ".join(found) or f"{type(error).__name__}; check the address, the endpoint and the credentials"
