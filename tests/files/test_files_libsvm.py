"""LIBSVM's files, in both directions against the real library."""

import numpy as np
import pytest
import real_libsvm
import scipy.sparse
from fitted_models import QUERIES, assert_same_predictions, examples, fit
from hypothesis import given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm._files.libsvm_data import parse_rows, read_data
from fastsvm._files.sparse_text import format_lines

# LIBSVM couples pairwise probabilities by an iteration that stops at about this error.
COUPLING_ERROR = 5e-3
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def real_predictions(path, X, options=""):
    predicted, _, values, labels = real_libsvm.predict(path, X, options=options)
    return np.array(predicted), np.array(values), np.array(labels)


def assert_agrees_with_libsvm(estimator, path, X=QUERIES, real_rows=None):
    rows = real_rows or X.tolist()
    predicted, scores, labels = real_predictions(path, rows)
    if not is_classifier(estimator):
        assert_allclose(estimator.predict(X), predicted, atol=1e-9)
        return
    first, second = (labels[each] for each in np.triu_indices(len(labels), 1))
    order = np.lexsort((np.maximum(first, second), np.minimum(first, second)))
    expected = (scores * np.sign(second - first))[:, order]
    found = estimator.set_params(decision_function_shape="ovo").decision_function(X)
    assert_allclose(found, -expected[:, 0] if len(labels) == 2 else expected, atol=1e-9)
    if estimator.probability:
        _, probabilities, _ = real_predictions(path, rows, "-b 1")
        assert_allclose(
            estimator.predict_proba(X), probabilities[:, labels.argsort()], atol=COUPLING_ERROR
        )
    if len(labels) == 2:
        assert_array_equal(estimator.predict(X), predicted)


@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize(
    ("svm_type", "n_classes"), [(0, 2), (0, 5), (1, 3), (2, 0), (3, 0), (4, 0)]
)
def test_libsvm_models_load_and_save_again(svm_type, n_classes, kernel, path):
    X, y = examples(n_classes)
    options = f"-q -s {svm_type} -t {kernel} -g 0.1 -r 0.5 -d 2 -b 1"
    svmutil.svm_save_model(str(path), svmutil.svm_train(y.tolist(), X.tolist(), options))
    loaded = fastsvm.load_libsvm(path)
    assert type(loaded).__name__ == ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")[svm_type]
    assert_agrees_with_libsvm(loaded, path)

    fastsvm.save(loaded, native := path.with_suffix(".fsvm"))
    fastsvm.save_libsvm(fastsvm.load(native), again := path.with_suffix(".again"))
    assert_agrees_with_libsvm(loaded, again)
    if not n_classes:
        before, after = (
            [
                float(each)
                for line in file.read_text().splitlines()
                if line.startswith("prob")
                for each in line.split()[1:]
            ]
            for file in (path, again)
        )
        assert before == after
        assert len(after) == (10 if svm_type == 2 else 1)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (fastsvm.SVC(probability=True), 2),
        (fastsvm.SVC(kernel="linear", probability=True), 4),
        (fastsvm.NuSVC(kernel="poly", coef0=1.0), 3),
        (fastsvm.OneClassSVM(), 0),
        (fastsvm.SVR(kernel="sigmoid", gamma=0.05), 0),
        (fastsvm.NuSVR(), 0),
    ],
    ids=repr,
)
def test_libsvm_reads_our_models(estimator, n_classes, storage, path):
    fastsvm.save_libsvm(saved := fit(clone(estimator), n_classes, storage), path)
    assert_same_predictions(saved, fastsvm.load_libsvm(path), atol=1e-9)
    assert_agrees_with_libsvm(saved, path)


def test_precomputed_kernels_in_both_directions(path):
    X, y = examples(3)

    def with_serials(K):
        return [dict(enumerate([number, *row])) for number, row in enumerate(K.tolist(), 1)]

    K, queries = X @ X.T, QUERIES @ X.T
    problem = svmutil.svm_problem(y.tolist(), with_serials(K), isKernel=True)
    svmutil.svm_save_model(str(path), svmutil.svm_train(problem, "-q -t 4"))
    loaded = fastsvm.load_libsvm(path, n_features=len(X))
    assert_agrees_with_libsvm(loaded, path, queries, with_serials(queries))
    fastsvm.save_libsvm(saved := fastsvm.SVC(kernel="precomputed").fit(K, y), path)
    assert_same_predictions(saved, fastsvm.load_libsvm(path), queries)
    assert_agrees_with_libsvm(saved, path, queries, with_serials(queries))


def test_rows_far_from_the_origin_keep_their_digits(path):
    X, y = examples()
    fastsvm.save_libsvm(saved := fastsvm.SVC(gamma=0.5).fit(X + 1e6, y), path)
    assert_array_equal(fastsvm.load_libsvm(path).support_vectors_.toarray(), saved.support_vectors_)
    assert_agrees_with_libsvm(saved, path, QUERIES + 1e6)


def test_columns_and_indices(path):
    X, y = examples()
    saved = fastsvm.SVC().fit(np.c_[X, 0 * y], y)
    fastsvm.save_libsvm(saved, path, zero_based=True)
    with pytest.raises(ValueError, match="zero_based=True"):
        fastsvm.load_libsvm(path)
    assert fastsvm.load_libsvm(path, zero_based=True).n_features_in_ == 5
    assert fastsvm.load_libsvm(path, zero_based=True, n_features=9).n_features_in_ == 9
    with pytest.raises(ValueError, match="n_features is 2"):
        fastsvm.load_libsvm(path, zero_based=True, n_features=2)


