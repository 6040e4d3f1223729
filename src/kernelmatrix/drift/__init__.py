"""Checking a project's uses of an upstream against that upstream's source. Nothing is imported or built."""

from .survey import UpstreamUses

__all__ = ["UpstreamUses"]
