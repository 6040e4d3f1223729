"""Drafting a first matrix from a repository, the packages of an interpreter, and this machine's devices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..envs.inventory import Inventory
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Device
from ..model.text import first_few
from .draft import Draft
from .draft_packages import FRAMEWORK_VERSIONS, find_upstreams, pin_for, pins_for_tests
from .draft_platforms import PlatformDrafter
from .draft_suites import add_suites
from .repository_survey import Repository


def draft_matrix(repository: Repository, installed: Inventory, devices: Sequence[Device]) -> Draft:
    """Return a draft with the platforms, upstreams and suites that the repository seems to need."""
    draft = Draft()
    installed = _trusted_packages(repository, installed, draft.findings)

    pins = pins_for_tests(repository, installed, draft.findings)
    upstreams = find_upstreams(repository, installed)
    for package in upstreams.values():
        pins[package.name] = pin_for(package)
    if any(pins.values()):
        draft.constraints["common"] = [pin for pin in pins.values() if pin]

    PlatformDrafter(draft, repository, installed, devices, common_packages=list(pins)).add_platforms()

    for module, package in upstreams.items():
        draft.add_table("upstreams", module, {"distribution": package.name})
    if "aiter" in repository.imported_packages:
        draft.add_table("upstreams", "aiter", {"distribution": "amd-aiter"})

    add_suites(draft, repository)
    draft.findings += _advice(repository)
    return draft


def _trusted_packages(repository: Repository, installed: Inventory, findings: list[Finding]) -> Inventory:
    """Return the installed packages whose versions may be used as pins.

    If the interpreter has none of the repository's frameworks, the tests do not run in it, and its setuptools or
    numpy may be wrong for them. In that case, return only its packages from git, and add a note to `findings`.
    """
    imported = repository.imported_packages
    frameworks = [name for name in FRAMEWORK_VERSIONS if name in imported]
    if not frameworks or any(installed.providers(name) for name in frameworks):
        return installed

    message = f"has no {frameworks[0]}, so the pins are kernelmatrix's own choice; --python names another interpreter"
    findings.append(Finding.of(Kind.TO_DO, installed.python, message, severity="note"))
    return replace(installed, packages=tuple(package for package in installed.packages if package.commit))


def _advice(repository: Repository) -> Iterator[Finding]:
    """Yield a finding for each choice in the draft that the user should check."""
    if repository.scripts:
        message = f"runs as programs: {first_few(repository.scripts)}"
        yield Finding.of(Kind.TO_DO, "suites.scripts", message, severity="note")
    if repository.outside_testpaths:
        left_out = first_few(repository.outside_testpaths, limit=3)
        message = f"leaves out {left_out}, and so do the suites; `nox -s audit` will ask why"
        yield Finding.of(Kind.TO_DO, "testpaths", message, severity="note")
    if repository.has_compiled_code:
        message = (
            "has compiled code, so it is not installed; "
            "add an install step for its wheel, or remove `install-project` to build it in each environment"
        )
        yield Finding.of(Kind.TO_DO, "the project", message)
