import errno
import shutil
from pathlib import Path

import pytest

from kernelmatrix.hardware import amd, detect
from kernelmatrix.model.findings import KernelmatrixError
from kernelmatrix.model.peaks import peak
from kernelmatrix.model.status import Status
from machines import uuid, write


@pytest.fixture
def find(resolve, machine, monkeypatch):
    """The ids of the devices that a platform with these targets would use."""

    def find(*targets, **mask):
        for name, value in mask.items():
            monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
        platform = resolve(f"[platforms.p]\ntarget = {list(targets)}").platforms["p"]
        return [device.id for device in detect.require_hardware(platform).devices]

    return find


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_amd_architectures(find, machine, arch):
    machine.amd(arch)
    assert find(arch) == ["0"]


def test_amd_nodes_sort_as_numbers_and_unreadable_ones_are_passed_over(find, machine):
    machine.amd(*["gfx942"] * 9, "gfx950", "gfx942")
    (machine.root / "sys/class/kfd/kfd/topology/nodes/3/properties").unlink()
    assert find("gfx950") == ["8"]
    assert len(find("gfx942", "gfx950")) == 9


def test_amd_without_the_device_file_says_so(find, machine):
    machine.amd("gfx950", kfd=False)
    shutil.rmtree(machine.root / "dev/dri")
    with pytest.raises(
        KernelmatrixError, match=r"lists 1 x gfx950 .*/dev/kfd cannot be opened: it is missing"
    ) as refusal:
        find("gfx950")
    assert "render" not in str(refusal.value)


def test_an_amd_gpu_without_its_render_node_is_not_counted_or_numbered(find, machine):
    machine.amd("gfx942", "gfx950")
    (machine.root / "dev/dri/renderD128").unlink()
    assert find("gfx942", "gfx950") == ["0"]
    with pytest.raises(KernelmatrixError, match="its render node /dev/dri/renderD128 is missing"):
        find("gfx942")


def test_an_amd_gpu_that_a_cgroup_denies_is_not_ours(find, machine, monkeypatch):
    def read_text(path, *args, **kwargs):
        if path.parts[-2:] == ("1", "properties"):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return stock(path, *args, **kwargs)

    machine.amd("gfx942", "gfx950")
    stock = Path.read_text
    monkeypatch.setattr(Path, "read_text", read_text)
    assert find("gfx950") == ["0"]
    with pytest.raises(KernelmatrixError, match="is denied 1 GPU"):
        find("gfx942")


@pytest.mark.parametrize(
    ("nodes", "properties", "name", "bandwidth"),
    [
        (2, {"device_id": 0x74A1, "simd_count": 1216, "num_xcc": 8}, "AMD device 0x74a1", 5.3),
        (1, {"device_id": 0x74B5, "simd_count": 1216, "num_xcc": 8}, "AMD device 0x74b5", 5.3),
        (1, {"device_id": 0x75B3, "simd_count": 1024}, "AMD device 0x75b3", 8.0),
        (1, {"device_id": 0x74A1, "simd_count": 152, "num_xcc": 1}, "38-CU partition of AMD device 0x74a1", None),
        (1, {"device_id": 0x75B0, "simd_count": 512}, "128-CU partition of AMD device 0x75b0", None),
        (2, {"device_id": 0x7777, "simd_count": 80, "unique_id": 7}, "20-CU partition of AMD device 0x7777", None),
    ],
)
def test_only_a_whole_amd_card_has_its_name_and_peaks(machine, nodes, properties, name, bandwidth):
    machine.amd(*["gfx942"] * nodes, **properties)
    assert [device.name for device in amd.scan(machine.root).devices] == [name] * nodes
    assert peak(name, "bandwidth") == bandwidth


