"""The metrics of each kind of label, as the authors' code defines them."""

from collections.abc import Sequence

import numpy as np

from bcn.data.systems.modalities import Kind


def decisions(kind: Kind, logits: np.ndarray) -> np.ndarray:
    """Boolean [count, concepts]: the concepts that the logits choose."""
    if kind == "emotions":
        return logits > 0
    rivals = logits.reshape(len(logits), -1, 2 if kind == "pairs" else logits.shape[1])
    return np.eye(rivals.shape[2], dtype=bool)[rivals.argmax(axis=2)].reshape(logits.shape)


def truths(kind: Kind, labels: np.ndarray, concepts: int) -> np.ndarray:
    """Boolean [count, concepts]: the concepts that the labels name."""
    if kind == "emotions":
        return labels > 0
    if kind == "pairs":
        return np.eye(2, dtype=bool)[labels].reshape(len(labels), concepts)
    places = np.round(labels).astype(int) + 3 if kind == "sentiment" else labels
    return np.eye(concepts, dtype=bool)[places]


def weighted_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """F1 of each class, averaged with its share of the truth as the weight."""
    total = 0.0
    for value in np.unique(truth):
        is_true, is_predicted = truth == value, predicted == value
        f1 = 2 * (is_true & is_predicted).sum() / (is_true.sum() + is_predicted.sum())
        total += is_true.mean() * f1
    return float(total)


def _accuracy_and_f1(
    truth: np.ndarray, predicted: np.ndarray, suffix: str = ""
) -> dict[str, float]:
    return {
        f"accuracy{suffix}": float(np.mean(truth == predicted)),
        f"f1{suffix}": weighted_f1(truth, predicted),
    }


def score(
    kind: Kind, concepts: Sequence[str], labels: np.ndarray, logits: np.ndarray
) -> dict[str, float]:
    if kind == "classes":
        return _accuracy_and_f1(labels, logits.argmax(axis=1))
    if kind == "sentiment":
        metrics = {"accuracy_7": float(np.mean(logits.argmax(axis=1) - 3 == np.round(labels)))}
        if (is_polar := labels != 0).any():
            leaning = logits[is_polar] @ np.arange(-3, 4)  # of raw logits, as published
            metrics |= _accuracy_and_f1(labels[is_polar] > 0, leaning > 0, "_2")
        return metrics
    yes = slice(1, None, 2) if kind == "pairs" else slice(None)
    predicted, metrics = decisions(kind, logits)[:, yes], {}
    for column, name in enumerate(concepts[yes]):
        metrics |= _accuracy_and_f1(labels[:, column] > 0, predicted[:, column], f" ({name})")
    return metrics
