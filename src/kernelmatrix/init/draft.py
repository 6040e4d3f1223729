"""The text of a first matrix, and of its constraints files."""

from __future__ import annotations

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..envs.inventory import Inventory, Package
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Device
from ..model.targets import BUILT_IN
from ..model.text import some, without_secrets
from .repository_survey import Repository

# What kernelmatrix is tested with, for a framework that is not installed.
_FRAMEWORKS = {"torch": "2.13.0", "triton": "3.7.1", "jax": "0.10.2"}
_AITER = "amd-aiter @ git+https://github.com/ROCm/aiter.git@fc2e5d57fb5b8ad8e7e23f7103071dde798ea618  # v0.1.20"
# An import's name may be a stranger's on the index, as aiter's is. So only these are taken on trust.
_OWN_NAMES = """
    chex datasets einops expecttest flax hypothesis matplotlib numpy packaging pandas psutil requests scipy setuptools
    tabulate tokenizers transformers
"""
_WELL_KNOWN = {
    "yaml": "pyyaml",
    "PIL": "pillow",
    "absl": "absl-py",
    "ml_dtypes": "ml-dtypes",
    "sklearn": "scikit-learn",
}
_WELL_KNOWN |= {name: name for name in _OWN_NAMES.split()}
_SEEN_TO = {"pytest", "_pytest", "xdist", "aiter", "jaxlib", "kernelmatrix", *_FRAMEWORKS}
_MOST_SUITES_IN_A_FOLDER = 8
_WIDTH = 110


@dataclass
class Draft:
    toml: str = ""
    constraints: dict[str, list[str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def table(self, name: str, **keys: object) -> None:
        self.toml += f"\n[tool.kernelmatrix.{name}]\n"
        for key, value in keys.items():
            if value or value is False:
                self.toml += f"{key.replace('_', '-')} = {_wrapped(value)}\n"


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(each)}" for key, each in value.items()) + " }"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def _wrapped(value: object) -> str:
    if isinstance(value, list) and len(_value(value)) > _WIDTH:
        return "[\n" + "".join(f"    {_value(each)},\n" for each in value) + "]"
    return _value(value)


def write(found: Repository, installed: Inventory, devices: Sequence[Device]) -> Draft:
    draft = Draft()
    tops = {name.partition(".")[0] for name in found.imported}
    if (used := [name for name in _FRAMEWORKS if name in tops]) and not any(map(installed.providers, used)):
        # Then it is not where the tests run, and its setuptools or numpy may not suit them.
        installed = replace(installed, packages=tuple(each for each in installed.packages if each.commit))
        message = f"has no {used[0]}, so the pins are kernelmatrix's own choice; --python names another interpreter"
        draft.findings.append(Finding.of(Kind.TO_DO, installed.python, message, severity="note"))
    packages = _packages(found, installed, draft.findings)
    upstreams = {
        module: each for module in sorted(tops - _SEEN_TO) if (each := _provider(installed, module)) and each.commit
    }
    common = {**packages, **{each.name: _pin(each) for each in upstreams.values()}}
    if any(common.values()):
        draft.constraints["common"] = list(filter(None, common.values()))
    _Platforms(draft, found, installed, devices, list(common)).write(tops)
    for module, package in upstreams.items():
        draft.table(f"upstreams.{module}", distribution=package.name)
    if "aiter" in tops:
        draft.table("upstreams.aiter", distribution="amd-aiter")
    for name, keys in _suites(found):
        draft.table(f"suites.{name}", **keys)
    if found.scripts:
        draft.findings.append(
            Finding.of(Kind.TO_DO, "suites.scripts", f"runs as programs: {some(found.scripts)}", severity="note")
        )
    if found.outside:
        message = f"leaves out {some(found.outside, 3)}, and so do the suites; `nox -s audit` will ask why"
        draft.findings.append(Finding.of(Kind.TO_DO, "testpaths", message, severity="note"))
    if found.compiles:
        advice = "add an install step for its wheel, or remove `install-project` to build it in each environment"
        draft.findings.append(
            Finding.of(Kind.TO_DO, "the project", f"has compiled code, so it is not installed; {advice}")
        )
    return draft


def _provider(installed: Inventory, module: str) -> Package | None:
    names = (_WELL_KNOWN.get(module, module).replace("_", "-").lower(),)
    return next((each for each in installed.packages if each.name in names or module in each.modules), None)


def _pin(package: Package) -> str:
    if package.commit:
        return f"{package.name} @ git+{without_secrets(package.url)}@{package.commit}"
    return f"{package.name}=={package.version}"


def _packages(found: Repository, installed: Inventory, findings: list[Finding]) -> dict[str, str]:
    """What the tests import, each with its pin if it is installed."""
    packages, strangers = {}, []
    for module in sorted(found.needed - _SEEN_TO):
        package = _provider(installed, module)
        if package and (package.commit or not package.url) and "+" not in package.version:
            packages[package.name] = _pin(package)
        elif module in _WELL_KNOWN:
            packages[_WELL_KNOWN[module]] = ""
        else:
            strangers.append(module)
    for name in sorted(found.plugins):
        packages[name] = _pin(installed.in_force[name]) if name in installed.in_force else ""
    if strangers:
        message = (
            f"import {some(strangers, 20)}, and nothing installs that; add each to the platforms that should have it"
        )
        findings.append(Finding.of(Kind.TO_DO, "the tests", message))
    return packages


