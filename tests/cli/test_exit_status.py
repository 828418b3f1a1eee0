"""Status 1 means a failed gate, and nothing else may pass for one."""

import errno
import sys

import pytest
import typer

from genfair.cli import app
from tests.views.made_up import rated


@pytest.fixture
def audit(cli, tmp_path):
    rated({"A": 0.8, "B": 0.4}).to_csv(tmp_path / "rated.csv", index=False)
    return lambda *flags: cli("audit", tmp_path / "rated.csv", "--by", "site", "--score", "rating", *flags)


def test_a_passed_gate_a_failed_one_and_bad_input(audit, tmp_path):
    assert audit("--out", tmp_path / "out").status == 0
    assert audit("--fail-on", "gap").status == 1
    assert audit("--fail-on", "nothing").status == audit("--no-such-flag").status == 2


@pytest.mark.parametrize(
    ("error", "status", "has_traceback"),
    [
        (RecursionError(), 3, True),
        (KeyError("bug"), 3, True),
        (ImportError("a broken install"), 3, True),
        (OSError(errno.EIO, "a failing disk"), 3, True),
        (BrokenPipeError(errno.EPIPE, "as under head"), 3, False),
        (EOFError(), 3, False),
        (MemoryError(), 2, False),
    ],
)
def test_no_crash_exits_as_a_failed_gate(audit, monkeypatch, error, status, has_traceback):
    def crash(*arguments, **options):
        raise error

    monkeypatch.setattr("genfair.auditing.audit.run_audit", crash)
    # After a broken pipe, Typer replaces both.
    monkeypatch.setattr(sys, "stdout", sys.stdout)
    monkeypatch.setattr(sys, "stderr", sys.stderr)
    outcome = audit("--fail-on", "gap")
    assert (outcome.status, "Traceback" in outcome.err) == (status, has_traceback)


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_each_command_has_help(cli, command):
    assert cli(command, "--help").status == 0