def test_a_7x_chip_is_two_functions_and_counts_once(find, machine):
    machine.tpu(*["0x0076"] * 4, functions=2)
    assert find("7x") == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("mask", "ids"),
    [
        ({"HIP": "3,1"}, ["3", "1"]),
        ({"CUDA": "2"}, ["2"]),
        ({"HIP": "1", "CUDA": "2"}, ["1"]),
        ({"ROCR": "2,3"}, ["0", "1"]),
        ({"ROCR": "2,3", "HIP": "1"}, ["1"]),
        ({"ROCR": f"GPU-{2 << 56:016x}"}, ["0"]),
    ],
)
def test_amd_masks(find, machine, mask, ids):
    machine.amd(*["gfx950"] * 4)
    assert find("gfx950", **mask) == ids


def test_rocr_and_hip_both_at_three_select_nothing(find, machine):
    machine.amd(*["gfx950"] * 4)
    with pytest.raises(KernelmatrixError, match="ROCR_VISIBLE_DEVICES=3 HIP_VISIBLE_DEVICES=3 hides 4 of 4"):
        find("gfx950", ROCR="3", HIP="3")


@pytest.mark.parametrize(
    ("mask", "ids"),
    [("2, 0", ["2", "0"]), ("1,-1,2", ["1"]), ("1,9,2", ["1"]), ("1,1", ["1"]), (uuid(2)[:8], [uuid(2)])],
)
def test_nvidia_masks(find, machine, mask, ids):
    machine.nvidia("9.0", "9.0", "9.0")
    assert find("sm_90", CUDA=mask) == ids


@pytest.mark.parametrize("mask", ["", "-1", "GPU-"])
def test_a_mask_that_hides_every_gpu_is_named(find, machine, mask):
    machine.nvidia("9.0", "9.0")
    with pytest.raises(KernelmatrixError, match=f"CUDA_VISIBLE_DEVICES={mask} hides 2 of 2"):
        find("sm_90", CUDA=mask)


def test_a_mixed_machine_gives_the_first_target_that_it_has(find, machine):
    machine.nvidia("8.0", "12.0", "[N/A]", "12.0")
    assert find("sm_90", "sm_120", "sm_80") == [uuid(1), uuid(3)]


def test_nvidia_smi_with_odd_fields_and_a_lost_gpu(find, machine):
    table = "Unable to determine the device handle for GPU 0\r\n1, [N/A], A GPU, with a comma, [N/A], 580.1, 9.0\r\n"
    machine.nvidia_smi(table, status=15)
    assert len(find("sm_90")) == 1


def test_mig_instances_stand_in_for_their_gpu(find, machine):
    listing = f"""GPU 0: NVIDIA H100 (UUID: {uuid(0)})
  MIG 3g.40gb     Device  0: (UUID: MIG-aaaa)
  MIG 3g.40gb     Device  1: (UUID: MIG-bbbb)
GPU 1: NVIDIA H100 (UUID: {uuid(1)})"""
    machine.nvidia_smi("\n".join(f"{i}, {uuid(i)}, NVIDIA H100, 81559, 580.1, 9.0" for i in range(2)), listing)
    assert find("sm_90") == ["MIG-aaaa", "MIG-bbbb", uuid(1)]
    assert find("sm_90", CUDA="MIG-bbbb") == ["MIG-bbbb"]


def test_a_broken_driver_is_quoted(find, machine):
    machine.nvidia_smi("Failed to initialize NVML: Driver/library version mismatch", status=18)
    with pytest.raises(KernelmatrixError, match="nvidia-smi exited 18: Failed to initialize NVML"):
        find("sm_90")


def test_tpus_are_told_from_network_cards(find, machine, monkeypatch):
    machine.tpu("0x0042", "0x006f", "0x006f")
    write(machine.root / "sys/bus/pci/devices/0000:ff:00.0/vendor", "0x8086\n")
    assert find("v5e", "v6e") == ["0", "1"]
    monkeypatch.setenv("TPU_VISIBLE_CHIPS", "1")
    assert find("v6e") == ["1"]


def test_the_refusal_says_what_the_machine_has_instead(find, machine):
    machine.tpu("0x0063")
    with pytest.raises(KernelmatrixError) as refusal:
        find("gfx950")
    assert refusal.value.finding.status is Status.WRONG_ENVIRONMENT
    assert str(refusal.value).endswith(
        "found no AMD GPU (/sys/class/kfd lists none); this machine has 1 x v5e (TPU v5e)"
    )
