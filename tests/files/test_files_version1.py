"""Files in version 1 of the format. Release 0.1.0 wrote them, and gave the stored outputs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm

FOLDER = Path(__file__).with_name("version1")
NAMES = ["multiclass", "probabilities", "search", "linear", "sparse", "pipeline"]


def assert_holds(value, node, members):
    """Everything in a node of model.json is in the value, by a reading that shares no code."""
    if isinstance(node, list):
        for item, each in zip(value, node, strict=True):
            assert_holds(item, each, members)
    elif not isinstance(node, dict):
        assert (type(value), value) == (type(node), node)
    elif "array" in node:
        assert_array_equal(value, members[node["array"]], strict=True)
    elif "dict" in node:
        assert_holds(value.items(), node["dict"], members)
    elif "masked" in node:
        assert_holds([value.data, value.mask], node["masked"], members)
    elif "splitter" in node:
        assert_fields(value, node["splitter"][1], members)
    elif "report" in node or "csr" in node:
        assert_fields(value, *node.values(), members)
    else:
        assert_holds(value, *node.values(), members)


def assert_fields(owner, nodes, members):
    for name, node in nodes.items():
        assert_holds(getattr(owner, name), node, members)


def assert_record(estimator, record, members):
    assert_fields(estimator, record["parameters"] | record["attributes"], members)
    if "best" in record:
        assert_record(estimator.best_estimator_, record["best"], members)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_opens_whole_and_survives_saving_again(name, tmp_path):
    loaded = fastsvm.load(FOLDER / f"{name}.fsvm")
    fastsvm.save(loaded, tmp_path / "again.fsvm")
    with np.load(FOLDER / f"{name}.fsvm") as members, np.load(FOLDER / "outputs.npz") as outputs:
        content = json.loads(members["model.json"])
        assert content["version"] == 1
        methods = [key.partition(".")[2] for key in outputs if key.startswith(f"{name}.")]
        assert methods
        for model in loaded, fastsvm.load(tmp_path / "again.fsvm"):
            for method in methods:
                found = getattr(model, method)(outputs["queries"])
                assert_allclose(found, outputs[f"{name}.{method}"], atol=1e-10)
            if name == "pipeline":
                assert_record(model[0], content["pipeline"], members)
            assert_record(model[1] if name == "pipeline" else model, content["estimator"], members)
    assert name != "sparse" or scipy.sparse.issparse(loaded.support_vectors_)


def test_a_pipeline_with_named_columns():
    """A standardised linear SVC on lengths 0, 1, 3 and 4, whose hard margin scores length − 2."""
    model = fastsvm.load(Path(__file__).with_name("version1.fsvm"))
    rows = pd.DataFrame({"length": [-1.0, 2.5, 10.0]})
    assert_allclose(model.decision_function(rows), [-3, 0.5, 8], atol=1e-9)
    assert model.predict(rows).tolist() == ["brief", "long", "long"]
    assert model[-1].report_.converged
