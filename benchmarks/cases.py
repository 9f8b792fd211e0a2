"""What is measured."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    name: str
    data: str
    rows: int
    estimator: str = "SVC"
    params: dict = field(default_factory=dict, hash=False)
    # float64, float32, fortran, csr, precomputed or callable
    storage: str = "float64"
    # fit, predict or "one row"
    job: str = "fit"
    # Unless this is set, classes are merged into two: the even and the odd.
    multiclass: bool = False
    weighted: bool = False
    one_thread: bool = False
    # The seconds after which a peer is stopped.
    limit: float = 3


C10, LINEAR, JOINT = {"C": 10}, {"kernel": "linear"}, {"multi_class": "crammer_singer"}
GROUPS = {
    "sizes": [
        Case("100 rows", "satimage", 100),
        Case("1,000 rows", "satimage", 1000),
        Case("20,000 rows", "letter", 20_000, params=C10),
        Case("58,000 rows", "shuttle", 58_000, params=C10),
        Case("a million rows", "rings", 1_000_000, params=C10, limit=15),
        Case("784 features", "mnist", 10_000, params=C10),
        Case("10,000 features", "arcene", 200),
        Case("nearly all support vectors", "noise", 10_000),
        Case("C = 1000", "cpu_act", 4000, "SVR", {"C": 1000}, limit=15),
        Case("embeddings", "topics", 5000, params=C10, storage="float32"),
    ],
    "small": [
        Case("26 classes of 10 rows", "letter", 260, multiclass=True),
        Case("NuSVC, 500 classes", "faces", 2000, "NuSVC", multiclass=True),
        Case(
            "287 classes of text",
            "authors",
            3700,
            params=LINEAR,
            storage="csr",
            multiclass=True,
            limit=8,
        ),
        Case(
            "predict, 137 linear classes",
            "embeddings",
            3000,
            params=LINEAR,
            job="predict",
            multiclass=True,
            limit=8,
        ),
        Case("SVCCV, 60 classes", "faces", 300, "SVCCV", multiclass=True),
        Case("300 rows of 2²⁷ columns", "hashed", 300, storage="csr"),
    ],
    "estimators": [
        Case("SVC, 26 classes", "letter", 20_000, params=C10, multiclass=True),
        Case("SVC, 100 classes", "100 blobs", 8000, multiclass=True),
        Case("NuSVC", "letter", 10_000, "NuSVC", {"nu": 0.2}),
        Case("SVR", "california", 12_000, "SVR"),
        Case("NuSVR", "cpu_act", 8192, "NuSVR"),
        Case("OneClassSVM", "shuttle", 25_000, "OneClassSVM", {"nu": 0.05}),
    ],
    "linear": [
        Case("linear kernel", "a9a", 16_000, params=LINEAR, storage="csr"),
        Case("linear kernel, a million rows", "blobs", 1_000_000, params=LINEAR, limit=6),
        Case("LinearSVC, a million rows", "blobs", 1_000_000, "LinearSVC", limit=10),
        Case("LinearSVC, 26 classes", "letter", 20_000, "LinearSVC", multiclass=True),
        Case("LinearSVC, hinge, wide", "words", 50_000, "LinearSVC", {"loss": "hinge"}, "csr"),
        Case("LinearSVC, L1", "words", 10_000, "LinearSVC", {"penalty": "l1"}, "csr"),
        Case("Crammer-Singer", "satimage", 6435, "LinearSVC", JOINT, multiclass=True),
        Case("LinearSVC, 784 features", "mnist", 4000, "LinearSVC"),
        Case("LinearSVC, one sparse row", "words", 3000, "LinearSVC", storage="csr", job="one row"),
        Case("LinearSVR", "california", 20_000, "LinearSVR"),
    ],
    "kernels": [
        Case("polynomial", "letter", 10_000, params={"kernel": "poly", "coef0": 1}),
        Case("sigmoid", "a9a", 10_000, params={"kernel": "sigmoid", "gamma": 0.01}),
        Case("Laplacian", "letter", 10_000, params={"kernel": "laplacian"}),
        Case("precomputed", "letter", 6000, params=C10, storage="precomputed"),
        Case("callable", "letter", 6000, params=C10, storage="callable"),
    ],
    "storage": [
        Case("float32", "mnist", 8000, params=C10, storage="float32"),
        Case("Fortran order", "satimage", 6435, params=C10, storage="fortran"),
        Case("CSR", "a9a", 12_000, storage="csr"),
        Case("CSR, 100,000 features", "words", 3000, storage="csr"),
    ],
    "options": [
        Case("probabilities", "satimage", 6435, params={"probability": True}, multiclass=True),
        Case("sample weights", "letter", 10_000, params=C10, weighted=True),
        Case("50 MB cache", "a9a", 12_000, params={"cache_size": 50}),
        Case("default cache", "a9a", 12_000, params={"cache_size": None}),
        Case("one thread", "letter", 10_000, params=C10, one_thread=True),
    ],
    "prediction": [
        Case("predict a batch", "letter", 8000, params=C10, job="predict"),
        Case("predict, 26 classes", "letter", 8000, params=C10, job="predict", multiclass=True),
        Case("predict, embeddings", "topics", 5000, storage="float32", job="predict"),
        Case("predict, regression", "cpu_act", 8192, "SVR", job="predict"),
        Case("predict, CSR", "a9a", 6000, storage="csr", job="predict"),
        Case("predict one row", "satimage", 6435, job="one row"),
    ],
    "search": [
        Case("SVCCV", "satimage", 4000, "SVCCV", multiclass=True, limit=12),
        Case("SVRCV", "cpu_act", 3000, "SVRCV", limit=12),
    ],
}
