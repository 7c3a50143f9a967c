"""Parsing image names, and the rules by which Label Studio and Roboflow rename images."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|tiff?|webp|bmp|gif|p[bgpn]m|jp2|avif|hei[cf])$", re.I)
# Label Studio prefixes uploads with `<8 hex digits>-` and exported copies with `<8 hex digits>__`.
# A date such as 20240615 is not a prefix.
_HASH = r"(?!(19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}"
LABEL_STUDIO_PREFIX = re.compile(rf"^{_HASH}(__({_HASH}-)?|-)")
TRUNCATED_STEM_LENGTHS = range(64, 72)  # Django truncates an upload's whole path to 100 characters
ROBOFLOW_SUFFIX = re.compile(r"_(jpe?g|png|bmp|tiff?|webp)(_jpg)?\.rf\.[0-9a-f]{32}$", re.I)


class Renaming(NamedTuple):
    """How a tool renames images. A name matches a file if the two functions yield a common key."""

    get_name_keys: Callable[[str], Iterable[str]]  # of a recorded name, by priority
    get_file_keys: Callable[[str], Iterable[str]]  # of a file name, without its directory


def normalize_path(name: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def split_name(name: str) -> list[str]:
    """Return the components of a POSIX or Windows path, without the root, `.` and `..`."""
    parts = normalize_path(name).split("/")
    return [part for part in parts if part not in ("", ".", "..")] or ["_"]


def strip_image_suffix(name: str) -> str:
    return IMAGE_SUFFIX.sub("", name)


def get_stem(name: str) -> str:
    return strip_image_suffix(split_name(name)[-1])


def _list_upload_name_keys(name: str) -> Iterator[str]:
    file_name = split_name(name)[-1]
    if prefix := LABEL_STUDIO_PREFIX.match(file_name):
        name = file_name[prefix.end() :]
        yield file_name  # the directories of a prefixed name are the server's
    yield name
    yield re.sub(r"(?<=.{64})_[A-Za-z0-9]{7}(?=\.\w+$|$)", "", name)  # appended on truncation


def _list_upload_file_keys(file_name: str) -> list[str]:
    # Django's get_valid_filename.
    valid_name = re.sub(r"[^-\w.]", "", file_name.strip().replace(" ", "_"))
    root, suffix = posixpath.splitext(valid_name)
    truncated = [root[:length] + suffix for length in TRUNCATED_STEM_LENGTHS]
    return [file_name, re.sub(f"^{_HASH}__", "", file_name), valid_name, *truncated]


NO_RENAMING = Renaming(lambda name: [name], lambda name: [name])
LABEL_STUDIO = Renaming(_list_upload_name_keys, _list_upload_file_keys)
ROBOFLOW = Renaming(
    lambda name: [ROBOFLOW_SUFFIX.sub(r".\1", get_stem(name))],
    lambda file_name: [re.sub(r"(?![.]\w+$)\W+", "-", file_name)],
)


def detect_renaming(name: str) -> Renaming:
    """Return the rule of the tool whose random hash is in `name`, for COCO, VOC and YOLO files."""
    if ".rf." in name and ROBOFLOW_SUFFIX.search(strip_image_suffix(name)):
        return ROBOFLOW
    prefix = LABEL_STUDIO_PREFIX.match(split_name(name)[-1])
    return LABEL_STUDIO if prefix and not prefix[0][:8].isdigit() else NO_RENAMING