@dataclass
class _Platforms:
    draft: Draft
    found: Repository
    installed: Inventory
    devices: Sequence[Device]
    packages: Sequence[str]

    def write(self, tops: set[str]) -> None:
        used = [
            name
            for name in _FRAMEWORKS
            if name in tops or (name == "torch" and not tops.isdisjoint(("triton", "aiter")))
        ]
        torch, vendors = [name for name in used if name != "jax"], {each.vendor for each in self.devices}
        emulate = "cpu" if "triton" in used else ""
        portable = ["triton; sys_platform == 'linux'" if name == "triton" else name for name in used]
        self._add("cpu", "cpu", used, python=self._python(used), install=self._steps(portable))
        if (used and "aiter" not in tops) or "nvidia" in vendors:
            wheels = ["jax[cuda13]" if name == "jax" else name for name in used]
            self._add(
                "cuda",
                self._target("nvidia", "sm_90"),
                used,
                python=self._python(used),
                install=self._steps(wheels),
                emulate=emulate,
            )
        if torch or "amd" in vendors:
            self._rocm(torch, emulate, aiter="aiter" in tops)
        if any(".pallas.tpu" in name for name in self.found.imported) or "google" in vendors:
            steps = self._steps(["jax[tpu]", *torch[:1]])
            self._add(
                "tpu",
                self._target("google", "v6e"),
                ["jax", *torch[:1]],
                python=self._python(["jax"]),
                install=steps,
                emulate="cpu",
            )

    def _rocm(self, torch: list[str], emulate: str, *, aiter: bool) -> None:
        target, steps = self._target("amd", "gfx942"), self._steps([])
        # A container's versions are known only if this is that container.
        pins = [f"{name}=={self._version(name)}" for name in torch] if self.installed.torch_build == "ROCm" else []
        if aiter:
            package = self.installed.in_force.get("amd-aiter")
            pins.append(_pin(package) if package and package.commit else _AITER)
            steps += [{"packages": ["setuptools", "setuptools-scm", "wheel", "ninja", "pybind11", "psutil", "pandas"]}]
            steps += [{"packages": ["amd-aiter"], "no-build-isolation": True}]
            if not (package and package.commit):
                message = (
                    "is pinned to v0.1.20, which is a guess; `kernelmatrix drift aiter=REF` tells which versions fit"
                )
                self.draft.findings.append(Finding.of(Kind.TO_DO, "aiter", message))
        env = {"GPU_ARCHS": target, "AITER_USE_SYSTEM_TRITON": "1"} if aiter else {}
        self._add(f"rocm_{target}", target, [], pins, inherit=torch, env=env, install=steps, emulate=emulate)

    def _add(self, name: str, target: str, frameworks: Sequence[str], pins: Sequence[str] = (), **keys: object) -> None:
        file = name.partition("_")[0]
        own = [f"{each}=={self._version(each)}" for each in frameworks]
        self.draft.constraints[file] = [*["-c common.txt"] * ("common" in self.draft.constraints), *own, *pins]
        keys = {"target": target, "constraints": f"constraints/{file}.txt", **keys}
        self.draft.table(f"platforms.{name}", **keys, install_project=False if self.found.compiles else None)

    def _steps(self, frameworks: Sequence[str]) -> list[dict[str, object]]:
        return [{"packages": [*frameworks, *self.packages]}] if frameworks or self.packages else []

    def _version(self, name: str) -> str:
        """Without the kind of build, which each platform chooses for itself."""
        found = self.installed.providers(name)
        return found[0].version.partition("+")[0] if found else _FRAMEWORKS[name]

    def _python(self, frameworks: Sequence[str]) -> str:
        """Versions that were taken from an interpreter may not exist for an older one."""
        if any(map(self.installed.providers, (*frameworks, *self.packages))):
            return f">={self.installed.markers['python_version']}"
        return ">=3.11" if "jax" in frameworks else ""

    def _target(self, vendor: str, usual: str) -> str:
        return next((each.arch for each in self.devices if each.vendor == vendor and each.arch in BUILT_IN), usual)


def _suites(found: Repository) -> Iterator[tuple[str, Mapping[str, object]]]:
    """Folders, so that a file which is added later is run too."""
    homes = defaultdict(list)
    for file in found.tests:
        parts = file.split("/")[:-1]
        depth = next((index + 1 for index, part in enumerate(parts) if re.search("test", part, re.IGNORECASE)), 1)
        homes["/".join(parts[:depth])].append(file)
    taken: set[str] = set()
    for home, files in sorted(homes.items()):
        inner = sorted({posixpath.relpath(file, home or ".").partition("/")[0] for file in files})
        split = home and 1 < len(inner) <= _MOST_SUITES_IN_A_FOLDER and not any(each.endswith(".py") for each in inner)
        for folder in [f"{home}/{each}" for each in inner] if split else [home]:
            ignored = [f"--ignore={each}" for each in found.scripts if folder and each.startswith(f"{folder}/")]
            yield _name(folder or "tests", taken), {"paths": [folder] if folder else files, "args": ignored}
    if found.scripts:
        mixed = {posixpath.dirname(file) for file in (*found.tests, *found.helpers)}
        scripts = (
            each
            if posixpath.dirname(each) in mixed or not posixpath.basename(each).startswith("test_")
            else posixpath.join(posixpath.dirname(each), "test_*.py")
            for each in found.scripts
        )
        yield _name("scripts", taken), {"scripts": list(dict.fromkeys(scripts))}


def _name(folder: str, taken: set[str]) -> str:
    names = (
        re.sub(r"[^A-Za-z0-9]+", "_", each).strip("_")[:60] or "tests" for each in (posixpath.basename(folder), folder)
    )
    name = next((each for each in names if each.lower() not in taken), f"suite_{len(taken) + 1}")
    taken.add(name.lower())
    return name
