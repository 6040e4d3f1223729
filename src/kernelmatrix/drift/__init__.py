"""Checking a project's uses of an upstream against that upstream's source. Nothing is imported or built.

An upstream is a package that the project depends on, such as aiter. A use is one place where the project imports, reads
or calls something from it. Drift is a change in the upstream that breaks a use.
"""

from .survey import UpstreamUses

__all__ = ["UpstreamUses"]
