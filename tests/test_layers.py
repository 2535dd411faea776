"""Imports flow one way, and --help loads nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import mklrun

ROOT = Path(mklrun.__file__).parent
# Any layer may use these.
SHARED = {"base", "machine", "memory", "paths", "parts", "tunable", "validation", "metrics"}
SHARED |= {"code_digest", "helper_modules"}
NUMERICS = {"kernels", "gram", "problems", "solvers"}
MODELS = NUMERICS | {"data", "methods", "model"}
MAY_IMPORT = dict.fromkeys(SHARED, frozenset()) | {
    "data": set(),
    "kernels": {"data"},
    "gram": {"data", "kernels"},
    "problems": {"kernels", "gram"},
    "solvers": {"kernels", "gram", "problems"},
    "methods": NUMERICS | {"data"},
    "model": NUMERICS | {"data", "methods"},
    "bounds": MODELS,
    "analyses": NUMERICS | {"bounds"},
    "results": set(),
    "report": {"results"},
    "extend": {"kernels", "bounds"},
    "extensions": MODELS | {"bounds", "extend", "results"},
    "estimators": MODELS | {"extensions"},
    "config": MODELS | {"bounds", "analyses", "extend", "extensions"},
    "runner": MODELS | {"bounds", "analyses", "results", "config"},
    "study": {"extensions", "config", "runner", "results", "report"},
    "stored": {"data", "model", "extensions", "runner", "results"},
    "cli": {"data", "model", "bounds", "analyses", "extensions", "config", "runner", "results", "report"},
    "__main__": {"cli"},
    "__init__": {"estimators", "stored", "study"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_flow_one_way():
    for path in ROOT.rglob("*.py"):
        layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
        used = {module.split(".")[1] for module in imported(path) if module.startswith("mklrun.")}
        assert used <= MAY_IMPORT[layer] | SHARED | {layer}, path


def test_the_reference_backend_shares_no_numerics_with_the_tuned_one():
    modules = [module for path in ROOT.glob("solvers/reference/*.py") for module in imported(path)]
    assert "cvxopt" in modules
    assert not [module for module in modules if "tuned" in module]


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mklrun", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sweep" in done.stdout
    assert "click" in loaded
    assert not loaded & {"numba", "sklearn", "matplotlib", "pandas", "scipy", "cvxopt"}
