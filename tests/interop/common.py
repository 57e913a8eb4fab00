"""Builds the project, and installs other people's software under target/interop."""
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
TOOLS = TARGET / "interop"

# Keeps these runs out of the history of whoever runs the tests.
HOME = tempfile.TemporaryDirectory()
os.environ["MCPRAMP_HOME"] = HOME.name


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
    os.environ["PATH"] = f"{conda_package(f'nodejs={least_major}')}{os.pathsep}{os.environ['PATH']}"


def conda_package(package: str) -> Path:
    """Returns the folder of its programs."""
    if not shutil.which("micromamba"):
        sys.exit(f"This needs micromamba on PATH, to install {package} from conda-forge.")
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", package, "--prefix"]
    return install_once(package.replace("=", "-"), [package], lambda folder: subprocess.run([*create, folder], check=True)) / "bin"


def debian_package(package: str, release: str) -> Path:
    """Unpacks a package of another release than this system's, without installing it. Returns the folder of its programs."""

    def install(folder: Path) -> None:
        (folder / "lists/partial").mkdir(parents=True)
        mirrors = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"], text=True)
        keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (folder / "sources.list").write_text(f"deb [signed-by={keys}] {mirrors.split()[0]} {release} main\n")
        places = {"Etc::SourceList": folder / "sources.list", "Etc::SourceParts": "-", "State::Lists": folder / "lists", "Cache": folder}
        apt = ["apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items())]
        for command in (["update"], ["download", package]):
            subprocess.run([*apt, *command], cwd=folder, check=True)
        subprocess.run(["dpkg", "--extract", *folder.glob("*.deb"), folder], check=True)

    return install_once(package, [f"{package}/{release}"], install) / "usr/bin"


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