@pytest.mark.filterwarnings("ignore:The optimum is w = 0")
def test_a_model_without_support_vectors(path):
    fastsvm.save_libsvm(saved := fit(fastsvm.SVR(epsilon=100.0)), path)
    assert_same_predictions(saved, fastsvm.load_libsvm(path, n_features=4))


def test_a_new_fit_drops_the_calibration_of_the_file(path):
    X, y = examples(0)
    svmutil.svm_save_model(str(path), svmutil.svm_train(y.tolist(), X.tolist(), "-q -s 3 -b 1"))
    with pytest.raises(ValueError, match="cannot hold LIBSVM's regression"):
        fastsvm.to_sklearn(loaded := fastsvm.load_libsvm(path))
    fastsvm.save_libsvm(loaded.fit(X, 100 * y), path)
    assert "probA" not in path.read_text()


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (fastsvm.SVC(kernel="laplacian"), "laplacian kernel"),
        (fastsvm.SVC(kernel=lambda a, b: a @ b.T), "callable kernel"),
        (fastsvm.SVC(break_ties=True), "break_ties"),
        (fastsvm.LinearSVC(), "LinearSVC"),
        (make_pipeline(StandardScaler(), fastsvm.SVC()), "pipeline"),
    ],
)
def test_what_cannot_be_held_is_refused(estimator, message, path):
    with pytest.raises(ValueError, match=f"cannot hold .*{message}"):
        fastsvm.save_libsvm(fit(estimator), path)
    assert not path.exists()


@pytest.mark.parametrize("classes", [["a", "b"], [1, 2**31]])
def test_labels_must_be_integers(classes, path):
    X, y = examples()
    with pytest.raises(ValueError, match="cannot hold the label"):
        fastsvm.save_libsvm(fastsvm.SVC().fit(X, np.where(y > 0, *classes)), path)


def test_a_plane_that_its_vectors_do_not_add_up_to_is_refused(path):
    X, y = examples()
    saved = fastsvm.SVC(kernel="linear", C=1e8).fit(X, y)  # which keeps a w apart from its α
    saved.dual_coef_ = 1.1 * saved.dual_coef_
    with pytest.raises(ValueError, match="cannot hold w"):
        fastsvm.save_libsvm(saved, path)


def test_data_as_scikit_learn_writes_it(path):
    X, y = examples(0)
    dump_svmlight_file(X.round(9), y.round(3), str(path), zero_based=False, comment="a note")
    data = read_data(path)
    assert_array_equal(data.rows.toarray(), np.c_[0 * y, X.round(9)])
    assert_array_equal(data.targets, y.round(3))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_data_as_people_write_it(end, path):
    lines = ["\ufeff# about", "+1 0:2\t3:-.5e1 # why", "", "  -1", "2. 1:+7 "]
    path.write_bytes(end.join(lines).encode())
    data = read_data(path)
    assert data.rows.toarray().tolist() == [[2, 0, 0, -5], [0, 0, 0, 0], [0, 7, 0, 0]]
    assert (data.targets.tolist(), data.lines.tolist()) == ([1, -1, 2], [2, 4, 5])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("yes 1:2", "'yes' is not a label"),
        ("1,2 1:2", "'1,2' is not a label"),
        (" 1:2", "'1:2' is not a label"),
        ("1 3:1 3:1", "must ascend"),
        ("1 qid:3 1:2", "'qid:3' is not of the form"),
        ("1 -1:2", "is not of the form"),
        ("1 1:2,5", "'1:2,5' does not end in a finite number"),
        ("1 1:nan", "finite number"),
        ("1 1:1e999", "finite number"),
        ("1 1:", "finite number"),
        ("1 2147483647:1", "limit of 2147483646"),
    ],
)
def test_bad_data_names_the_line(line, message, path):
    path.write_text(f"1 1:1\n{line}")
    with pytest.raises(ValueError, match=f"line 2: .*{message}"):
        read_data(path)


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 2**31 - 2))
def test_every_number_reads_back_exactly(value, index):
    text = format_lines(np.array([[value]]), np.array([value]), np.array([index]), np.array([0, 1]))
    leading, rows, _ = parse_rows(text, 1, 1, "label")
    assert (leading.item(), rows.data.item(), rows.indices.item()) == (value, value, index)


@seeded
@given(st.integers(0, 2**55) | st.integers(2**53 - 9, 2**53 + 9), st.integers(1, 25))
def test_decimals_round_as_python_rounds_them(digits, n_decimals):
    text = f"{digits // 10**n_decimals}.{digits % 10**n_decimals:0{n_decimals}}"
    assert parse_rows(text.encode(), 1, 1, "label")[0].item() == float(text)


@seeded
@given(st.text("0123:: \n\r.-e#\0", max_size=30), st.integers(1, 3))
def test_any_text_is_refused_or_gives_valid_rows(text, n_leading):
    try:
        leading, rows, _ = parse_rows(text.encode(), n_leading, 1, "label")
    except ValueError as error:
        assert str(error).startswith("line ")
    else:
        assert rows.has_canonical_format
        assert leading.shape == (rows.shape[0], n_leading)
