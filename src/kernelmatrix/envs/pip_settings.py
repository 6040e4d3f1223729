"""The user's pip settings, put in the terms of uv, which reads none of them."""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import first_line
from ..system.text_files import read_text

_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}


@dataclass(frozen=True)
class Sources:
    """Variables where uv has them, so that no password lands on a command line."""

    env: Mapping[str, str]
    args: tuple[str, ...]


def read(environ: Mapping[str, str], prefix: str) -> dict[str, str]:
    """What `pip install` would use in the environment at `prefix`."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, _files(environ, prefix)):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            raise KernelmatrixError(
                Kind.BAD_CONFIG, str(path), f"pip's configuration is broken: {first_line(str(error))}"
            ) from None
        for name, values in sections.items():
            values.update({_key(key): value for key, value in parser[name].items()} if name in parser else {})
    from_environ = {_key(name[4:]): value for name, value in environ.items() if name.startswith("PIP_")}
    layers = (sections["global"], sections["install"], from_environ)
    return {key: value.strip() for layer in layers for key, value in layer.items() if value.strip()}


def _key(name: str) -> str:
    key = name.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(key, key)


def _files(environ: Mapping[str, str], prefix: str) -> Iterator[Path]:
    """In pip's order: later files win."""
    chosen = environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    home = Path(environ.get("HOME") or Path.home())
    if sys.platform == "darwin":
        yield Path("/Library/Application Support/pip/pip.conf")
    for folder in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        yield Path(folder, "pip/pip.conf")
    yield Path("/etc/pip.conf")
    if not (chosen and os.path.exists(chosen)):
        yield home / ".pip/pip.conf"
        yield Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf")
        if sys.platform == "darwin":
            yield home / "Library/Application Support/pip/pip.conf"
    yield Path(prefix, "pip.conf")
    if chosen:
        yield Path(chosen)


def for_uv(pip: Mapping[str, str], environ: Mapping[str, str]) -> Sources:
    """A variable that the user has set for uv itself wins."""

    def listed(key: str) -> list[str]:
        return [os.path.expanduser(each) for each in pip.get(key, "").split()]

    # pip passes over a folder that is not there, and uv would stop.
    links = [link for link in listed("find-links") if "://" in link or os.path.exists(link)]
    translated = {
        "UV_DEFAULT_INDEX": "" if "UV_INDEX_URL" in environ else pip.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": " ".join(listed("extra-index-url")),
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(listed("trusted-host")),
        "UV_CONSTRAINT": " ".join(listed("constraint")),
        "UV_HTTP_TIMEOUT": pip.get("timeout", "").partition(".")[0],
        # pip takes the best version of all its indexes; uv would stop at the first that has the name.
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        "SSL_CLIENT_CERT": os.path.expanduser(pip.get("client-cert", "")),
    }
    forced = {
        "SSL_CERT_FILE": os.path.expanduser(pip.get("cert", "")),
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), pip.get("proxy", "")),
    }
    env = {name: value for name, value in translated.items() if name not in environ} | forced
    no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t")
    return Sources({name: value for name, value in env.items() if value}, ("--no-index",) * no_index)
