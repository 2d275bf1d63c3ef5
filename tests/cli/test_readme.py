"""The command output that the README shows."""

import re
from pathlib import Path

import pytest

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["compare", "derive"])
def test_readme_shows_the_real_output(run, name):
    command, expected = re.search(rf"```console\n\$ symctmc ({name} [^\n]*)\n(.*?)```", README, re.DOTALL).groups()
    assert run(command).split() == expected.split()
