"""Choosing the packages and pins of a first matrix, from what the repository imports and what is installed."""

from __future__ import annotations

from ..envs.inventory import Inventory, Package
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.text import first_few, without_secrets
from .repository_survey import Repository

# The versions that kernelmatrix is tested with. They are used for a framework that is not installed.
FRAMEWORK_VERSIONS = {"torch": "2.13.0", "triton": "3.7.1", "jax": "0.10.2"}

# kernelmatrix itself installs these, or each platform does so in its own way.
_HANDLED_ELSEWHERE = {"pytest", "_pytest", "xdist", "aiter", "jaxlib", "kernelmatrix", *FRAMEWORK_VERSIONS}

# On the package index, the name of a module may belong to an unrelated project, as aiter's does. So a module that is
# not installed is added to the matrix only if it is listed here.
_NAMED_LIKE_THEIR_DISTRIBUTION = """
    chex datasets einops expecttest flax hypothesis matplotlib numpy packaging pandas psutil requests scipy setuptools
    tabulate tokenizers transformers
"""
_KNOWN_DISTRIBUTIONS = {
    "yaml": "pyyaml",
    "PIL": "pillow",
    "absl": "absl-py",
    "ml_dtypes": "ml-dtypes",
    "sklearn": "scikit-learn",
    **{name: name for name in _NAMED_LIKE_THEIR_DISTRIBUTION.split()},
}


def pins_for_tests(repository: Repository, installed: Inventory, findings: list[Finding]) -> dict[str, str]:
    """Return {distribution: pin} for what the tests need. The pin is "" if the version is unknown.

    Imports that no known distribution provides are reported in `findings`.
    """
    pins = {}
    unknown_modules = []
    for module in sorted(repository.test_dependencies - _HANDLED_ELSEWHERE):
        package = _find_provider(installed, module)
        if package and _can_be_pinned(package):
            pins[package.name] = pin_for(package)
        elif module in _KNOWN_DISTRIBUTIONS:
            pins[_KNOWN_DISTRIBUTIONS[module]] = ""
        else:
            unknown_modules.append(module)

    for name in sorted(repository.pytest_plugins):
        plugin = installed.packages_by_name.get(name)
        pins[name] = pin_for(plugin) if plugin else ""

    if unknown_modules:
        modules = first_few(unknown_modules, limit=20)
        message = f"import {modules}, and nothing installs that; add each to the platforms that should have it"
        findings.append(Finding.of(Kind.TO_DO, "the tests", message))
    return pins


def find_upstreams(repository: Repository, installed: Inventory) -> dict[str, Package]:
    """Return {module: package} for the upstreams: the imported modules that are installed from git."""
    upstreams = {}
    for module in sorted(repository.imported_packages - _HANDLED_ELSEWHERE):
        package = _find_provider(installed, module)
        if package and package.commit:
            upstreams[module] = package
    return upstreams


def pin_for(package: Package) -> str:
    """Return the line of a constraints file that pins an installed package."""
    if package.commit:
        return f"{package.name} @ git+{without_secrets(package.url)}@{package.commit}"
    return f"{package.name}=={package.version}"


def _find_provider(installed: Inventory, module: str) -> Package | None:
    """Return the installed package that provides a module, or None."""
    distribution = _KNOWN_DISTRIBUTIONS.get(module, module).replace("_", "-").lower()
    for package in installed.packages:
        if package.name == distribution or module in package.modules:
            return package
    return None


def _can_be_pinned(package: Package) -> bool:
    """Return whether a package is from git or from an index, and is not a local build such as `1.0+cu130`."""
    from_git_or_index = bool(package.commit) or not package.url
    return from_git_or_index and "+" not in package.version
