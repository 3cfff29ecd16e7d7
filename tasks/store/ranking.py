"""Cosine similarity, for a database without pgvector."""

import heapq
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from holdover.errors import ConfigError
from holdover.ledger.store.items import Address
from holdover.ledger.store.vectors import Page, Vector


def unit_vectors(made: Any, count: int, dims: int | None) -> list[Vector]:
    """Check the model's vectors and scale them to length 1, so that a dot product is a cosine."""
    try:
        matrix = np.array(made, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or len(matrix) != count or not matrix.size or not np.isfinite(matrix).all():
        raise ConfigError(
            "The store's embedding model must give a vector of finite numbers for each text, "
            "all of one length."
        )
    if dims not in (None, matrix.shape[1]):
        raise ConfigError(
            f"store_index has dims = {dims}, but its model gives {matrix.shape[1]} numbers."
        )
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    vectors: list[Vector] = (matrix / np.where(lengths, lengths, 1)).astype(np.float32).tolist()
    return vectors


def nearest(pages: Iterable[Page], query: Vector, count: int) -> list[tuple[Address, float | None]]:
    """Return the best items. Each scores as its best vector does, and those with none come last."""
    best: list[tuple[float, str, str]] = []
    for page in pages:
        scores = {(namespace, key): -math.inf for namespace, key, _ in page.rows}
        embedded = [(namespace, key, data) for namespace, key, data in page.rows if data]
        products = _products(page, [data for _, _, data in embedded], query)
        for (namespace, key, _), score in zip(embedded, products, strict=True):
            scores[namespace, key] = max(score, scores[namespace, key])
        best = heapq.nsmallest(count, [*best, *((-score, *at) for at, score in scores.items())])
    return [(Address(*at), -cost if cost < math.inf else None) for cost, *at in best]


def _products(page: Page, rows: list[bytes], query: Vector) -> list[float]:
    if not rows:
        return []
    cells = np.frombuffer(b"".join(rows), page.dtype).reshape(len(rows), -1)
    first = cells.shape[1] - 1 - (len(query) - 1) * page.stride
    matrix = cells[:, first :: page.stride].astype(np.float32, copy=False)
    # A matrix product would start threads of its own, and round equal rows differently.
    products: list[float] = np.einsum("ij,j->i", matrix, np.array(query, np.float32)).tolist()
    return products
