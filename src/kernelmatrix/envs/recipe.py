"""What goes into a platform's environment, and the fingerprints that say whether that has changed."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from ..config import Matrix, Platform, Step
from ..config.platforms import requirement
from ..model import codec
from ..system.toml_files import read_toml
from . import build_inputs, emulation_extras, local_paths, pin_files, pip_settings
from .build_inputs import BuildFiles
from .inventory import Inventory
from .local_paths import LocalPackage, content
from .own_builds import Installed
from .pip_settings import Sources

# The versions that the worker side is tested with.
TEST_TOOLS = {"pytest": ">=8,<10", "pytest-xdist": ">=3.5,<4"}
# Triton's interpreter needs these, and does not say so.
INTERPRETER_TOOLS = ("numpy", "ml_dtypes")

_PYTORCH_INDEX = "https://download.pytorch.org/whl/"
_BUILD_TAG = re.compile(r"cpu|xpu|cu\d+|rocm[\d.]+")
_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
_NATIVE = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inc|inl|ipp|tpp|hip|[sS]|pyx|pxd|pxi|rs|td|cmake)(\.in)?$"
    r"|^(CMakeLists\.txt|meson\.build|Makefile|Cargo\.(toml|lock))$"
)


@dataclass(frozen=True)
class Recipe:
    matrix: Matrix
    platform: Platform
    base: Inventory
    steps: tuple[Step, ...]
    project: Step | None
    torch: str  # a constraint that asks for the right build, if the pins do not
    vendor_index: str
    kept: tuple[str, ...]  # constraints that keep a layer from breaking what it inherits
    sources: Sources
    extras: tuple[emulation_extras.Extra, ...]

    def fingerprint(self) -> str:
        platform, root = self.platform, self.matrix.root
        return _digest(
            str(root),
            self.base.version,
            os.path.realpath(self.base.python),
            (self.base.sites, self.base.packages) if platform.inherit else (),
            [
                line.text
                for line in (*pin_files.lines_of(platform), *pin_files.read_lines(self._standing_constraints()))
            ],
            (repr(self.steps), repr(self.project), self.torch, platform.inherit, platform.env, TEST_TOOLS),
            (self.extras, self.matrix.checkouts),
            [list(_local_inputs(step, self.matrix)) for step in self.steps],
            list(_metadata(root)) if self.project else (),
            [content(path) for path in self.linked_files()],
        )

    def linked_files(self, *, only_inside: bool = True) -> Iterator[Path]:
        """Yield the files in each local `find-links` folder. A new build there may keep its version."""
        root = self.matrix.root
        environs = ({**os.environ, **self.platform.env, **self.sources.env}, *(step.env for step in self.steps))
        links = [link for environ in environs for link in environ.get("UV_FIND_LINKS", "").split(",")]
        files = (*self.platform.constraints, *(file for step in self.steps for file in step.requirement_files))
        links += (
            line.portable.removeprefix("--find-links ") for line in pin_files.read_lines(files) if line.text[0] == "-"
        )
        for link in dict.fromkeys(filter(None, links)):
            folder = Path(os.path.realpath(root / local_paths.path_of_url(link)))
            if folder.is_relative_to(root.resolve()) or not only_inside:
                yield from sorted((*folder.glob("*.whl"), *folder.glob("*.tar.gz")))

    def _local_packages(self) -> list[LocalPackage]:
        """Those of every step, and the project itself."""
        steps = (*self.steps, self.project) if self.project else self.steps
        return [local for step in steps for local in local_packages(step)]

    def local_folders(self) -> list[Path]:
        """Return the folders on this machine that it builds, the project's included."""
        return [path for local in self._local_packages() for path in local.matches(self.matrix.root) if path.is_dir()]

    def _standing_constraints(self) -> list[Path]:
        """Those in the user's own pip or uv settings."""
        names = {**os.environ, **self.sources.env}.get("UV_CONSTRAINT", "").split()
        return [Path(name) for name in names if os.path.isfile(name)]

    def native_fingerprint(self) -> str:
        """An editable install follows Python files by itself, but not compiled ones."""
        editable = (local for local in self._local_packages() if local.editable)
        folders = [folder for local in editable for folder in local.matches(self.matrix.root)]
        return _digest([_native_sources(folder, self.matrix) for folder in folders])

    def build_conditions(self, step: Step, mentioned: Collection[str], build_requirements: Sequence[str]) -> str:
        """Return a digest of all that may make two builds of one commit differ."""
        target = self.platform.targets[0].runs_on
        # Without a variable such as GPU_ARCHS, a build goes by the device that it finds.
        devices = [each.name for each in self.platform.targets] if target.kind != "cpu" else []
        return _digest(
            (self.base.markers["python_version"], os.uname().sysname, os.uname().machine, devices),
            sorted({**dict(build_inputs.variables(os.environ, mentioned)), **self.platform.env, **step.env}.items()),
            (step.no_build_isolation, sorted(build_requirements)),
        )

    def shell_fingerprint(self, mentioned: Collection[str]) -> str:
        """Return a digest of the shell's variables that builds read, if this recipe builds anything."""
        mentioned = {
            *mentioned,
            *(name for folder in self.local_folders() for name in BuildFiles.read(folder).variables),
        }
        builds = mentioned or self.project or any(step.command or local_packages(step) for step in self.steps)
        shell = {name: value for name, value in os.environ.items() if name not in self.platform.env}
        return _digest(build_inputs.variables(shell, mentioned) if builds else ())

    def origins_fingerprint(self, installed: Mapping[str, Installed]) -> str:
        """Return a digest of the local files that packages came from in some other way than by `packages`."""
        local = (package for step in self.steps for package in local_packages(step))
        named = {path.resolve() for package in local for path in package.matches(self.matrix.root)}
        origins = [
            Path(build.origin) for build in installed.values() if os.path.isabs(build.origin) and not build.editable
        ]
        # A folder of wheels outside the project may hold gigabytes, so its files are not read.
        versions = {(name, build.version) for name, build in installed.items()}
        linked = (
            path for path in self.linked_files(only_inside=False) if local_paths.name_and_version(path) in versions
        )
        return _digest(
            local_paths.contents((path for path in origins if path not in named), self.matrix),
            [(str(path), path.stat().st_size, path.stat().st_mtime) for path in linked if path.exists()],
        )


