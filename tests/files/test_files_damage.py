"""Both model readers, given files that are cut, damaged or wrong in their content."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
import scipy.sparse
from fitted_models import QUERIES, assert_same_predictions, examples
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm
from fastsvm._files import archive

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)
X, y = examples(3, n=15)
MODELS = [
    make_pipeline(StandardScaler(), fastsvm.SVC(probability=True)).fit(X, y),
    fastsvm.SVR(kernel="linear").fit(scipy.sparse.csr_array(X), y),
    fastsvm.LinearSVC(random_state=np.random.RandomState(0)).fit(X, y),
    fastsvm.SVCCV(list(range(1, 41)), [0.1], cv=2).fit(X, y),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "model"


@pytest.fixture(scope="module")
def files(path):
    return [written(fastsvm.save, model, path) for model in MODELS]


@pytest.fixture(scope="module")
def libsvm_files(path):
    return [written(fastsvm.save_libsvm, model, path) for model in (MODELS[0][-1], MODELS[1])]


def written(save, model, path):
    save(model, path)
    return path.read_bytes()


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        return {name: source.read(name) for name in source.namelist()}


def rewrite(path, members, compression=zipfile.ZIP_STORED):
    """With right checksums, as another program would."""
    with zipfile.ZipFile(path, "w", compression) as target:
        for name, content in members.items():
            target.writestr(name, content)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def test_every_cut_says_so(files, libsvm_files, path):
    for load, content, step in (
        (fastsvm.load, files[0], 23),
        (fastsvm.load_libsvm, libsvm_files[0], 1),
    ):
        for length in [*range(0, len(content), step), len(content) - 1]:
            path.write_bytes(content[:length])
            with pytest.raises(ValueError, match="cut short"):
                load(path)


@seeded
@given(st.data())
def test_a_changed_byte_is_refused_or_changes_nothing(files, path, data):
    which = data.draw(st.integers(0, len(files) - 1))
    content = bytearray(files[which])
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        loaded = fastsvm.load(path)
    except ValueError as error:
        assert str(error).startswith(f"{path} is ")
    else:
        assert_same_predictions(MODELS[which], loaded)


def places(node):
    """Every container and key in a JSON tree."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


ODD_NODES = [None, True, -1, 0, 3, 2**70, 0.5, "", "rbf", "SVR", [], [1], {}, {"float": "nan"}]
ODD_ARRAYS = [
    np.zeros(0), np.zeros((2, 2)), np.array([5, -1, 11]), np.array(["a"]), np.array(1.0),
    np.full(3, np.nan), np.full(4, 2**40), np.array([0, 9, 0]), np.zeros(3, bool),
]  # fmt: skip


@seeded
@given(st.data())
def test_wrong_content_is_refused_or_gives_a_working_model(files, path, data):
    members = members_of(data.draw(st.sampled_from(files)))
    if data.draw(st.booleans()):
        tree = json.loads(members["model.json"])
        spots = list(places(tree))
        node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        node[key] = data.draw(st.sampled_from(ODD_NODES))
        if data.draw(st.integers(0, 5)) == 0:
            del node[key]
        members["model.json"] = json.dumps(tree)
    else:
        name = data.draw(st.sampled_from(sorted(members.keys() - {"model.json"})))
        members[name] = npy(data.draw(st.sampled_from(ODD_ARRAYS)))
    rewrite(path, members)
    try:
        loaded = fastsvm.load(path)
    except ValueError as error:
        assert str(error).startswith(f"{path} is ")
    else:
        assert loaded.predict(QUERIES).shape == (len(QUERIES),)


ODD_WORDS = [
    "",
    "0",
    "-1",
    "3",
    "nan",
    "1e999",
    "x",
    "\n",
    "2147483647",
    "9:1",
    "0:1",
    "1:",
    "SV",
    "\0",
]


@seeded
@given(st.data())
def test_a_changed_libsvm_word_is_refused_or_gives_a_working_model(libsvm_files, path, data):
    lines = [
        line.split() for line in data.draw(st.sampled_from(libsvm_files)).decode().splitlines()
    ]
    for _ in range(data.draw(st.integers(1, 2))):
        words = lines[data.draw(st.integers(0, len(lines) - 1))]
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(ODD_WORDS))
    path.write_text("".join(" ".join(words) + "\n" for words in lines))
    try:
        loaded = fastsvm.load_libsvm(path, n_features=10, zero_based=True)
    except ValueError as error:
        assert str(error).startswith(f"{path} is not a usable LIBSVM model: ")
    else:
        assert np.isfinite(loaded.predict(np.ones((2, 10)))).all()


VECTORS = "estimator/model/vectors.npy"


def huge_header():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.json", b'{"format": "fastsvm", "version": 3}', "newer .* version is 3"),
        ("model.json", b"[" * 100_000, "damaged"),
        ("model.json", b"{}", "not a fastsvm model"),
        (VECTORS, huge_header(), "oversized"),
        (VECTORS, npy(np.zeros((2, 4))), "inconsistent.*support_vectors_"),
        (VECTORS, npy(np.array([print], object)), "not a plain array"),
    ],
    ids=["newer", "nested", "foreign", "oversized", "inconsistent", "pickled"],
)
def test_the_message_says_which_fault(files, path, name, content, message):
    rewrite(path, members_of(files[0]) | {name: content})
    with pytest.raises(ValueError, match=message):
        fastsvm.load(path)


def test_a_flipped_coefficient_is_damage(files, path):
    content = bytearray(files[0])
    content[content.index(MODELS[0][-1].dual_coef_.tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        fastsvm.load(path)


def test_nothing_is_inflated_or_unpickled(files, path):
    rewrite(path, members_of(files[0]) | {"more.npy": bytes(10**6)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="a part is compressed"):
        fastsvm.load(path)
    path.write_bytes(pickle.dumps(MODELS[0]))
    with pytest.raises(ValueError, match="not a fastsvm model"):
        fastsvm.load(path)


def test_the_description_has_one_limit_for_writing_and_reading(files, path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_DESCRIPTION_BYTES", 100)
    path.write_bytes(files[0])
    with pytest.raises(ValueError, match="limit is 100"):
        fastsvm.save(MODELS[0], path)
    with pytest.raises(ValueError, match="oversized"):
        fastsvm.load(path)
