"""The layers hold in the compiled modules too, whose imports import-linter cannot see."""

import re
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

from fastsvm._kernel.kernel import KERNELS

ROOT = Path(__file__).parent.parent
SOURCES = [
    path for path in (ROOT / "fastsvm").rglob("*.p*") if path.suffix in (".py", ".pyx", ".pxd")
]


def imports():
    """For each module, those that it imports or cimports. Names are paths within the package."""
    found = {}
    for path in SOURCES:
        own = path.relative_to(ROOT / "fastsvm").with_suffix("").parts
        lines = re.findall(r"^ *from (\.+)([\w.]+) c?import", path.read_text("utf-8"), re.M)
        targets = {(*own[: -len(dots)], *name.split(".")) for dots, name in lines}
        found.setdefault(own, set()).update(targets)
    return found


def test_no_module_imports_from_a_layer_above_or_beside_it():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    depth = {name: k for k, layer in enumerate(layers) for name in layer.split(" | ")}
    crossings = [
        (module, target)
        for module, targets in imports().items()
        for target in targets
        if module[0] not in (target[0], "__init__") and depth[target[0]] <= depth[module[0]]
    ]
    assert crossings == []


def test_there_is_no_import_circle():
    assert len(list(TopologicalSorter(imports()).static_order())) > 100  # a circle raises


def test_smo_sees_only_the_kernel_matrix():
    seen = {
        target[1]
        for module, targets in imports().items()
        for target in targets
        if module[0] == "_smo" and module[1] != "remote" and target[0] == "_kernel"
    }
    assert seen == {"matrix", "errors"}


def test_no_code_compares_kernel_names():
    comparison = re.compile(r'(==|!=| in \()\s*"(' + "|".join([*KERNELS, "callable"]) + ')"')
    assert [path.name for path in SOURCES if comparison.search(path.read_text("utf-8"))] == []
