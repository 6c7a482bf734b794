"""How good a network's outputs are, and how good a constant guess would be."""

import numpy as np
from scipy.special import entr, huber, kl_div

from deltarule.training.scaling import weighted_quantile
from deltarule.training.trainer import Data, Loss


def score(outputs: np.ndarray, data: Data, loss: Loss) -> float:
    """The accuracy of a classifier, or else R² averaged over the targets."""
    targets, weights = data.targets.reshape(len(outputs), -1), data.weights
    if loss.name == "softmax_cross_entropy":
        return float(np.average(outputs.argmax(axis=1) == targets[:, 0], weights=weights))
    if loss.name == "binary_cross_entropy":
        right = (outputs[:, -targets.shape[1] :] > 0.5) == targets
        return float(np.average(right.all(axis=1), weights=weights))
    with np.errstate(all="ignore"):
        error = np.average((targets - outputs) ** 2, axis=0, weights=weights)
        variance = np.average((targets - np.average(targets, axis=0, weights=weights)) ** 2, 0, weights)
        explained = np.where(variance > 0, 1 - error / variance, error == 0).mean()
    return float(explained) if np.isfinite(error).all() else np.nan


def constant_loss(targets: np.ndarray, weights: np.ndarray | None, loss: Loss) -> float:
    """The mean loss of a guess that ignores the inputs."""
    if loss.name == "softmax_cross_entropy":
        counts = np.bincount(targets.astype(np.intp), weights)
        return float(entr(counts / counts.sum()).sum())
    targets = targets.reshape(len(targets), -1).astype(np.float64)
    mean = np.average(targets, axis=0, weights=weights)
    if loss.name == "binary_cross_entropy":
        return float((entr(mean) + entr(1 - mean)).sum())
    if loss.name == "squared_error":
        errors = 0.5 * (targets - mean) ** 2
    elif loss.name == "poisson":
        errors = kl_div(targets, np.maximum(mean, 1e-300))
    elif loss.name == "quantile":
        above = targets - weighted_quantile(targets, loss.shape, weights)
        errors = np.maximum(loss.shape * above, (loss.shape - 1) * above)
    else:
        errors = abs(targets - weighted_quantile(targets, 0.5, weights))
        errors = huber(loss.shape, errors) if loss.name == "huber" else errors
    return float(np.average(errors.sum(axis=1), weights=weights))
