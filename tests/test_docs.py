"""The code in the README, the docs and the examples runs, and prints what it says."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def snippets(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def output_of(*arguments, piped=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, input=piped, capture_output=True, text=True, check=True).stdout


def test_the_readme_example_works_when_piped_to_python():
    source = snippets("README.md")
    assert source.endswith(f"  # {output_of('-', piped=source)}")


@pytest.mark.parametrize("page", ["interface", "modes", "rules", "memory", "gpu"])
def test_the_claims_of_a_page_hold(page):
    source = snippets(f"docs/{page}.md")
    assert "assert" in source
    exec(compile(source, f"docs/{page}.md", "exec"), {"__name__": page})


def test_the_garch_example_recovers_its_parameters():
    lines = output_of(str(ROOT / "examples/fit_garch.py")).splitlines()[1:]
    assert len(lines) == 3
    for line in lines:
        found, true = map(float, re.findall(r"\d\.\d+", line))
        assert found == pytest.approx(true, abs=0.01)
