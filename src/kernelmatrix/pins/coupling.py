"""Packages that are released to go with one another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..config import Platform
from ..envs.inventory import TRITONS
from ..envs.pin_files import Pin
from ..envs.resolver import Resolver, Unsolvable
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError

# From the metadata of each release's wheel. Later releases are asked of the index.
_TRITON_OF_TORCH = """
    2.4.0:3.0.0 2.4.1:3.0.0 2.5.0:3.1.0 2.5.1:3.1.0 2.6.0:3.2.0 2.7.0:3.3.0 2.7.1:3.3.1 2.8.0:3.4.0 2.9.0:3.5.0
    2.9.1:3.5.1 2.10.0:3.6.0 2.11.0:3.6.0 2.12.0:3.7.0 2.12.1:3.7.1 2.13.0:3.7.1 2.14.0:3.8 2.14.1:3.8 2.15.0:3.9
    2.16.0:3.9
"""
_LIBTPU_OF_JAX = """
    0.6.0:0.0.13 0.6.1:0.0.15 0.6.2:0.0.17 0.7.0:0.0.19 0.7.1:0.0.20 0.7.2:0.0.23 0.8.0:0.0.24 0.8.1:0.0.30
    0.8.2:0.0.32 0.8.3:0.0.32 0.9.0:0.0.34 0.9.1:0.0.35 0.9.2:0.0.37 0.10.0:0.0.40 0.10.1:0.0.41 0.10.2:0.0.42
    0.11.0:0.0.44 0.11.1:0.0.46 0.11.2:0.0.48 0.12.0:0.0.50 0.12.1:0.0.53
"""
_OLDER_JAXLIB = {"0.8.3": "0.8.2", "0.10.2": "0.10.1", "0.12.0": "0.11.2"}
_LEADERS = {"triton": "torch", "jaxlib": "jax", "libtpu": "jax"}


def check(platform: Platform, exact: Mapping[str, Pin], resolver: Resolver) -> Iterator[Finding]:
    for name, pin in exact.items():
        follower = "triton" if name in TRITONS else name
        leader = exact.get(_LEADERS.get(follower, ""))
        if leader is None or not leader.exact or not pin.exact or follower in platform.uncoupled:
            continue
        release, version = (each.partition("+")[0] for each in (leader.exact, pin.exact))
        try:
            fitting = _known(follower, release, version) or _asked(follower, release, version, resolver)
        except (KernelmatrixError, Unsolvable) as error:
            why = error.finding.message if isinstance(error, KernelmatrixError) else error
            message = f"whether {name} {pin.exact} goes with {leader.name} {leader.exact} is unchecked: {why}"
            yield Finding.of(Kind.UNCHECKED, pin.where, message)
            continue
        # Only the default index's CUDA build of torch insists on the very patch.
        if follower == "triton" and (platform.targets[0].vendor != "nvidia" or "torch" in platform.inherit):
            fitting = [".".join(each.split(".")[:2]) for each in fitting]
        if not any(f"{version}.0.0.".startswith(f"{each}.") for each in fitting):
            advice = f'if that is meant, give the platform `uncoupled = ["{follower}"]`'
            message = f"{name} is {pin.exact}, but {leader.name} {release} goes with {fitting[0]}"
            yield Finding.of(Kind.PIN_CONFLICT, pin.where, f"{message}; {advice}")


def _known(follower: str, release: str, version: str) -> list[str]:
    table = dict(each.split(":") for each in (_TRITON_OF_TORCH if follower == "triton" else _LIBTPU_OF_JAX).split())
    if follower == "jaxlib":
        return [release, _OLDER_JAXLIB.get(release, release)] if release in table or release == version else []
    return [table[release]] if release in table else []


def _asked(follower: str, release: str, version: str, resolver: Resolver) -> list[str]:
    """uv keeps the version that we prefer if it fits. `===` passes over a CPU build, which names no Triton."""
    leader = {"triton": "torch===", "jaxlib": "jax==", "libtpu": "jax[tpu]=="}[follower] + release
    solved = resolver.solve([leader], preferred=[f"{follower}=={version}"])
    if follower not in solved:
        raise Unsolvable(f"{leader} names no {follower}")
    return [solved[follower].version]
