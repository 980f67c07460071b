"""Published weights and data sets: found on this machine, or else downloaded and unpacked."""

import hashlib
import os
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from glueball.formats.files import replacing
from mxnet.base import data_dir
from mxnet.gluon._download import _get_repo_file_url, check_sha1, download

Root = str | os.PathLike | None

_RETRIES = 2
_CHUNK_BYTES = 1 << 20


class Archive(NamedTuple):
    """A zip or tar file in the repository. Without a digest of its own, only its members are checked."""

    name: str
    sha1: str | None = None


def home_folder(root: Root, *usual: str) -> Path:
    """`root`, or by default the `usual` folder under `MXNET_HOME`."""
    return (Path(data_dir(), *usual) if root is None else Path(root)).expanduser()


def published_files(
    folder: Path, namespace: str, digests: Mapping[str, str], archive: Archive | None = None
) -> list[Path]:
    """The paths in `folder` of the files with these names and SHA-1 digests.

    Those that are missing or damaged come from `namespace` in the repository, each by itself or all in `archive`.
    """
    lacking = {name: sha1 for name, sha1 in digests.items() if not _is_whole(folder / name, sha1)}
    if archive is None:
        for name, sha1 in lacking.items():
            _fetch(folder, namespace, Archive(name, sha1), [name])
    elif lacking:
        was_there = (folder / archive.name).exists()
        packed = _fetch(folder, namespace, archive, list(lacking))
        try:
            _unpack(packed, lacking)
        finally:
            if not was_there and archive.sha1 is None:  # nothing would tell later whether it is sound
                packed.unlink(missing_ok=True)
    return [folder / name for name in digests]


def _is_whole(path: Path, sha1: str) -> bool:
    return path.is_file() and check_sha1(path, sha1)


def _fetch(folder: Path, namespace: str, source: Archive, wanted: list[str]) -> Path:
    url = _get_repo_file_url(namespace, source.name)
    try:
        return Path(download(url, folder / source.name, sha1_hash=source.sha1, retries=_RETRIES))
    except (OSError, RuntimeError) as error:
        damaged = "".join(f"{folder / name} is damaged. " for name in wanted if (folder / name).exists())
        names = ", ".join(wanted) + ("" if wanted == [source.name] else f" (or {source.name})")
        raise FileNotFoundError(
            f"{damaged}{url} could not be downloaded: put {names} in {folder}, "
            f"or set MXNET_GLUON_REPO to a mirror. The cause: {error}"
        ) from error


def _members(packed: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if packed.suffix == ".zip":
        with zipfile.ZipFile(packed) as zipped:
            for name in zipped.namelist():
                with zipped.open(name) as member:
                    yield name, member
    else:
        with tarfile.open(packed) as tar:
            for entry in tar:
                if entry.isfile() and (contents := tar.extractfile(entry)):
                    yield entry.name, contents


def _unpack(packed: Path, digests: Mapping[str, str]) -> None:
    """Put the wanted members beside the archive. Its own paths are never used, so it can write nowhere else."""
    pending = dict(digests)
    try:
        for path, member in _members(packed):
            if (name := PurePosixPath(path).name) in pending:
                with replacing(packed.with_name(name)) as file:
                    digest = hashlib.sha1()
                    while chunk := member.read(_CHUNK_BYTES):
                        digest.update(chunk)
                        file.write(chunk)
                    if digest.hexdigest() != pending.pop(name):
                        raise ValueError(f"{name} in {packed} does not have the SHA-1 digest {digests[name]}")
    except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
        raise ValueError(f"{packed} is damaged: {error}") from error
    if pending:
        raise ValueError(f"{packed} does not hold {', '.join(pending)}")
