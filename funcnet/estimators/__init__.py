"""scikit-learn estimators that stand in for `MLPClassifier` and `MLPRegressor`."""

from funcnet.checks.extras import optional

optional("sklearn", "funcnet.estimators")
optional("cloudpickle", "funcnet.estimators")

from funcnet.estimators.classifier import NetClassifier  # noqa: E402
from funcnet.estimators.regressor import NetRegressor  # noqa: E402

__all__ = ["NetClassifier", "NetRegressor"]
