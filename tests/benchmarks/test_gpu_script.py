"""How benchmarks/gpu.py runs its sections and reports them, on the CPU."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"


def run_script(folder, *arguments):
    """With an empty clip and no downloaded weights, which the motion decoder does without."""
    (folder / "clip.mp4").touch()
    command = [sys.executable, SCRIPT, folder / "clip.mp4", "--weights-dir", folder, "--device", "cpu", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_checks_that_pass_end_in_a_table_and_success(tmp_path):
    done = run_script(tmp_path, "motion")
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[-1] == "| motion | logits | 0 | 0.001 | ok |"


def test_a_section_that_fails_prints_its_traceback_and_the_rest_go_on(tmp_path):
    done = run_script(tmp_path, "detector", "motion")
    assert done.returncode == 1
    assert "Traceback" in done.stdout
    assert "| detector | exit status | 1 | 0 | FAILED |" in done.stdout
    assert done.stdout.count("| ok |") == 3


def test_a_section_is_stopped_at_its_limit_and_says_where_it_was(tmp_path):
    done = run_script(tmp_path, "motion", "--limit", "0.05")
    assert done.returncode == 1
    assert all(words in done.stdout for words in ("Timeout", "in run_section", "FAILED"))
