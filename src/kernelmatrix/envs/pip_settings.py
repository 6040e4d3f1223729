"""Translating the user's pip settings for uv, which reads none of them."""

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

_KEY_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_TRUE_VALUES = ("1", "true", "yes", "on", "y", "t")


@dataclass(frozen=True)
class Sources:
    """The variables and arguments that tell uv where to get packages.

    Variables are used wherever uv has them, so that no password appears on a command line.
    """

    env: Mapping[str, str]
    args: tuple[str, ...]


def read(environ: Mapping[str, str], prefix: str) -> dict[str, str]:
    """Return the settings that `pip install` would use in the environment at `prefix`."""
    global_section: dict[str, str] = {}
    install_section: dict[str, str] = {}
    for path in _config_files(environ, prefix):
        if os.path.isfile(path):
            config = _parse_config_file(path)
            global_section.update(_section(config, "global"))
            install_section.update(_section(config, "install"))
    variables = {
        _canonical_key(name.removeprefix("PIP_")): value for name, value in environ.items() if name.startswith("PIP_")
    }

    settings = {}
    for layer in (global_section, install_section, variables):  # a later layer wins, except with an empty value
        settings.update({key: value.strip() for key, value in layer.items() if value.strip()})
    return settings


def _config_files(environ: Mapping[str, str], prefix: str) -> Iterator[Path]:
    """Yield the paths where pip looks for its configuration, in pip's order: later files win."""
    explicit_file = environ.get("PIP_CONFIG_FILE")
    if explicit_file == os.devnull:
        return
    home = Path(environ.get("HOME") or Path.home())

    if sys.platform == "darwin":
        yield Path("/Library/Application Support/pip/pip.conf")
    for folder in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        yield Path(folder, "pip/pip.conf")
    yield Path("/etc/pip.conf")

    if not (explicit_file and os.path.exists(explicit_file)):
        yield home / ".pip/pip.conf"
        yield Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf")
        if sys.platform == "darwin":
            yield home / "Library/Application Support/pip/pip.conf"

    yield Path(prefix, "pip.conf")
    if explicit_file:
        yield Path(explicit_file)


def _parse_config_file(path: Path) -> configparser.RawConfigParser:
    config = configparser.RawConfigParser(strict=False)
    try:
        config.read_string(read_text(path))
    except configparser.Error as error:
        message = f"pip's configuration is broken: {first_line(str(error))}"
        raise KernelmatrixError(Kind.BAD_CONFIG, str(path), message) from None
    return config


def _section(config: configparser.RawConfigParser, name: str) -> dict[str, str]:
    if name not in config:
        return {}
    return {_canonical_key(key): value for key, value in config[name].items()}


def _canonical_key(name: str) -> str:
    key = name.lower().replace("_", "-").removeprefix("--")
    return _KEY_ALIASES.get(key, key)


def for_uv(pip: Mapping[str, str], environ: Mapping[str, str]) -> Sources:
    """Translate pip's settings. A variable that the user has set for uv wins, except for `cert` and `proxy`."""

    def list_setting(key: str) -> list[str]:
        return [os.path.expanduser(item) for item in pip.get(key, "").split()]

    # pip skips a folder that does not exist, but uv would stop.
    links = [link for link in list_setting("find-links") if "://" in link or os.path.exists(link)]
    defaults = {
        "UV_DEFAULT_INDEX": pip.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": " ".join(list_setting("extra-index-url")),
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(list_setting("trusted-host")),
        "UV_CONSTRAINT": " ".join(list_setting("constraint")),
        "UV_HTTP_TIMEOUT": pip.get("timeout", "").partition(".")[0],
        # pip takes the best version from all its indexes, but uv would stop at the first index that has the name.
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        "SSL_CLIENT_CERT": os.path.expanduser(pip.get("client-cert", "")),
    }
    if "UV_INDEX_URL" in environ:  # another name for the same setting
        del defaults["UV_DEFAULT_INDEX"]
    env = {name: value for name, value in defaults.items() if value and name not in environ}

    if cert := pip.get("cert"):
        env["SSL_CERT_FILE"] = os.path.expanduser(cert)
    if proxy := pip.get("proxy"):
        env["HTTP_PROXY"] = env["HTTPS_PROXY"] = proxy

    if pip.get("no-index", "").lower() in _TRUE_VALUES:
        return Sources(env, args=("--no-index",))
    return Sources(env, args=())
