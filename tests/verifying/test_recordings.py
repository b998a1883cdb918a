"""The model is compared with recorded runs of the real components. These tests need no binaries."""

import pytest

from schedlab.verifying.comparison import LEAST_AVAILABLE
from schedlab.verifying.playing import load_for_model
from schedlab.verifying.verdict import compare_with_model
from tests.verifying import planted
from tests.verifying.record import NAMES, folder_with, recording_of


def differences(name, tmp_path):
    return compare_with_model(load_for_model(folder_with(name, tmp_path)), recording_of(name)).differences


@pytest.mark.parametrize("name", NAMES)
def test_the_model_agrees_with_the_recording(name, tmp_path):
    assert differences(name, tmp_path) == []


def test_a_rollout_that_trusts_a_stale_status_is_found(tmp_path, monkeypatch):
    planted.trust_a_stale_status(monkeypatch)
    [dip] = [each for each in differences("rollout", tmp_path) if each.aspect == LEAST_AVAILABLE]
    assert dip.subject == "Deployment default/web-0"
    assert int(dip.model) < int(dip.real) == 32


def test_a_hint_that_never_wakes_is_found(tmp_path, monkeypatch):
    planted.never_wake_for_room(monkeypatch)
    first = differences("wake-ups", tmp_path)[0]
    assert first.subject == "Deployment default/big-0"
    assert "until 8.5s, when NodeUpdate woke it" in first.model
    assert "PodDelete woke it" in first.real


def test_a_dip_is_found_although_the_first_run_has_none(tmp_path, monkeypatch):
    planted.trust_a_stale_status(monkeypatch)
    [dip] = differences("rate-limited-rollout", tmp_path)
    assert (dip.aspect, dip.model, dip.real) == (LEAST_AVAILABLE, "39, with another seed", "40")
