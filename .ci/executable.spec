# Builds dist/evalrun, one file that needs no Python: pyinstaller .ci/executable.spec
# It holds the extras that are installed where it is built.
import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata

ROOT = Path(SPECPATH).parent
NOT_FOR_USER_CODE = {
    *("__phello__", "antigravity", "distutils", "ensurepip", "idlelib", "lib2to3", "pydoc_data"),
    *("test", "this", "tkinter", "_tkinter", "turtle", "turtledemo", "venv"),
}


def modules_in(package: Path) -> list[str]:
    files = (file.relative_to(package.parent) for file in package.rglob("*.py"))
    names = (".".join(file.with_suffix("").parts) for file in files if file.stem != "__main__")
    return [name.removesuffix(".__init__") for name in names]


def standard_library() -> list[str]:
    """Users' targets and checks may import any of it."""
    names = []
    for spec in filter(None, map(find_spec, sorted(sys.stdlib_module_names))):
        folders = spec.submodule_search_locations
        names += modules_in(Path(folders[0])) if folders else [spec.name]
    return [name for name in names if NOT_FOR_USER_CODE.isdisjoint(name.split("."))]


# Commands, providers, checks and readers are imported by name, which no analysis can see.
own_modules = [name for name in modules_in(ROOT / "evalrun") if "pytest_plugin" not in name]
own_data = [
    (file, file.parent.relative_to(ROOT))
    for file in (ROOT / "evalrun").rglob("*")
    if file.is_file() and file.suffix not in (".py", ".pyc")
]

analysis = Analysis(
    [ROOT / "evalrun" / "__main__.py"],
    pathex=[ROOT],
    hiddenimports=[*own_modules, *standard_library()],
    datas=[
        *own_data,
        (ROOT / "evalfile.schema.json", "evalrun"),
        (ROOT / "evalrun" / "workers" / "python.py", "evalrun/workers"),  # For `python:`.
        # Workers read these as scripts.
        (ROOT / "evalrun" / "workers" / "frameworks.py", "evalrun/workers"),
        (ROOT / "evalrun" / "observe" / "in_python.py", "evalrun/observe"),
        (ROOT / "evalrun" / "workers" / "run_tests.py", "evalrun/workers"),
        *copy_metadata("genai-prices"),
    ],
    excludes=["tkinter", "pytest", "setuptools"],
    runtime_hooks=[str(ROOT / ".ci" / "executable_start.py")],
)
EXE(PYZ(analysis.pure), analysis.scripts, analysis.binaries, analysis.datas, name="evalrun")
