"""Builds the project, and installs other people's software under target/interop."""
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
TOOLS = TARGET / "interop"


def cargo_build(*selection: str) -> None:
    subprocess.run(["cargo", "build", "--quiet", "--locked", *selection], cwd=ROOT, check=True)


def install_once(name: str, packages: list[str], install) -> Path:
    """Calls install(folder) unless the folder already holds exactly these packages."""
    folder = TOOLS / name
    stamp = folder / "installed.json"
    if not stamp.exists() or json.loads(stamp.read_text()) != packages:
        print(f"installing {' '.join(packages)}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        TOOLS.mkdir(parents=True, exist_ok=True)
        install(folder)
        stamp.write_text(json.dumps(packages))
    return folder


def python_with(name: str, *packages: str) -> Path:
    def install(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *packages], check=True)

    return install_once(name, list(packages), install) / "bin/python"


def use_node(least_major: int) -> None:
    """Puts a Node.js of at least this version first on PATH."""
    found = shutil.which("node") and subprocess.check_output(["node", "--version"], text=True)
    if found and int(found[1:].split(".")[0]) >= least_major:
        return
    if not shutil.which("micromamba"):
        sys.exit(f"This needs Node.js {least_major} or later on PATH, or micromamba to install it with.")
    package = f"nodejs={least_major}"
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", package, "--prefix"]
    folder = install_once(f"node{least_major}", [package], lambda folder: subprocess.run([*create, folder], check=True))
    os.environ["PATH"] = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"


def node_modules(name: str, *packages: str) -> Path:
    """Returns the folder that holds node_modules."""

    def install(folder: Path) -> None:
        folder.mkdir()
        (folder / "package.json").write_text("{}")
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund", *packages], cwd=folder, check=True)

    return install_once(name, list(packages), install)


def conclude(passed: int, failed: int) -> None:
    print(f"{passed} passed, {failed} failed")
    sys.exit(bool(failed) or not passed)
