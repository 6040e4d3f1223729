import pytest

from harness import SUITE
from kernelmatrix.envs import pin_files, pip_settings
from kernelmatrix.model.findings import KernelmatrixError
from kernelmatrix.model.text import without_secrets
from kernelmatrix.pins import edits, pin_checks
from kernelmatrix.system.programs import Programs
from machines import write

CONSTRAINTS = """\
# A comment that ends in a backslash \\
--extra-index-url https://example.invalid/simple
-c nested/more.txt

Torch == 2.13.0+cpu ; sys_platform == "linux"  # why
ml_dtypes==0.7.0 \\
    --hash=sha256:aaaa \\
    --hash=sha256:bbbb
amd-aiter @ git+https://user:${TOKEN}@example.invalid/aiter.git@fc2e5d5#subdirectory=x
git+https://example.invalid/old.git@v1#egg=Old.Style
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_constraints_are_read_as_pip_reads_them(tmp_path, monkeypatch, encoding, newline):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN", "secret")
    write(tmp_path / "nested/more.txt", "jax>=0.10\n--constraint=../pins.txt")
    (tmp_path / "pins.txt").write_bytes(CONSTRAINTS.replace("\n", newline).encode(encoding))
    parsed = pin_files.parse(pin_files.read_lines([tmp_path / "pins.txt"]))
    assert [(pin.name, str(pin), pin.exact_version, pin.where) for pin in parsed] == [
        ("jax", ">=0.10", None, "nested/more.txt:1"),
        ("torch", "==2.13.0+cpu", "2.13.0+cpu", "pins.txt:5"),
        ("ml-dtypes", "==0.7.0", "0.7.0", "pins.txt:6"),
        ("amd-aiter", "git+https://example.invalid/aiter.git@fc2e5d5#subdirectory=x", None, "pins.txt:9"),
        ("old-style", "git+https://example.invalid/old.git@v1", None, "pins.txt:10"),
    ]
    assert not pin_files.applies(parsed[1], {"sys_platform": "darwin"})


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("torch=2.13", "is not a constraint"),
        ("-c gone.txt", "cannot include"),
        ("six; python_version ~= 'x'", "is not a constraint"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, said):
    with pytest.raises(KernelmatrixError, match=rf"pins\.txt:2: .*{said}"):
        pin_files.parse(pin_files.read_lines([write(tmp_path / "pins.txt", f"\n{line}")]))


def test_pips_settings_stack_as_in_pip(tmp_path):
    user = "[global]\nindex-url = https://user.invalid\ntimeout = 5\ncert = /user.pem\n[install]\ncert = /install.pem"
    write(tmp_path / "home/.config/pip/pip.conf", user)
    write(tmp_path / "prefix/pip.conf", "[global]\nindex_url = https://site.invalid/%2F\ncert = /site.pem")
    settings = pip_settings.read({"HOME": str(tmp_path / "home"), "PIP_DEFAULT_TIMEOUT": "9"}, str(tmp_path / "prefix"))
    assert [settings[key] for key in ("index-url", "timeout", "cert")] == [
        "https://site.invalid/%2F",
        "9",
        "/install.pem",
    ]


def test_pips_settings_become_uvs_unless_uv_has_its_own(tmp_path):
    pip = {
        "index-url": "https://mirror.invalid",
        "extra-index-url": "https://a.invalid\nhttps://b.invalid",
        "find-links": f"{tmp_path} /no/such/folder https://c.invalid",
        "cert": "/ca.pem",
        "no-index": "yes",
    }
    sources = pip_settings.for_uv(pip, {"UV_INDEX_URL": "https://own.invalid"})
    assert sources.args == ("--no-index",)
    assert sources.env == {
        "UV_EXTRA_INDEX_URL": "https://a.invalid https://b.invalid",
        "UV_FIND_LINKS": f"{tmp_path},https://c.invalid",
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        "SSL_CERT_FILE": "/ca.pem",
    }


@pytest.fixture
def check(resolve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(constraints, platform='target = "cpu"'):
        write(tmp_path / "pins.txt", constraints)
        matrix = resolve(f'{SUITE}[platforms.p]\nconstraints = "pins.txt"\n{platform}')
        programs = Programs(print, lambda: None, offline=True)
        return [
            (str(each.kind), each.subject)
            for each in pin_checks.check_consistency(matrix, [matrix.platforms["p"]], programs)
        ]

    return check


@pytest.mark.parametrize(
    ("constraints", "kind"),
    [
        ("six==1.0\nnumpy>=1", "loose_pin"),
        ("six==1.0\nnumpy==1.*", "loose_pin"),
        ("six==1.0\nnumpy", "loose_pin"),
        ("six==1.0\nup @ git+https://example.invalid/up@main", "loose_pin"),
        ("six==1.0\nup @ git+https://example.invalid/up@fc2e5d5", "loose_pin"),
        ("ml_dtypes==1.0\nML.Dtypes==2.0", "pin_conflict"),
        ("torch==2.13.0+cpu\ntriton==3.6.0", "pin_conflict"),
        ("torch==2.10.0\npytorch-triton-rocm==3.5.1", "pin_conflict"),
        ("jax==0.10.2\njaxlib==0.9.0", "pin_conflict"),
        ("jax==0.10.2\nlibtpu==0.0.40", "pin_conflict"),
        ("six==1.0\naiter==0.13.20191203", "wrong_package"),
    ],
)
def test_a_fault_is_named_by_its_line(check, constraints, kind):
    assert check(constraints) == [(kind, "pins.txt:2")]


@pytest.mark.parametrize(
    "constraints",
    [
        "numpy>=1\nnumpy==2.0",
        "numpy==1.26; python_version < '3.11'\nnumpy==2.0; python_version >= '3.11'",
        "torch==2.13.0+cpu\ntriton==3.7.0\njax==0.10.2\njaxlib==0.10.2\nlibtpu==0.0.42.1",
        f"amd-aiter @ git+https://example.invalid/aiter.git@{'a' * 40}",
    ],
)
def test_sound_pins(check, constraints):
    assert check(constraints) == []


def test_coupling_can_be_waived_and_a_step_wants_a_pin(check):
    platform = 'target = "cpu"\nuncoupled = ["triton"]\ninstall = [{ packages = ["torch", "six"] }]'
    assert check("torch==2.13.0\ntriton==3.9.0", platform) == [("unpinned", "p")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Tri_ton == 1.0  # 1.0 is why", "Tri_ton == 2.0  # 1.0 is why"),
        ("triton>=1,<2 ; os_name == 'posix'", "triton==2.0 ; os_name == 'posix'"),
        ("triton==1.0 \\\n  --hash=sha256:aa\n  # via torch", "triton==2.0\n  # via torch"),
        (
            "up @ git+ssh://git@host/up.git@v1#subdirectory=x  # v1",
            "up @ git+ssh://git@host/up.git@2.0#subdirectory=x  # v1",
        ),
        ("git+https://${TOKEN}@host/up#egg=up", "git+https://${TOKEN}@host/up@2.0#egg=up"),
    ],
)
def test_an_edit_changes_only_the_version(tmp_path, monkeypatch, before, after):
    monkeypatch.setenv("TOKEN", "secret")
    path = write(tmp_path / "pins.txt", f"# first\n{before}\nlast==1").resolve()
    edit = edits.Edit(pin_files.read_lines([path])[0], "2.0")
    assert edits.apply([edit], {path: path.read_text()}) == {path: f"# first\n{after}\nlast==1"}


def test_a_file_that_someone_has_changed_meanwhile_is_not_overwritten(tmp_path):
    path = write(tmp_path / "pins.txt", "a==1\nmine==1")
    with pytest.raises(KernelmatrixError, match="has changed since"):
        edits.save({path: "a==2"}, {path: "a==1"})
    assert path.read_text() == "a==1\nmine==1"


@pytest.mark.parametrize("package", ["git+https://me@corp:secret@host/up@main", "-e git+https://host/up#egg=up"])
def test_a_branch_with_no_name_is_loose_too(check, package):
    assert check("", f'target = "cpu"\ninstall = [{{ packages = ["{package}"] }}]') == [
        ("loose_pin", "platforms.p.install")
    ]
    assert "secret" not in without_secrets(package)
