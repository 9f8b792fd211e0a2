"""`save` and `load`. The names written here are the format: docs/files.md lists them."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

import fastsvm

from .._arrays import Array
from .._estimators.base import KernelSVM
from .._estimators.linear import LinearSVM
from .._kernel.kernel import Kernel
from .._model.model import Model
from .archive import Refused, read_archive, write_archive
from .atomic import FilePath
from .consistency import check_estimator, check_scaler
from .estimators import NAMES, libsvm_calibration, parameters_for, plain_class
from .values import Unstorable, decode_fields, encode

_FEATURES = ("n_features_in_", "feature_names_in_")
_OF_COMMANDS = ("target_name_", "first_index_", "time_unit_")
_COMMON = (*_FEATURES, "classes_", "n_iter_", "fit_status_", "report_", *_OF_COMMANDS)
_KERNEL = (*_COMMON, "class_weight_", "shape_fit_", "libsvm_calibration_")
_LINEAR = (*_COMMON, "coef_", "intercept_", "support_", "dual_coef_")
_SEARCH = (
    *_COMMON, "C_", "gamma_", "epsilon_", "best_params_", "best_score_", "best_index_", "n_splits_",
    "cv_results_", "refit_time_",
)  # fmt: skip
_SCALER = (*_FEATURES, "mean_", "var_", "scale_", "n_samples_seen_")
_KERNEL_FIELDS = ("name", "gamma", "degree", "coef0")
_OPTIONAL_FIELDS = ("coef", "sigmoids", "is_zero")
_MODEL_FIELDS = ("support", "vectors", "n_support", "dual_coef", "intercept", *_OPTIONAL_FIELDS)

Arrays = dict[str, Array]


def save(estimator: Any, path: FilePath) -> None:
    """Write a fitted estimator to a .fsvm file, whole or not at all.

    It may also be a pipeline of a `StandardScaler` and an estimator.

    Raises
    ------
    ValueError
        If the estimator holds code, such as a callable kernel or a callback.
    """
    arrays: Arrays = {}
    content = {}
    if isinstance(estimator, Pipeline):
        content["pipeline"] = _describe_pipeline(estimator, arrays)
        estimator = estimator[-1]
    content["estimator"] = _describe(estimator, "estimator", arrays)
    try:
        _restore_all(content, dict(arrays))
    except Refused as fault:
        raise ValueError(f"The estimator cannot be saved, since it is {fault}.") from None
    write_archive(path, content, arrays)


def load(path: FilePath) -> Any:
    """Read what `save` or `fastsvm train` wrote. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is cut short, damaged, inconsistent, oversized or newer than this release.
    """
    try:
        return _restore_all(*read_archive(path))
    except Refused as fault:
        raise ValueError(f"{path} is {fault}.") from None


def _encode_fields(values: dict[str, Any], prefix: str, arrays: Arrays) -> dict[str, Any]:
    nodes = {}
    for name, value in values.items():
        try:
            nodes[name] = encode(value, f"{prefix}/{name}", arrays)
        except Unstorable as kind:
            remedy = f"If predictions do not need it, call set_params({name}=None) first."
            if name == "kernel" or name.endswith("_"):
                remedy = "Use pickle for this model."
            raise ValueError(
                f"A .fsvm file holds no code, so it cannot hold the {kind} in {name}. {remedy}"
            ) from None
    return nodes


def _attribute_names(estimator: Any) -> tuple[str, ...]:
    if isinstance(estimator, StandardScaler):
        return _SCALER
    if isinstance(estimator, KernelSVM):
        return _KERNEL
    return _LINEAR if isinstance(estimator, LinearSVM) else _SEARCH


def _attributes(estimator: Any) -> dict[str, Any]:
    state = vars(estimator)
    return {name: state[name] for name in _attribute_names(estimator) if name in state}


def _describe(estimator: Any, prefix: str, arrays: Arrays) -> dict[str, Any]:
    kind = plain_class(estimator)
    check_is_fitted(estimator)
    parts = {"parameters": parameters_for(kind, estimator), "attributes": _attributes(estimator)}
    record: dict[str, Any] = {"class": kind.__name__}
    if isinstance(estimator, KernelSVM):
        model = estimator._model()
        if libsvm_calibration(estimator) is None:
            parts["attributes"].pop("libsvm_calibration_", None)
        parts["kernel"] = {name: getattr(model.kernel, name) for name in _KERNEL_FIELDS}
        parts["model"] = {name: getattr(model, name) for name in _MODEL_FIELDS}
    for part, values in parts.items():
        record[part] = _encode_fields(values, f"{prefix}/{part}", arrays)
    if hasattr(estimator, "best_estimator_"):
        record["best"] = _describe(estimator.best_estimator_, f"{prefix}/best", arrays)
    return record


def _describe_pipeline(pipeline: Any, arrays: Arrays) -> dict[str, Any]:
    if len(pipeline) != 2 or type(scaler := pipeline[0]) is not StandardScaler:
        raise ValueError(
            "A .fsvm file can hold a pipeline only if it is a StandardScaler and an estimator."
        )
    check_is_fitted(scaler)
    output = getattr(scaler, "_sklearn_output_config", {}).get("transform")
    parts = {
        "options": {"names": list(pipeline.named_steps), "output": output},
        "parameters": {name: getattr(scaler, name) for name in ("copy", "with_mean", "with_std")},
        "attributes": _attributes(scaler),
    }
    return {part: _encode_fields(each, f"pipeline/{part}", arrays) for part, each in parts.items()}


def _restore_all(content: dict[str, Any], arrays: Arrays) -> Any:
    try:
        estimator = _restore(content["estimator"], arrays)
        if "pipeline" not in content:
            return estimator
        options = decode_fields(content["pipeline"]["options"], arrays)
        scaler = _build(StandardScaler, content["pipeline"], arrays)
        check_scaler(scaler, estimator, options["output"])
        steps = scaler.set_output(transform=options["output"]), estimator
        return Pipeline(list(zip(map(str, options["names"]), steps, strict=True)))
    except KeyError as error:
        raise Refused(f"inconsistent: {error} is missing") from None
    # A description that has the wrong shape fails in whichever way its first use does.
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise Refused(f"inconsistent: {str(error)[:300].rstrip('.')}") from None


def _build(kind: Any, record: dict[str, Any], arrays: Arrays) -> Any:
    estimator = kind(**decode_fields(record["parameters"], arrays))
    attributes = decode_fields(record["attributes"], arrays)
    if unknown := attributes.keys() - _attribute_names(estimator):
        raise ValueError(f"a {kind.__name__} has no attribute {min(unknown)!r}")
    vars(estimator).update(attributes)
    return estimator


def _restore(record: dict[str, Any], arrays: Arrays) -> Any:
    if record["class"] not in NAMES:
        raise ValueError(f"{record['class']!r} is not one of fastsvm's estimators")
    estimator = _build(getattr(fastsvm, record["class"]), record, arrays)
    if isinstance(estimator, KernelSVM):
        attributes = _attributes(estimator)
        kernel, parts = (decode_fields(record[each], arrays) for each in ("kernel", "model"))
        model = Model(Kernel(**kernel), attributes["n_features_in_"], **parts)
        model.check()
        estimator._adopt(model, attributes["report_"], attributes["shape_fit_"])
        estimator._set_fitted(**attributes)
    elif not isinstance(estimator, LinearSVM):
        estimator.best_estimator_ = _restore(record["best"], arrays)
    check_estimator(estimator)
    return estimator
