"""Which estimators the file formats know, and what they can carry besides a fit."""

from typing import Any

import fastsvm

NAMES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR", "LinearSVC", "LinearSVR", "SVCCV", "SVRCV")


def plain_class(estimator: Any) -> Any:
    """The public class that predicts as this estimator does. A user's subclass may not."""
    if type(estimator).__module__.startswith("fastsvm."):
        for each in type(estimator).__mro__:
            if each.__name__ in NAMES and each is getattr(fastsvm, each.__name__):
                return each
    kind = type(estimator)
    raise TypeError(
        f"Expected one of fastsvm's estimators, not {kind.__module__}.{kind.__qualname__}. "
        "fastsvm.from_sklearn converts scikit-learn's."
    )


def parameters_for(kind: Any, estimator: Any) -> dict[str, Any]:
    """Those of an estimator's parameters that another class has too."""
    known = kind().get_params(deep=False)
    return {
        name: value for name, value in estimator.get_params(deep=False).items() if name in known
    }


def winner(estimator: Any) -> Any:
    """A search's best estimator, or any other estimator itself."""
    return getattr(estimator, "best_estimator_", estimator)


def libsvm_calibration(estimator: Any) -> Any:
    """What `-b 1` added to a regression or one-class file, unless the model was fitted since."""
    return getattr(estimator, "libsvm_calibration_", None) if estimator.report_ is None else None


def split_pipeline(loaded: Any) -> tuple[Any, Any]:
    """The scaler, or None, and the estimator of what `load` returned."""
    return (loaded[0], loaded[1]) if hasattr(loaded, "steps") else (None, loaded)
