"""Getting an upstream's source, at a pin or at another version."""

from __future__ import annotations

import shutil
from pathlib import Path

from ..config import Matrix, Platform
from ..envs.pin_files import Pin
from ..envs.repository import Repository
from ..envs.resolver import Resolver, Unsolvable
from ..envs.upstreams import import_root
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..system.programs import Programs, cache
from .api import Api


def at(pin: Pin, module: str, matrix: Matrix, platform: Platform, programs: Programs) -> Api:
    if pin.git:
        repository = Repository(pin.git.url, programs)
        commit = repository.resolve(pin.git.ref)
        project = repository.source(commit) / pin.git.subdirectory
        root = import_root(project, module)
        repository.fill(commit, root / module.replace(".", "/") if root else project)
        return in_folder(project, module, f"{pin.name} {pin.short}")
    if not pin.exact and not pin.requirement.url:
        raise KernelmatrixError(
            Kind.UNCHECKED, pin.where, f"{pin.name}{pin} is no one version, so there is no source to read"
        )
    version = (pin.exact or "").partition("+")[0]  # a vendor's build has the same Python
    wanted = f"{pin.name}=={version}" if version else f"{pin.name} @ {pin.requirement.url}"
    resolver = Resolver(matrix, platform, programs)
    home = cache("unpacked", wanted, resolver.sources)
    with programs.locked(home, pin.name):
        if not (home / "whole").exists():
            programs.say(f"fetching {pin.name} {pin.short}")
            shutil.rmtree(home / "part", ignore_errors=True)
            try:
                resolver.unpack(wanted, home / "part")
            except Unsolvable as error:
                raise KernelmatrixError(
                    Kind.UNCHECKED, pin.where, f"no wheel of {pin.name} can be had: {error}"
                ) from None
            (home / "part").rename(home / "whole")
    return Api(home / "whole", module)


def in_folder(project: Path, module: str, what: str) -> Api:
    root = import_root(project, module)
    if root is None:
        raise KernelmatrixError(Kind.UPSTREAM_DRIFT, what, f"has no package {module}")
    return Api(root, module, project)
