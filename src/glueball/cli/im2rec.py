"""List the images of a folder in .lst files, or pack listed images into .rec and .idx files."""

import argparse
import os
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from glueball.core.errors import MXNetError, require
from glueball.formats import images, recordio
from glueball.formats.files import reading
from glueball.formats.listings import ListEntry, read_list, write_list
from glueball.ops.image import pixels

_SHUFFLE_SEED = 100  # MXNet's, so that both tools write the same list
_IMAGES_AHEAD_PER_THREAD = 4


def _between(kind: type, low: float, high: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return kind(text)

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", help="the start of the lists' paths; every PREFIX*.lst is packed")
    parser.add_argument("root", help="the folder of the images")
    add = parser.add_argument_group("making lists").add_argument
    add("--list", action="store_true", help="write PREFIX.lst, and pack nothing")
    add("--recursive", action="store_true", help="look in subfolders too, and give each its own label")
    add("--exts", nargs="+", default=[".jpeg", ".jpg", ".png"], help="file extensions (default: .jpeg .jpg .png)")
    add("--chunks", type=_between(int, 1, 1 << 20), default=1, help="split the images among this many lists")
    add("--train-ratio", type=_between(float, 0, 1), default=1.0, help="the share for PREFIX_train.lst")
    add("--test-ratio", type=_between(float, 0, 1), default=0.0, help="the share for _test; the rest goes to _val")
    add("--no-shuffle", dest="shuffle", action="store_false", help="keep the alphabetical order")
    add = parser.add_argument_group("packing").add_argument
    add("--pass-through", action="store_true", help="store the files as they are")
    add("--resize", type=_between(int, 0, 1 << 15), default=0, help="scale the shorter side to this length")
    add("--center-crop", action="store_true", help="keep the largest square in the middle")
    add("--encoding", choices=[".jpg", ".png"], help="the stored format (default: .jpg)")
    add("--quality", type=_between(int, 0, 100), help="JPEG quality (default: 95), or PNG compression up to 9")
    add("--color", type=int, choices=[1, 0, -1], help="1 colour (default), 0 gray, -1 as it is")
    add("--pack-label", action="store_true", help="store all labels of an image, not only the first")
    add("--num-thread", type=_between(int, 1, 1024), default=1, help="threads; the order stays that of the list")


def _warn(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(f"glueball im2rec: {message}", file=sys.stderr)


def _folders(folder: Path, recursive: bool, above: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) not in above:
        paths = sorted(folder.iterdir(), key=lambda path: path.name)
        yield folder, [path for path in paths if path.is_file()]
        for path in paths:
            if recursive and path.is_dir():
                yield from _folders(path, recursive, above | {real})


def _find_images(root: Path, recursive: bool, extensions: list[str]) -> list[ListEntry]:
    wanted = {"." + extension.lower().lstrip(".") for extension in extensions}
    entries: list[ListEntry] = []
    label = 0
    for folder, files in _folders(root, recursive):
        if names := [path.relative_to(root).as_posix() for path in files if path.suffix.lower() in wanted]:
            entries += [ListEntry(key, (label,), name) for key, name in enumerate(names, len(entries))]
            if recursive:
                print(os.fsencode(folder.relative_to(root)).decode(errors="replace"), label)
            label += 1
    hint = "" if recursive else "; --recursive looks in subfolders"
    require(entries, f"{root}: it has no files that end in {', '.join(sorted(wanted))}{hint}")
    return entries


def _split(entries: list[ListEntry], train_ratio: float, test_ratio: float) -> dict[str, list[ListEntry]]:
    if train_ratio == 1:
        return {"": entries}
    tests = int(len(entries) * test_ratio)
    has_rest = train_ratio + test_ratio < 1 - 1e-9
    end = tests + int(len(entries) * train_ratio) if has_rest else len(entries)
    parts = {"_train": entries[tests:end]}
    return parts | ({"_test": entries[:tests]} if test_ratio else {}) | ({"_val": entries[end:]} if has_rest else {})


def _make_lists(arguments: argparse.Namespace) -> None:
    total = arguments.train_ratio + arguments.test_ratio
    require(total <= 1 + 1e-9, f"--train-ratio ({arguments.train_ratio}) and --test-ratio add up to more than 1")
    entries = _find_images(Path(arguments.root), arguments.recursive, arguments.exts)
    if arguments.shuffle:
        random.Random(_SHUFFLE_SEED).shuffle(entries)
    size = -(-len(entries) // arguments.chunks)
    for chunk in range(arguments.chunks):
        stem = os.path.abspath(arguments.prefix) + (f"_{chunk}" if arguments.chunks > 1 else "")
        share = entries[chunk * size : (chunk + 1) * size]
        for suffix, part in _split(share, arguments.train_ratio, arguments.test_ratio).items():
            write_list(f"{stem}{suffix}.lst", part)
            print(f"{stem}{suffix}.lst: {len(part)} images", file=sys.stderr)


def _converted(encoded: bytes, arguments: argparse.Namespace) -> bytes:
    image = images.decode(encoded, images.COLOR if arguments.color is None else arguments.color)
    if arguments.center_crop:
        side = min(image.shape[:2])
        top, left = ((length - side) // 2 for length in image.shape[:2])
        image = image[top : top + side, left : left + side]
    if arguments.resize:
        image = pixels.resized(image, *pixels.size_by_shorter_side(image.shape, arguments.resize), pixels.BILINEAR)
    return images.encode(image, arguments.encoding or ".jpg", 95 if arguments.quality is None else arguments.quality)


def _record(entry: ListEntry, arguments: argparse.Namespace) -> bytes:
    path = os.path.join(arguments.root, entry.path)
    with reading(path) as file:
        encoded = file.read()
    label = entry.labels if arguments.pack_label and len(entry.labels) > 1 else entry.labels[0]
    try:
        payload = encoded if arguments.pass_through else _converted(encoded, arguments)
        return recordio.pack((0, label, entry.key, 0), payload)
    except MXNetError as error:
        raise MXNetError(f"{path}: {error}") from None


def _in_order(entries: list[ListEntry], arguments: argparse.Namespace) -> Iterator[Future[bytes]]:
    """Only a few records wait in memory at a time."""
    with ThreadPoolExecutor(arguments.num_thread) as threads:
        waiting: deque[Future[bytes]] = deque()
        for entry in entries:
            waiting.append(threads.submit(_record, entry, arguments))
            if len(waiting) > _IMAGES_AHEAD_PER_THREAD * arguments.num_thread:
                yield waiting.popleft()
        yield from waiting


def _pack(listing: Path, arguments: argparse.Namespace) -> int:
    """The number of images that had to be left out."""
    from tqdm import tqdm

    from mxnet.recordio import MXIndexedRecordIO

    entries, target = read_list(listing), listing.with_suffix(".rec")
    if not entries:
        _warn(f"{listing}: it is empty, so nothing is written")
        return 0
    if not arguments.pack_label and any(len(entry.labels) > 1 for entry in entries):
        _warn(f"{listing}: only the first label of each image is stored; --pack-label stores all")
    with MXIndexedRecordIO(listing.with_suffix(".idx"), target, "w") as writer:
        records = tqdm(_in_order(entries, arguments), target.name, len(entries), unit=" images", disable=None)
        for record, entry in zip(records, entries):
            if isinstance(record.exception(), MXNetError):
                _warn(f"left out: {record.exception()}")
            else:
                writer.write_idx(entry.key, record.result())
        require(writer.keys, f"{listing}: none of its images can be read, so nothing is written")
    print(f"{target}: {len(writer.keys)} of {len(entries)} images", file=sys.stderr)
    return len(entries) - len(writer.keys)


def _lists(prefix: Path) -> list[Path]:
    """As in MXNet, the lists in a folder that is named as the prefix. Those beside it count too."""
    found = [path for path in prefix.parent.iterdir() if path.name.startswith(prefix.name)]
    found += prefix.iterdir() if prefix.is_dir() else []
    return sorted(path for path in found if path.suffix == ".lst" and path.is_file())


def run(arguments: argparse.Namespace) -> int:
    require(os.path.isdir(arguments.root), f"{arguments.root}: there is no such folder")
    if arguments.list:
        _make_lists(arguments)
        return 0
    conversions = arguments.resize or None, arguments.center_crop or None, arguments.quality, arguments.color
    if arguments.pass_through and any(setting is not None for setting in (*conversions, arguments.encoding)):
        _warn("with --pass-through, --resize, --center-crop, --encoding, --quality and --color have no effect")
    listings = _lists(Path(os.path.abspath(arguments.prefix)))
    require(listings, f"there is no list {arguments.prefix}*.lst; make one with --list")
    return 1 if sum(_pack(listing, arguments) for listing in listings) else 0