def editables(step: Step) -> list[str]:
    return [f"-e {local.path}{local.after}" for local in local_packages(step) if local.editable]


def prepare(matrix: Matrix, platform: Platform, base: Inventory) -> Recipe:
    torch, vendor_index = torch_build(platform, base.markers)
    environ = {**os.environ, **platform.env}
    sources = pip_settings.for_uv(pip_settings.read(environ, base.prefix), environ)
    project, kept = project_step(matrix.root, platform), tuple(_kept(platform, base))
    extras = emulation_extras.extras(platform, base)
    return Recipe(matrix, platform, base, platform.install, project, torch, vendor_index, kept, sources, extras)


def _kept(platform: Platform, base: Inventory) -> Iterator[str]:
    """uv knows nothing of the inherited packages, so it has to be told what they need."""
    inherited = [package for name in platform.inherit for package in base.providers(name)]
    for needed in filter(None, (requirement(each) for package in inherited for each in package.requires)):
        if not needed.url and (needed.marker is None or needed.marker.evaluate({**base.markers, "extra": ""})):
            yield f"{needed.name}{needed.specifier}"
    # torch is built against one major version of numpy, and does not say which.
    chosen = any(pin.name == "numpy" for pin in pin_files.declared_by(platform))
    if inherited and not chosen and (numpy := base.in_force.get("numpy")):
        yield f"numpy=={numpy.version.partition('.')[0]}.*"


def build_tag(index: str) -> str:
    """The local version of the torch on an index that is named as PyTorch's are. macOS builds have none."""
    tag = index.rstrip("/").rpartition("/")[2]
    return tag if _BUILD_TAG.fullmatch(tag) and sys.platform != "darwin" else ""


