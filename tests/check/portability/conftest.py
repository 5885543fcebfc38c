import os
from pathlib import Path

import pytest

from vkcompute.check._portability import _oclgrind


@pytest.fixture
def needs():
    """Takes the reason why a tool is missing, if it is: a failure in CI, and a skip elsewhere."""

    def need(reason):
        if reason:
            (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(reason)

    return need


@pytest.fixture
def tools(needs):
    release = Path("/etc/debian_version")
    if (reason := _oclgrind.missing()) and release.exists() and release.read_text().startswith("13"):
        pytest.skip(reason)  # Debian 13 has no package of it
    needs(reason)
