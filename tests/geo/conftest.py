import dataclasses

import pytest


@pytest.fixture(params=["as it is", "no float64"])
def either_precision(request, device, monkeypatch):
    """The device, and the device with float64 switched off."""
    if request.param == "no float64":
        monkeypatch.setattr(device, "_info", dataclasses.replace(device._info, features=device.features - {"float64"}))
    return device
