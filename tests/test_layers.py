"""The shape of the package: which module may import which, and what each entry point pays for."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in sorted((ROOT / "daskclust").rglob("*.py"))
}

# From the top down. Layers that share a line may not import each other, except as SIDEWAYS allows.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"workflow"},
    {"report"},
    {"textbook", "estimators"},
    {"algorithms", "io"},
    {"passes"},
    {"points"},
    {"core"},
    {"kernels"},
    {"errors"},
]
SIDEWAYS = {("textbook", "estimators")}
HEIGHT = {name: -depth for depth, names in enumerate(LAYERS) for name in names}


def imports(module):
    """The dotted name of everything that a module imports, inside functions too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def loaded_by(code):
    """The modules that a fresh interpreter holds after running ``code``."""
    script = f"{code}\nimport sys\nprint('\\n', *sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_imports_go_down_only():
    upward = []
    for module in MODULES.keys() - {"daskclust.__init__"}:
        layer = module.split(".")[1]
        for name in imports(module):
            package, target, *_ = [*name.split("."), ""]
            if package != "daskclust" or target in ("", "__version__", layer) or (layer, target) in SIDEWAYS:
                continue
            # Any other name in the top module is public API, which lives among the estimators.
            if HEIGHT.get(target, HEIGHT["estimators"]) >= HEIGHT[layer]:
                upward.append(f"{module} imports {name}")
    assert not upward


@pytest.mark.parametrize(("layer", "banned"), [("core", "dask"), ("kernels", "dask"), ("core", "numba")])
def test_in_memory_layers_keep_to_their_libraries(layer, banned):
    modules = [module for module in MODULES if module.split(".")[1] == layer]
    assert modules
    assert not [m for m in modules if any(name.split(".")[0] == banned for name in imports(m))]


def test_no_private_name_of_a_dependency_is_imported():
    private = re.compile(r"(?!daskclust\.).*\._[^_]")
    assert not [(module, name) for module in MODULES for name in imports(module) if private.match(name)]


def test_every_imported_library_is_declared():
    def normal(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [v for k, v in project["optional-dependencies"].items() if k not in ("test", "lint", "bench")]
    declared = {normal(requirement) for group in (project["dependencies"], *extras) for requirement in group}
    used = {name.split(".")[0] for module in MODULES for name in imports(module)}
    providers = packages_distributions()
    # IPython is imported only where it is already running.
    outside = used - set(sys.stdlib_module_names) - {"daskclust", "IPython"}
    assert not [name for name in outside if not declared & set(map(normal, providers.get(name, [name])))]


def test_help_loads_no_heavy_library():
    loaded = loaded_by("from daskclust.cli import app\napp(['--help'], standalone_mode=False)")
    assert not loaded & {"numpy", "numba", "dask", "zarr", "sklearn", "pydantic"}


def test_what_commands_and_workers_import_is_free_of_scikit_learn():
    apart = ("daskclust.estimators", "daskclust.textbook", "daskclust.__main__")
    names = [module.removesuffix(".__init__") for module in MODULES if not module.startswith(apart)]
    assert "sklearn" not in loaded_by(f"import {', '.join(names)}")


def test_a_whole_command_on_a_store_loads_only_what_it_needs(Q, make_store, tmp_path):
    arguments = ["kmeans", str(make_store(Q, (4, 2))), "-k", "2", "-o", str(tmp_path / "out")]
    loaded = loaded_by(f"from daskclust.cli import app\napp({arguments}, standalone_mode=False)")
    assert (tmp_path / "out" / "summary.json").exists()
    assert not loaded & {"sklearn", "xarray", "pandas", "matplotlib", "bokeh"}
