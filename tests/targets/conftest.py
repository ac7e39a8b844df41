import pytest


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("evalrun.targets.caller.FIRST_WAIT", 0.001)
    monkeypatch.setattr("evalrun.targets.caller.QUOTA_PERIOD", 0.01)
