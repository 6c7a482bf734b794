"""scikit-learn's two multilayer perceptrons, on deltarule's engine."""

from deltarule.estimators.mlp.classifier import MLPClassifier
from deltarule.estimators.mlp.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
