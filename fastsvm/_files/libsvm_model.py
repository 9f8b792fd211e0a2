"""LIBSVM's model files, without scikit-learn."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse
from .._kernel.kernel import KERNELS, Kernel
from .._model.model import Model
from .atomic import FilePath, replacing
from .exchange import check_expansion, flipped, reordered
from .libsvm_data import are_labels, parse_rows, read_text, serial_numbers, with_columns
from .sparse_text import format_lines

# In the order of svm-train's -s and -t.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_NUMBERS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
N_DENSITY_MARKS = 10

_KERNEL_KEYS = ("degree", "gamma", "coef0")  # in the order of the file
_KEYS = (
    "svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label",
    "probA", "probB", "prob_density_marks", "nr_sv",
)  # fmt: skip
_BLOCK_VALUES = 1 << 18


@dataclass(frozen=True)
class LibsvmModel:
    """What a file holds. Column j of the model's vectors is the file's index j.

    `labels` are a classifier's, in the order of the model's classes. `calibration` is what `-b 1`
    adds to the others: the scale of a regression's Laplace noise, or the one-class density marks.
    """

    svm_type: str
    model: Model
    labels: Array | None = None
    calibration: Array | None = None

    @classmethod
    def constant(
        cls, svm_type: str, kernel: Kernel, labels: Array, probability: bool
    ) -> LibsvmModel:
        """What LIBSVM makes of a single class. It has no scores, so no `Predictor` takes it."""
        none = np.empty(0)
        support, counts = np.empty(0, np.int32), np.zeros(1, np.int32)
        model = Model(kernel, 1, support, csr((0, 1)), counts, np.empty((0, 0)), none)
        model.sigmoids = (none, none) if probability else None
        return cls(svm_type, model, labels)

    @property
    def is_constant(self) -> bool:
        """Whether this classifier knows only one class."""
        return self.labels is not None and len(self.labels) == 1

    def in_order(self, order: Array) -> LibsvmModel:
        """The same classifier with its classes listed in another order."""
        assert self.labels is not None
        return replace(self, model=reordered(self.model, order), labels=self.labels[order])


def calibration_key(svm_type: str) -> str:
    """The header line that holds `LibsvmModel.calibration`."""
    return "prob_density_marks" if svm_type == "one_class" else "probA"


def write_model(saved: LibsvmModel, path: FilePath) -> None:
    """Write every number so that it reads back exactly."""
    model, kernel = flipped(saved.model), saved.model.kernel
    header: dict[str, Any] = {
        "svm_type": saved.svm_type,
        "kernel_type": kernel.type.libsvm_name,
        **{key: getattr(kernel, key) for key in _KERNEL_KEYS if key in kernel.type.parameters},
        "nr_class": 2 if saved.labels is None else len(saved.labels),
        "total_sv": len(model.support),
        "rho": -model.intercept,
    }
    if saved.labels is not None:
        header |= {"label": saved.labels, "nr_sv": model.n_support}
    if model.sigmoids is not None:
        header["probA"], header["probB"] = model.sigmoids
    if saved.calibration is not None:
        header[calibration_key(saved.svm_type)] = saved.calibration

    rows = csr(model.vectors) if kernel.type.has_features else csr(model.support[:, None] + 1.0)
    values, indices, starts = _marking_width(rows, model)
    coefficients = np.ascontiguousarray(model.dual_coef.T, np.float64)
    step = max(_BLOCK_VALUES * len(coefficients) // (len(values) + coefficients.size + 1), 1)
    with replacing(path) as file:
        for key in filter(header.__contains__, _KEYS):
            file.write(" ".join(map(str, [key, *np.ravel(header[key]).tolist()])).encode() + b"\n")
        file.write(b"SV\n")
        for first in range(0, len(coefficients), step):
            block = coefficients[first : first + step]
            file.write(format_lines(block, values, indices, starts[first:]))


def _marking_width(rows: Matrix, model: Model) -> tuple[Array, Array, Array]:
    """CSR parts. The format has no number of features, so an explicit zero names the last index."""
    assert model.n_features is not None
    last = model.n_features - model.kernel.type.has_features
    values, indices = rows.data.astype(np.float64), rows.indices.astype(np.int64)
    starts = rows.indptr.astype(np.int64)
    if rows.shape[0] and indices.max(initial=0) < last:
        values, indices = np.append(values, 0.0), np.append(indices, last)
        starts[-1] += 1
    return values, indices, starts


def read_model(path: FilePath) -> LibsvmModel:
    """Raises ValueError, which names the fault, unless the file is a whole model."""
    try:
        return _parse_model(read_text(path))
    except ValueError as error:
        raise ValueError(f"{path} is not a usable LIBSVM model: {error}") from None


class _Header:
    """The lines before `SV`."""

    def __init__(self, stream: io.BytesIO) -> None:
        self.fields: dict[str, list[str]] = {}
        self.n_lines = 0
        for self.n_lines, line in enumerate(stream, 1):
            key, *values = line.decode("ascii", "replace").split() or [""]
            if key == "SV":
                return
            if key in self.fields:
                raise ValueError(f"line {self.n_lines} repeats {key}.")
            if key in _KEYS:
                self.fields[key] = values
            elif key and line.endswith(b"\n"):
                raise ValueError(f"line {self.n_lines} starts with the unknown key {key[:20]!r}.")
        raise ValueError("it is cut short, before the line 'SV'.")

    def take(self, key: str, length: int) -> list[str]:
        if key not in self.fields:
            raise ValueError(f"{key} is missing.")
        if len(values := self.fields.pop(key)) != length:
            raise ValueError(f"{key} has {len(values)} values where it needs {length}.")
        return values

    def choice(self, key: str, names: tuple[str, ...]) -> int:
        (name,) = self.take(key, 1)
        if name not in names:
            raise ValueError(f"{key} is {name[:20]!r}, not one of {', '.join(names)}.")
        return names.index(name)

    def numbers(self, key: str, length: int = 1) -> Array:
        text = " ".join(self.take(key, length)).encode()
        try:
            return parse_rows(text, length, 1, key)[0].reshape(length)
        except ValueError:
            raise ValueError(f"{key} is not made of finite numbers.") from None

    def integers(self, key: str, length: int = 1) -> Array:
        if not are_labels(values := self.numbers(key, length)).all():
            raise ValueError(f"{key} is not made of 32-bit integers.")
        return values.astype(np.int64)


def _parse_model(text: bytes) -> LibsvmModel:
    header = _Header(stream := io.BytesIO(text))
    if not text.endswith(b"\n"):
        raise ValueError("it is cut short, in the middle of a line.")
    svm_type = SVM_TYPES[header.choice("svm_type", SVM_TYPES)]
    kernel = _parse_kernel(header)
    k, n = header.integers("nr_class").item(), header.integers("total_sv").item()
    is_classifier = svm_type.endswith("svc")
    if k < 1 or (k != 2 and not is_classifier):
        raise ValueError(f"nr_class cannot be {k} in this {svm_type} model.")
    n_pairs = k * (k - 1) // 2
    intercept, n_support = -header.numbers("rho", n_pairs), np.array([n])
    labels = sigmoids = calibration = None
    if is_classifier:
        labels, n_support = header.integers("label", k), header.integers("nr_sv", k)
        if len(np.unique(labels)) < k:
            raise ValueError("a label is repeated.")
        if "probA" in header.fields:
            sigmoids = header.numbers("probA", n_pairs), header.numbers("probB", n_pairs)
    elif (key := calibration_key(svm_type)) in header.fields:
        calibration = header.numbers(key, N_DENSITY_MARKS if svm_type == "one_class" else 1)
    if n_support.min() < 0 or n_support.sum() != n or (n and k == 1):
        raise ValueError(f"the counts of support vectors are inconsistent with total_sv, {n}.")
    if header.fields:
        raise ValueError(f"{next(iter(header.fields))} has no place in this {svm_type} model.")

    coefficients, rows, lines = parse_rows(stream.read(), k - 1, header.n_lines + 1, "coefficient")
    if len(lines) != n:
        fault = "cut short" if len(lines) < n else "inconsistent"
        raise ValueError(f"it is {fault}, with {len(lines)} support vectors where total_sv is {n}.")
    support, width = np.arange(n, dtype=np.int32), rows.shape[1]
    if not kernel.type.has_features:
        support = serial_numbers(rows, lines, 2**31 - 1) - 1
        rows, width = np.empty((0, 0)), max(width - 1, int(support.max(initial=0)) + 1)
    model = Model(
        kernel, width, support, rows, n_support.astype(np.int32), coefficients.T.copy(), intercept,
        sigmoids=sigmoids,
    )  # fmt: skip
    return LibsvmModel(svm_type, flipped(model), labels, calibration)


def _parse_kernel(header: _Header) -> Kernel:
    written = tuple(str(KERNELS[each].libsvm_name) for each in KERNEL_NUMBERS)
    name = KERNEL_NUMBERS[header.choice("kernel_type", written)]
    parameters: dict[str, Any] = {"gamma": 0.0}
    for key in _KERNEL_KEYS:
        if key in header.fields or key in KERNELS[name].parameters:
            parameters[key] = (header.integers if key == "degree" else header.numbers)(key).item()
    if not (kernel := Kernel(name, **parameters)).is_valid:
        raise ValueError("gamma or degree is negative.")
    return kernel


def to_file_columns(model: Model, first_index: int) -> Model:
    """A model whose column 0 is to have this index, with a column for each index of the file."""
    check_expansion(model, "LIBSVM")
    if not model.kernel.type.has_features:
        return model
    rows = csr(model.vectors).sorted_indices()
    width = rows.shape[1] + first_index
    parts = rows.data, rows.indices + first_index, rows.indptr
    return replace(model, vectors=csr(parts, shape=(rows.shape[0], width)), n_features=width)


def from_file_columns(model: Model, first_index: int, n_features: int | None) -> Model:
    """The inverse of `to_file_columns`, for as many features as the file names or more."""
    assert model.n_features is not None
    least = max(model.n_features - first_index * model.kernel.type.has_features, 1)
    if n_features is not None and not least <= n_features < 2**31:
        raise ValueError(f"n_features is {n_features}, but must be from {least} to {2**31 - 1}.")
    model = replace(model, n_features=n_features or least)
    if is_sparse(model.vectors):
        if model.vectors[:, :first_index].count_nonzero():
            raise ValueError("The model has a feature with index 0. Pass zero_based=True.")
        model.vectors = with_columns(model.vectors, first_index, n_features or least)
    return model
