"""The pytest plugin: a test that takes the `vkc_device` fixture runs once on each device."""

import pytest

from vkcompute.errors import Error
from vkcompute.runtime import Device, registry

_CHOSEN = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("vkcompute").addoption(
        "--vkc-device", metavar="IDS", help="the devices or APIs for vkc_device, such as vulkan:0,cuda (default: all)"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "vkc_device" in metafunc.fixturenames:  # no driver is loaded for a project that never asks
        try:
            ids = [device.id for device in registry.several(metafunc.config.getoption("vkc_device"))]
        except Error as error:  # it fails the tests that want a device, and no other
            metafunc.parametrize("vkc_device", [pytest.param(error, id="none")], indirect=True)
            return
        metafunc.config.stash[_CHOSEN] = ids
        metafunc.parametrize("vkc_device", ids, indirect=True)


@pytest.fixture
def vkc_device(request: pytest.FixtureRequest) -> Device:
    """Each device in turn."""
    if isinstance(request.param, Error):
        pytest.fail(f"vkcompute: {request.param}", pytrace=False)
    return registry.device(request.param)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if len(ids := config.stash.get(_CHOSEN, [])) == 1:
        terminalreporter.write_line(f"vkcompute: {ids[0]} was the only device, so nothing was cross-checked")
