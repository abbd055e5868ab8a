"""Scores one contender's outputs against the labels and the float model's."""

from dataclasses import dataclass

import numpy as np

from peer_cli import Array


@dataclass
class Accuracy:
    """A figure is None where it does not apply."""

    top1: float | None = None
    agreement: float | None = None
    cosine: float | None = None
    sqnr_db: float | None = None


def sqnr_db(values: Array, reference: Array) -> float:
    return float(10 * np.log10(np.sum(reference**2) / np.sum((values - reference) ** 2)))


def score_classifier(logits: Array, reference: Array | None, labels: Array) -> Accuracy:
    classes = logits.argmax(axis=1)
    accuracy = Accuracy(top1=float(np.mean(classes == labels)))
    if reference is not None:
        accuracy.agreement = float(np.mean(classes == reference.argmax(axis=1)))
        accuracy.sqnr_db = sqnr_db(logits, reference)
    return accuracy


def score_values(values: Array, reference: Array | None) -> Accuracy:
    return Accuracy(sqnr_db=None if reference is None else sqnr_db(values, reference))


def mean_pool(states: Array, mask: Array) -> Array:
    weights = mask / mask.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("nt,ntc->nc", weights, states))


def score_embedder(states: Array, reference: Array | None, mask: Array) -> Accuracy:
    if reference is None:
        return Accuracy()
    ours, floats = mean_pool(states, mask), mean_pool(reference, mask)
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(floats, axis=1)
    cosines = np.sum(ours * floats, axis=1) / norms
    return Accuracy(cosine=float(cosines.mean()), sqnr_db=sqnr_db(ours, floats))
