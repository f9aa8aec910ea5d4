"""Running Chronos-2 (Ansari and others 2025, arXiv:2510.15821) through `chronos-forecasting`.

In bfloat16, one sum taken in another order changes a forecast by a few hundredths of the series'
deviation. So that a series' result does not depend on its batch, its arithmetic is kept the same
in every batch: one thread, no padding to the length of others, and no attention over others.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from chronos import Chronos2Model
from transformers.utils import logging

from quorumcast.basics.arrays import Floats
from quorumcast.forecasters.pretrained.weights import Weights, not_chronos

# A call costs as much as 30 patches do. With this many, that is little, and memory stays small.
PATCHES_AT_ONCE = 1024
PATCHES_ALONE = 100  # A series with more gains next to nothing from a batch.
_BFLOAT16_FEATURES = ("avx512_bf16", "amx_bf16")


class Network:
    """The loaded model. Threads take turns with it.

    probabilities: those of the quantiles that it forecasts
    patch: the rows that it reads, or forecasts, as one token
    most_steps: how far ahead it was trained to forecast
    """

    def __init__(self, weights: Weights) -> None:
        self._model = _load(weights)
        self._lock = threading.Lock()
        self._n_series = self._n_variates = 1  # The shape of the batch in hand.
        config = self._model.chronos_config
        self.probabilities = np.array(config.quantiles)
        self.patch: int = config.output_patch_size
        self.most_steps: int = config.max_output_patches * self.patch
        for block in self._model.encoder.block:
            across = block.layer[1]
            across.register_forward_pre_hook(self._series_apart, with_kwargs=True)
            across.register_forward_hook(self._series_together)

    def quantiles(self, past: Floats, ahead: Floats) -> Floats:
        """(n_series, n_steps, n_probabilities) of each series' first variate.

        past: (n_series, n_variates, n_rows), in whole patches, with NaN for what is not known
        ahead: (n_series, n_variates, n_steps), likewise
        """
        patches = past.shape[1] * (past.shape[2] + ahead.shape[2]) // self.patch
        alone = patches > PATCHES_ALONE
        size, found = 1 if alone else PATCHES_AT_ONCE // patches // 2 * 2, []
        with self._lock, _one_thread(), torch.inference_mode():
            for first in range(0, len(past), size):
                some = np.arange(first, min(first + size, len(past)))
                # Torch takes other code for a single row, and for the odd end of an array.
                odd = not alone and len(some) * past.shape[1] % 2
                even = np.resize(some, len(some) + odd)
                found.append(self._forward(past[even], ahead[even])[: len(some)])
        return np.concatenate(found)

    def _forward(self, past: Floats, ahead: Floats) -> Floats:
        self._n_series, self._n_variates, _ = past.shape
        found = self._model(
            context=torch.tensor(past, dtype=torch.float32).flatten(0, 1),
            future_covariates=torch.tensor(ahead, dtype=torch.float32).flatten(0, 1),
            group_ids=torch.arange(self._n_series).repeat_interleave(self._n_variates),
            num_output_patches=ahead.shape[2] // self.patch,
        ).quantile_preds
        return np.asarray(found[:: self._n_variates].mT.double().numpy())

    def _series_apart(self, _: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """Lay the series end to end in time, for the attention across variates.

        The library attends over the whole batch and masks the other series, which is slower and
        makes the order of its sums depend on a series' place.
        """
        states, mask, n_variates = args[0], kwargs["attention_mask"], self._n_variates
        states = states.unflatten(0, (-1, n_variates)).transpose(1, 2).flatten(0, 1)
        blocks = mask.reshape(len(mask), self._n_series, n_variates, self._n_series, n_variates)
        mask = blocks.diagonal(dim1=1, dim2=3).permute(3, 0, 1, 2).flatten(0, 1)[:, None]
        apart = states.contiguous().transpose(0, 1)
        return (apart,), kwargs | {"attention_mask": mask.contiguous()}

    def _series_together(self, _: Any, args: Any, output: Any) -> Any:
        states = output.hidden_states.unflatten(1, (self._n_series, -1))
        return replace(output, hidden_states=states.transpose(0, 1).flatten(0, 1).contiguous())


def precision() -> torch.dtype:
    """bfloat16 where the processor computes in it, which is several times as fast."""
    features = torch.cpu.get_capabilities()
    return torch.bfloat16 if any(map(features.get, _BFLOAT16_FEATURES)) else torch.float32


def _load(weights: Weights) -> Any:
    """Refuses a file that lacks some of the model's arrays, which would be drawn at random."""
    showed_progress = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        model, report = Chronos2Model.from_pretrained(
            weights.folder,
            dtype=precision(),
            use_safetensors=True,
            local_files_only=True,
            output_loading_info=True,
        )
    except (RuntimeError, TypeError, ValueError) as error:
        raise not_chronos("its arrays do not fit its config.json") from error
    finally:
        if showed_progress:
            logging.enable_progress_bar()
    if report["missing_keys"]:
        raise not_chronos("some of its arrays are missing")
    return model


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
