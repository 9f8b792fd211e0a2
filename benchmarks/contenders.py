"""The libraries, behind one interface: `fit`, `predict`, and the `answer` to be checked."""

import importlib
from importlib.util import find_spec

import joblib
import numpy as np
import scipy.sparse as sp
from cases import Case
from results import OURS
from sklearn.model_selection import GridSearchCV
from violation import Answer
from workload import Workload

MODULES = {
    OURS: "fastsvm",
    "intelex": "sklearnex.svm",
    "scikit-learn": "sklearn.svm",
    "LIBSVM": "libsvm.svmutil",
}
INSTALLED = [name for name, module in MODULES.items() if find_spec(module.partition(".")[0])]
_LIBSVM_TYPES = ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"]
_LIBSVM_KERNELS = ["linear", "poly", "rbf", "sigmoid"]
_LIBSVM_FLAGS = {
    "C": "c",
    "gamma": "g",
    "degree": "d",
    "coef0": "r",
    "nu": "n",
    "epsilon": "p",
    "tol": "e",
    "cache_size": "m",
    "probability": "b",
}


def can_run(library: str, case: Case) -> bool:
    if case.params.get("kernel") == "laplacian":
        return library == OURS
    if library == "intelex":
        return case.estimator.removesuffix("CV") in ("SVC", "NuSVC", "SVR", "NuSVR")
    if library == "LIBSVM":
        # Its Python interface would spend the other cases converting rows.
        plain = case.job == "fit" and case.storage not in ("precomputed", "callable")
        return plain and case.estimator in _LIBSVM_TYPES and not case.weighted
    return True


def enter(library: str, work: Workload):
    return Libsvm(work) if library == "LIBSVM" else Estimator(library, work)


class Estimator:
    """A library with scikit-learn's interface. The peers search with GridSearchCV."""

    def __init__(self, library: str, work: Workload):
        self.library, self.work = library, work
        self.module = importlib.import_module(MODULES[library])

    def fit(self):
        case, X, y, weights, params = self.work
        if case.one_thread and self.library != "scikit-learn":
            params = params | {"n_jobs": 1}
        if case.estimator.endswith("CV") and self.library != OURS:
            self.model = self._search(X, y, **params)
        else:
            self.model = getattr(self.module, case.estimator)(**params)
            self.model.fit(X, y, sample_weight=weights)

    def _search(self, X, y, Cs, gammas, **params):
        plain = getattr(self.module, self.work.case.estimator.removesuffix("CV"))(**params)
        # intelex spreads each fit over the cores itself. Threads, unlike workers, count towards
        # this process's memory and end with it.
        n_jobs = -1 if self.library == "scikit-learn" else None
        with joblib.parallel_config(backend="threading"):
            return GridSearchCV(plain, {"C": Cs, "gamma": gammas}, n_jobs=n_jobs).fit(X, y)

    def predict(self, X):
        return self.model.predict(X)

    def answer(self) -> Answer:
        model = getattr(self.model, "best_estimator_", self.model)
        params = model.get_params()
        dual = getattr(model, "dual_coef_", None)
        if dual is not None:
            dual = np.array(dual.toarray() if sp.issparse(dual) else dual, np.float64)
        linear = self.work.case.estimator.startswith("Linear")
        planes = (np.atleast_2d(model.coef_), model.intercept_) if linear else None
        return Answer(params, getattr(model, "support_", None), dual, planes=planes)


class Libsvm:
    """LIBSVM's own build. Converting the rows to its format is not timed."""

    def __init__(self, work: Workload):
        self.module = importlib.import_module(MODULES["LIBSVM"])
        self.params = work.params
        rows = sp.csr_matrix(work.X, dtype=np.float64)
        self.problem = self.module.svm_problem(work.y.astype(np.float64), rows)
        self.options = ["-q", "-s", str(_LIBSVM_TYPES.index(work.case.estimator))]
        self.options += ["-t", str(_LIBSVM_KERNELS.index(work.params["kernel"]))]
        for name in _LIBSVM_FLAGS.keys() & work.params.keys():
            self.options += [f"-{_LIBSVM_FLAGS[name]}", f"{work.params[name]:.17g}"]

    def fit(self):
        self.model = self.module.svm_train(self.problem, self.options)

    def answer(self) -> Answer:
        support = np.array(self.model.get_sv_indices()) - 1
        dual = np.array(self.model.get_sv_coef()).T
        return Answer(self.params, support, dual, classes=self.model.get_labels())
