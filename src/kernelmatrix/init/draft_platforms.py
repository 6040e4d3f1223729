"""Choosing the platforms of a first matrix, and the contents of their constraints files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..envs.inventory import Inventory
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Device
from ..model.targets import BUILT_IN
from .draft import Draft
from .draft_packages import FRAMEWORK_VERSIONS, pin_for
from .repository_survey import Repository

# The requirements that need a marker or an extra. Any other framework is installed by its plain name.
_CPU_REQUIREMENTS = {"triton": "triton; sys_platform == 'linux'"}
_CUDA_REQUIREMENTS = {"jax": "jax[cuda13]"}

_DEFAULT_AITER_PIN = (
    "amd-aiter @ git+https://github.com/ROCm/aiter.git@fc2e5d57fb5b8ad8e7e23f7103071dde798ea618  # v0.1.20"
)
_AITER_INSTALL_STEPS: list[dict[str, object]] = [
    {"packages": ["setuptools", "setuptools-scm", "wheel", "ninja", "pybind11", "psutil", "pandas"]},
    {"packages": ["amd-aiter"], "no-build-isolation": True},
]


class PlatformDrafter:
    """Adds platforms to a draft."""

    def __init__(
        self,
        draft: Draft,
        repository: Repository,
        installed: Inventory,
        devices: Sequence[Device],
        common_packages: Sequence[str],
    ) -> None:
        self._draft = draft
        self._repository = repository
        self._installed = installed
        self._devices = devices
        self._common_packages = common_packages  # every platform installs these

        imported = repository.imported_packages
        self._uses_aiter = "aiter" in imported
        if "triton" in imported or self._uses_aiter:
            imported = imported | {"torch"}
        self._frameworks = [name for name in FRAMEWORK_VERSIONS if name in imported]
        self._emulate_gpus_on = "cpu" if "triton" in self._frameworks else ""

    def add_platforms(self) -> None:
        """Add the cpu platform, and one for each vendor that the code is written for or that this machine has."""
        vendors = {device.vendor for device in self._devices}
        uses_pallas_tpu = any(".pallas.tpu" in name for name in self._repository.imports)

        self._add_cpu()
        if (self._frameworks and not self._uses_aiter) or "nvidia" in vendors:
            self._add_cuda()
        if "torch" in self._frameworks or "amd" in vendors:
            self._add_rocm()
        if uses_pallas_tpu or "google" in vendors:
            self._add_tpu()

    def _add_cpu(self) -> None:
        requirements = [_CPU_REQUIREMENTS.get(name, name) for name in self._frameworks]
        settings = {"python": self._python_versions(self._frameworks), "install": self._install_steps(requirements)}
        self._add("cpu", "cpu", self._framework_pins(self._frameworks), settings)

    def _add_cuda(self) -> None:
        requirements = [_CUDA_REQUIREMENTS.get(name, name) for name in self._frameworks]
        settings = {
            "python": self._python_versions(self._frameworks),
            "install": self._install_steps(requirements),
            "emulate": self._emulate_gpus_on,
        }
        self._add("cuda", self._target("nvidia", default="sm_90"), self._framework_pins(self._frameworks), settings)

    def _add_rocm(self) -> None:
        """Add a platform that inherits torch and Triton from its container."""
        target = self._target("amd", default="gfx942")
        inherited = [name for name in self._frameworks if name != "jax"]
        steps = self._install_steps([])
        env = {}

        pins = []
        # The container's versions are known only if `init` runs in that container.
        if self._installed.torch_build == "ROCm":
            pins += self._framework_pins(inherited)

        if self._uses_aiter:
            pins.append(self._choose_aiter_pin())
            steps += _AITER_INSTALL_STEPS
            env = {"GPU_ARCHS": target, "AITER_USE_SYSTEM_TRITON": "1"}

        settings = {"inherit": inherited, "env": env, "install": steps, "emulate": self._emulate_gpus_on}
        self._add(f"rocm_{target}", target, pins, settings)

    def _add_tpu(self) -> None:
        torch = ["torch"] if "torch" in self._frameworks else []
        settings = {
            "python": self._python_versions(["jax"]),
            "install": self._install_steps(["jax[tpu]", *torch]),
            "emulate": "cpu",
        }
        self._add("tpu", self._target("google", default="v6e"), self._framework_pins(["jax", *torch]), settings)

    def _add(self, name: str, target: str, pins: list[str], settings: Mapping[str, object]) -> None:
        """Add a platform's table and its constraints file. The file of `rocm_gfx942` is `rocm.txt`."""
        file_stem = name.partition("_")[0]
        if "common" in self._draft.constraints:
            pins = ["-c common.txt", *pins]
        self._draft.constraints[file_stem] = pins

        table = {"target": target, "constraints": f"constraints/{file_stem}.txt", **settings}
        if self._repository.has_compiled_code:
            table["install-project"] = False
        self._draft.add_table("platforms", name, table)

    def _choose_aiter_pin(self) -> str:
        """Return the pin of the aiter that is installed from git. Without one, guess and say so in a finding."""
        package = self._installed.packages_by_name.get("amd-aiter")
        if package and package.commit:
            return pin_for(package)
        message = "is pinned to v0.1.20, which is a guess; `kernelmatrix drift aiter=REF` tells which versions fit"
        self._draft.findings.append(Finding.of(Kind.TO_DO, "aiter", message))
        return _DEFAULT_AITER_PIN

    def _install_steps(self, framework_requirements: Sequence[str]) -> list[dict[str, object]]:
        packages = [*framework_requirements, *self._common_packages]
        if not packages:
            return []
        return [{"packages": packages}]

    def _framework_pins(self, frameworks: Sequence[str]) -> list[str]:
        return [f"{name}=={self._framework_version(name)}" for name in frameworks]

    def _framework_version(self, name: str) -> str:
        """Return the version without its build, such as `+cu130`, because each platform chooses its own build."""
        packages = self._installed.providers(name)
        if not packages:
            return FRAMEWORK_VERSIONS[name]
        return packages[0].version.partition("+")[0]

    def _python_versions(self, frameworks: Sequence[str]) -> str:
        """Return the platform's `python` setting, or "" if any version will do."""
        if any(self._installed.providers(name) for name in (*frameworks, *self._common_packages)):
            # The versions that were taken from this interpreter may not exist for an older one.
            return f">={self._installed.markers['python_version']}"
        if "jax" in frameworks:
            return ">=3.11"
        return ""

    def _target(self, vendor: str, default: str) -> str:
        """Return the architecture of the vendor's device on this machine, or `default` if none is a built-in target."""
        for device in self._devices:
            if device.vendor == vendor and device.arch in BUILT_IN:
                return device.arch
        return default
