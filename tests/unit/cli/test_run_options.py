"""The options of `run` are read in the same way on the command line and among nox's posargs."""

import shlex

import click
import pytest

from kernelmatrix.cli.run_command import parse_posargs, run
from kernelmatrix.model.findings import KernelmatrixError
from kernelmatrix.runner.pytest_flags import take_workers

LONG_OPTIONS = [param for param in run.params if isinstance(param, click.Option) and param.opts != ["-n"]]


@pytest.mark.parametrize("option", LONG_OPTIONS, ids=lambda option: option.opts[0])
def test_every_option_has_the_same_value_under_nox(option):
    args = [option.opts[0]] if option.is_flag else [option.opts[0], "7"]
    if option.name == "seed":  # alone, it is pytest's
        args.append("--sample=1")
    on_the_command_line = run.make_context("run", ["cpu", *args]).params
    under_nox = parse_posargs(["-x", *args, "tests"])
    assert under_nox[option.name] == on_the_command_line[option.name] != parse_posargs([]).get(option.name)
    assert under_nox["pytest_args"] == ("-x", "tests")


@pytest.mark.parametrize(
    "text", ["-knorm -n4 -vv", "-k 'a or b' -p no:x -o a=b -k=c", "--help -h --suit --shards=2 --json-report - ''"]
)
def test_all_other_posargs_reach_pytest_unchanged(text):
    assert list(parse_posargs(shlex.split(text))["pytest_args"]) == shlex.split(text)


def test_a_second_separator_gives_our_options_to_pytest():
    values = parse_posargs(shlex.split("--suite=a,b --suite c -x -- --suite d --json -- e"))
    assert (values["suites"], values["as_json"]) == (("a", "b", "c"), False)
    assert values["pytest_args"] == ("-x", "--suite", "d", "--json", "--", "e")


@pytest.mark.parametrize(
    ("args", "workers", "rest"),
    [
        ("-n 4 -x", "4", "-x"),
        ("-n4 a.py --numprocesses=auto -k 'not n'", "auto", "a.py -k 'not n'"),
        ("-knorm --no-header --num -- -n 2", None, "-knorm --no-header --num -- -n 2"),
    ],
)
def test_the_number_of_workers_is_taken_out_of_pytests_arguments(args, workers, rest):
    assert take_workers(shlex.split(args)) == (workers, shlex.split(rest))


@pytest.mark.parametrize(("parse", "flag"), [(parse_posargs, "--suite"), (take_workers, "-n")])
def test_an_option_without_its_value_is_named(parse, flag):
    with pytest.raises(KernelmatrixError, match=flag):
        parse(["-x", flag])
