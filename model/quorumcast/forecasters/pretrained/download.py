"""Fetching a model into the hub's own cache, where other programs find it too."""

import hashlib
from pathlib import Path

from filelock import FileLock
from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers


def from_hub(source: str, small: str, large: str) -> Path:
    """The folder with these two files of `owner/name` or `owner/name@revision`.

    No network is reached if the cache has both.
    """
    model, _, revision = source.partition("@")
    cached = [try_to_load_from_cache(model, n, revision=revision or None) for n in (small, large)]
    if isinstance(cached[0], str) and isinstance(cached[1], str):
        return Path(cached[0]).parent
    folder = Path(hf_hub_download(model, small, revision=revision or None)).parent
    commit, blobs = folder.name, folder.parents[1] / "blobs"
    _fetch_blob(hf_hub_url(model, large, revision=commit), blobs, f"{model} weights")
    hf_hub_download(model, large, revision=commit)  # This only links the blob into the folder.
    return folder


def _fetch_blob(url: str, blobs: Path, label: str) -> None:
    """Download a large file with a progress bar, going on from where any earlier try ended.

    The hub's client would start again from the first byte. It names a blob by its SHA-256.
    """
    remote = get_hf_file_metadata(url)
    blob = blobs / bytes.fromhex(remote.etag or "").hex()
    partial = blob.with_suffix(".partial")
    with FileLock(blob.with_suffix(".lock")):
        if blob.exists():
            return
        with partial.open("ab") as file:
            http_get(
                url,
                file,
                resume_size=file.tell(),
                headers=build_hf_headers(),
                expected_size=remote.size,
                displayed_filename=label,
            )
        with partial.open("rb") as file:
            whole = hashlib.file_digest(file, "sha256").hexdigest() == blob.name
        if not whole:
            partial.unlink()
            raise OSError("the downloaded file does not match its checksum")
        partial.replace(blob)
