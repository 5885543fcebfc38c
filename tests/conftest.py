"""Every test runs under the validation layer, with its own cache folder, and any message from the layer fails it."""

import logging
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import vkcompute as vkc

CI = os.environ.get("CI", "").lower() in ("true", "1")
os.environ.setdefault("VKCOMPUTE_VALIDATE", "1")


def pytest_configure(config):
    if "VKCOMPUTE_CACHE" not in os.environ:
        folder = os.environ["VKCOMPUTE_CACHE"] = tempfile.mkdtemp(prefix="vkcompute-cache-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_report_header():
    return [f"device {found.id}: {found.name}, {found.driver}" for found in vkc.devices()]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", [found.id for found in vkc.devices()], indirect=True)


@pytest.fixture
def device(request):
    return vkc.device(request.param)


@pytest.fixture(autouse=True)
def validation_messages():
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logger = logging.getLogger("vkcompute.validation")
    logger.addHandler(handler)
    yield messages
    for found in vkc.devices():
        if found._opened:
            found.synchronize()
    logger.removeHandler(handler)
    assert not messages, "\n".join(messages[:5])


@pytest.fixture(scope="session")
def data():
    """The folder of public test files, which are not part of the project."""
    folder = os.environ.get("VKCOMPUTE_TEST_DATA")
    if not folder:
        pytest.skip("VKCOMPUTE_TEST_DATA does not name the folder of test files")
    return Path(folder).resolve()
