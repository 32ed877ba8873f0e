"""scikit-learn estimators that stand in for `MLPClassifier` and `MLPRegressor`."""

from funcnet.checks.extras import optional

optional("sklearn", "funcnet.estimators")
optional("cloudpickle", "funcnet.estimators")

from funcnet.estimators.classifier import NetClassifier  # noqa: E402
from funcnet.estimators.parameters import Parameters  # noqa: E402
from funcnet.estimators.regressor import NetRegressor  # noqa: E402

for _estimator in (NetClassifier, NetRegressor):  # so that `help` explains what they share
    _estimator.__doc__ = f"{_estimator.__doc__}\n    {Parameters.__doc__}"

__all__ = ["NetClassifier", "NetRegressor"]