def torch_build(platform: Platform, markers: Mapping[str, str]) -> tuple[str, str]:
    """Only a local version, such as +cpu, tells a vendor's build from the default index's."""
    named = pin_files.declared_by(platform)
    own = (pin for pin in named if pin.name == "torch" and pin_files.applies(pin, markers))
    versions = [pin.exact for pin in own if "===" not in str(pin)]  # that asks for it as written
    version = next(filter(None, versions), None)
    if version is None or "torch" in platform.inherit or sys.platform == "darwin":
        return "", ""
    indexes = {build_tag(step.index): step.index for step in platform.install}
    default = "" if platform.targets[0].runs_on.kind == "gpu" else "cpu"
    version, _, tag = version.partition("+")
    tag = tag or next(filter(None, indexes), default)
    if not _BUILD_TAG.fullmatch(tag):
        return "", ""
    return f"torch=={version}+{tag}", indexes.get(tag, _PYTORCH_INDEX + tag)


def project_step(root: Path, platform: Platform) -> Step | None:
    """The project in editable mode, or only its dependencies if it is not a package."""
    mentioned = (
        package.removeprefix("-e ").partition("[")[0] for step in platform.install for package in step.packages
    )
    if not platform.install_project or any(root / each.strip() == root for each in mentioned):
        return None
    toml = read_toml(root / "pyproject.toml")
    project = toml.get("project", {})
    module = canonicalize_name(str(project.get("name", ""))).replace("-", "_")
    homes = [root / folder / name for folder in ("", "src") for name in (module, f"{module}.py") if module]
    declared = "build-system" in toml or "setuptools" in toml["tool"] or (root / "setup.py").exists()
    if declared or any(map(os.path.exists, homes)) or (module and (root / "src").is_dir()):
        return Step(packages=("-e .",), env={})
    return Step(packages=("-r pyproject.toml",), env={}) if project.get("dependencies") else None


def _metadata(folder: Path) -> Iterator[Any]:
    """What decides a project's dependencies. A linter's settings, or a suite's, do not."""
    for name in _METADATA:
        if name == "pyproject.toml" and (folder / name).is_file():
            toml = read_toml(folder / name)
            builders = ("setuptools", "hatch", "poetry", "flit", "pdm", "scikit-build", "maturin", "uv")
            yield repr([toml.get(key) for key in ("project", "build-system")])
            yield repr([toml.get("tool", {}).get(key) for key in builders])
        else:
            yield content(folder / name)
    yield [content(path) for path in sorted(folder.glob("requirements*.txt"))]


def local_packages(step: Step) -> list[LocalPackage]:
    """Return the paths that a step installs from, also through its requirements files."""
    listed = (line.text for line in pin_files.read_lines(step.requirement_files))
    return list(filter(None, map(local_paths.parse, (*step.packages, *listed))))


def command_inputs(step: Step, matrix: Matrix) -> Iterator[Path]:
    """Yield the files that a command's `inputs` and its own words name. Of a folder in its words, only the wheels."""
    for word in re.split(r"""[\s'"=;&|<>()]+""", " ".join(step.command)):
        if word and not os.path.isabs(word):
            for path in local_paths.matching(word, matrix.root):
                yield from sorted(path.glob("*.whl")) if path.is_dir() else [path]
    for pattern in step.inputs or ():
        for path in local_paths.matching(pattern, matrix.root):
            yield from (path, *local_paths.files_under(path, matrix))


def _local_inputs(step: Step, matrix: Matrix) -> Iterator[Any]:
    """The contents of the files and folders that a step names."""
    yield [content(path) for path in command_inputs(step, matrix)]
    if step.command and step.inputs is None:  # there is no telling what it compiles
        yield _native_sources(matrix.root, matrix)
    yield [line.text for line in pin_files.read_lines(step.requirement_files)]
    for package in step.packages:
        if package.startswith("-r ") and package.endswith(".toml"):
            yield list(_metadata((matrix.root / package[3:].strip()).parent))
    for local in local_packages(step):
        paths = local.matches(matrix.root)
        yield ([list(_metadata(path)) for path in paths] if local.editable else local_paths.contents(paths, matrix))


def _native_sources(folder: Path, matrix: Matrix) -> list[str]:
    return [content(path) for path in local_paths.files_under(folder, matrix) if _NATIVE.search(path.name)]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(codec.dumps(parts).encode()).hexdigest()
