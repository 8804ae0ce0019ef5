"""Attention over pages, for one new token a row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_efficient_attention

# CUDA's limit on a side of a kernel's grid.
_MOST_PAGES = 65_535


class Pages(NamedTuple):
    """One layer's keys and values as [pages, heads, entries, features]."""

    keys: Tensor
    values: Tensor
    bias: Tensor | None


class PagedAttention:
    """Each page is multiplied once with the queries of all its readers, which gives each a part.

    A row's parts are then weighed by the softmax of their log-sum-exps, as in flash attention.
    They are gathered, since a GPU adds scattered values in another order on each run.
    """

    def __init__(self, readers: Sequence[Tensor], rows: int, most_pages: int) -> None:
        """`readers` has, for each source, the rows that read each page, padded with -1."""
        self._readers = [own.clamp_min(0).flatten() for own in readers]
        owners, order = torch.cat([own.flatten() for own in readers]).sort(stable=True)
        bounds = torch.searchsorted(owners, torch.arange(rows + 1, device=owners.device))[:, None]
        places = bounds[:-1] + torch.arange(most_pages, device=owners.device)
        # A row with fewer pages repeats its last part, with no weight. A padding row has no pages,
        # so infinity would make it NaN.
        self._parts = order[places.minimum(bounds[1:] - 1)]
        self._repeats = torch.where(places < bounds[1:], 0.0, -1e30)[..., None]

    def __call__(self, queries: Tensor, sources: Sequence[Pages], scale: float = 1.0) -> Tensor:
        """The queries and the result are [rows, heads, features]."""
        rows, heads, features = queries.shape
        key_heads, dtype = sources[0].keys.shape[1], sources[0].values.dtype
        grouped = queries.to(dtype).view(rows, key_heads, -1, features).transpose(1, 2).contiguous()
        parts, logs = [], []
        for readers, pages in zip(self._readers, sources, strict=True):
            asking = grouped.index_select(0, readers).view(len(pages.keys), -1, key_heads, features)
            part, log = _attend_within(asking.transpose(1, 2), pages, scale)
            parts.append(part.transpose(1, 2).reshape(-1, heads, features))
            logs.append(log.transpose(1, 2).reshape(-1, heads))
        weights = (torch.cat(logs)[self._parts] + self._repeats).softmax(1)
        totals = (torch.cat(parts)[self._parts] * weights[..., None]).sum(1).to(dtype)
        return totals.view(rows, -1, key_heads, features).transpose(1, 2).flatten(1, 2)


def _attend_within(queries: Tensor, pages: Pages, scale: float) -> Any:
    """Attention within each page, and the float32 log-sum-exp of its scores.

    The public `scaled_dot_product_attention` drops the log-sum-exp.
    """
    keys, values, bias = pages
    mask = None if bias is None else bias.to(queries.dtype)
    if queries.is_cpu:
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
            queries, keys, values, attn_mask=mask, scale=scale
        )
    if mask is not None:
        mask = mask.contiguous().expand(*queries.shape[:-1], -1)
    asked = SDPAParams(queries, keys, values, mask, 0.0, False, False)
    if len(keys) > _MOST_PAGES or not can_use_efficient_attention(asked):
        return _attend_plainly(queries, pages, scale)
    parts, logs, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(
        queries, keys, values, mask, compute_log_sumexp=True, scale=scale
    )
    return parts, logs[..., : queries.shape[2]]


def _attend_plainly(queries: Tensor, pages: Pages, scale: float) -> Any:
    # Scores can run into the thousands, where a 16-bit product keeps none of their differences.
    scores = (queries.float() * scale) @ pages.keys.float().mT
    if pages.bias is not None:
        scores += pages.bias
    return scores.softmax(-1).to(pages.values.dtype) @ pages.values, scores.logsumexp(-1)
