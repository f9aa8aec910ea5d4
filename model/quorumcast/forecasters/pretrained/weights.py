"""Finding and checking the weights that the operator chose. Nothing here imports torch."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from safetensors import SafetensorError, safe_open

from quorumcast.errors import PretrainedUnavailable

SETTING, DEFAULT_SOURCE = "QUORUMCAST_PRETRAINED", "amazon/chronos-2"
CONFIG, ARRAYS = "config.json", "model.safetensors"
PATCH = 16  # Chronos-2 reads and forecasts so many rows as one token.
# Anyone who may send a request reads these messages, so they name the setting and not its value.
HOW_TO_MEND = (
    f"run `quorumcast pretrained` with access to the model hub, or set {SETTING} to a folder "
    "that `quorumcast pretrained --copy-to FOLDER` made"
)


@dataclass(frozen=True)
class Weights:
    """A folder that holds a Chronos-2 model. `digest` is the SHA-256 of its files' SHA-256s."""

    folder: Path
    digest: str


def find_weights(digest: str | None = None) -> Weights:
    """The weights that the setting names, which are downloaded if need be.

    Raises PretrainedUnavailable if they cannot be run, or are not those with this `digest`.
    """
    if not (find_spec("chronos") and find_spec("torch")):
        raise PretrainedUnavailable(
            "the pretrained model needs an extra that is not installed: run "
            "`pip install 'quorumcast[pretrained]'`, or train without `pretrained`"
        )
    folder = _folder(os.environ.get(SETTING) or DEFAULT_SOURCE)
    try:
        stats = [(folder / name).stat() for name in (CONFIG, ARRAYS)]
        weights = _checked(folder, tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in stats))
    except OSError as error:
        raise PretrainedUnavailable(
            f"the folder that {SETTING} names has no readable {CONFIG} and {ARRAYS}: {HOW_TO_MEND}"
        ) from error
    if digest not in (None, weights.digest):
        raise PretrainedUnavailable(
            f"the model was trained with the pretrained weights {digest!s:.12}, and those here are "
            f"{weights.digest:.12}: set {SETTING} to the former (`quorumcast pretrained` shows "
            "the digest), or train again"
        )
    return weights


def not_chronos(reason: str) -> PretrainedUnavailable:
    """The refusal of files that are damaged, or of another model."""
    return PretrainedUnavailable(
        f"the pretrained weights are not a whole Chronos-2 model, as {reason}: remove them or "
        f"unset {SETTING}, and run `quorumcast pretrained`"
    )


def _folder(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir() or path.is_absolute() or source.startswith("."):
        return path.resolve()
    from quorumcast.forecasters.pretrained.download import from_hub

    try:
        return from_hub(source, CONFIG, ARRAYS)
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        raise PretrainedUnavailable(
            f"the pretrained weights are not here, and their download failed with "
            f"{type(error).__name__}: {HOW_TO_MEND}"
        ) from error


@lru_cache(maxsize=4)
def _checked(folder: Path, stamps: object) -> Weights:
    """The files are read again only when their `stamps` change."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        with safe_open(folder / ARRAYS, "numpy") as arrays:
            names = set(arrays.keys())
        sizes = {config["chronos_config"][f"{end}_patch_size"] for end in ("input", "output")}
        last = f"encoder.block.{config['num_layers'] - 1}.layer.1.self_attention.q.weight"
        known = config["architectures"] == ["Chronos2Model"] and sizes == {PATCH} and last in names
    except (ValueError, SafetensorError) as error:
        raise not_chronos("a file is damaged or cut short") from error
    except (LookupError, TypeError):
        known = False
    if not known:
        raise not_chronos("they have another architecture")
    digest = hashlib.sha256()
    for name in (CONFIG, ARRAYS):
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return Weights(folder, digest.hexdigest())
