"""These scikit-learn estimators stand in for `MLPClassifier` and `MLPRegressor`."""

from funcnet.checks.guards import import_extra

import_extra("sklearn", "funcnet.estimators")
import_extra("cloudpickle", "funcnet.estimators")

from funcnet.estimators.classifier import NetClassifier  # noqa: E402
from funcnet.estimators.parameters import Parameters  # noqa: E402
from funcnet.estimators.regressor import NetRegressor  # noqa: E402

for _estimator in (NetClassifier, NetRegressor):  # so that `help` explains what they share
    _estimator.__doc__ = f"{_estimator.__doc__}\n    {Parameters.__doc__}"

__all__ = ["NetClassifier", "NetRegressor"]
