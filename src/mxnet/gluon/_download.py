"""Fetching files, and checking them."""

import hashlib
import os
import uuid
import warnings
from contextlib import suppress
from typing import Any

_DEFAULT_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_CHUNK_BYTES = 1 << 16
_PATIENCE_SECONDS = 60


def check_sha1(filename: Any, sha1_hash: str) -> bool:
    """Whether a file has this SHA-1 digest, in hexadecimal."""
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash


def replace_file(src: Any, dst: Any) -> None:
    """Move `src` over `dst` in one step, so that no reader sees half a file."""
    os.replace(src, dst)


def download(
    url: str,
    path: Any = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Save `url` as the file `path`, or in the folder `path`, and return the file's name.

    A file that is there already is kept, unless `overwrite` is set or its digest is not `sha1_hash`. It is only
    ever replaced by a whole download with the right digest.
    """
    if retries < 0:
        raise AssertionError(f"retries must be 0 or more, not {retries}")
    target = os.path.expanduser(os.fspath("" if path is None else path))
    if path is None or os.path.isdir(target):
        if not (name := url.rpartition("/")[2]):
            raise AssertionError(f"{url} does not end in a file name, so `path` must give one")
        target = os.path.join(target, name)
    if not verify_ssl:
        warnings.warn(f"Unverified HTTPS request: with verify_ssl=False, anyone could answer for {url}", stacklevel=2)
    if not overwrite and os.path.exists(target) and (not sha1_hash or check_sha1(target, sha1_hash)):
        return target
    os.makedirs(os.path.dirname(os.path.abspath(target)), exist_ok=True)
    print(f"Downloading {target} from {url}...")
    for remaining in reversed(range(retries + 1)):
        try:
            _fetch(url, target, sha1_hash, verify_ssl)
            break
        except (OSError, RuntimeError) as error:  # the errors of `requests` are OSErrors
            if not remaining:
                error.add_note(f"Without a connection, put a copy of {url} at {target}")
                raise
    return target


def _fetch(url: str, target: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    import requests
    from tqdm import tqdm

    partial = f"{target}.{uuid.uuid4().hex}"  # other processes may be fetching the same file
    try:
        response = requests.get(url, stream=True, verify=verify_ssl, timeout=_PATIENCE_SECONDS)
        with response:
            if response.status_code != 200:
                raise RuntimeError(f"{url} answered with the status {response.status_code}")
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdigit() else None
            # `disable=None` draws the bar on terminals only, which keeps it out of logs.
            with open(partial, "wb") as file, tqdm(total=total, unit="B", unit_scale=True, disable=None) as bar:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    bar.update(file.write(chunk))
        if sha1_hash and not check_sha1(partial, sha1_hash):
            raise RuntimeError(f"what {url} sent does not have the SHA-1 digest {sha1_hash}")
        replace_file(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def _get_repo_url() -> str:
    """Where models and data sets come from: `MXNET_GLUON_REPO`, or MXNet's own store."""
    return (os.environ.get("MXNET_GLUON_REPO") or _DEFAULT_REPOSITORY).rstrip("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return f"{_get_repo_url()}{namespace}/{filename}"
