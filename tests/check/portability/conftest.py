import os

import pytest

from vkcompute.check._portability import _compilers, _runs


@pytest.fixture
def needs():
    """Takes the reason why a tool is missing, if it is: a failure in CI, and a skip elsewhere."""

    def need(reason):
        if reason:
            (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(reason)

    return need


@pytest.fixture
def without_compilers(monkeypatch):
    monkeypatch.setattr(_compilers, "compile_all", lambda *_: None)


@pytest.fixture
def only_the_simulator(monkeypatch, without_compilers):
    monkeypatch.setattr(_runs, "targets", lambda _: [])
