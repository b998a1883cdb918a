"""These tests run against a real Mosquitto broker on loopback."""

import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import time

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

import schedlab
from tests.lab import COMMAND, ROOT, Finished, pool

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not MOSQUITTO and not os.environ.get("CI"), reason="mosquitto is not installed")


class Mosquitto:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self.config = folder / "mosquitto.conf"
        self.config.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\n")

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=subprocess.DEVNULL)
        self.received = queue.Queue()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda client, data, message: self.received.put((message.topic, message.payload))
        while True:
            try:
                self.client.connect("127.0.0.1", self.port)
                break
            except ConnectionError:
                assert self.process.poll() is None
                time.sleep(0.02)
        self.client.subscribe("lab/#")
        self.client.loop_start()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.client.disconnect()
            self.client.loop_stop()

    def next_message(self, subtopic):
        while True:
            topic, payload = self.received.get(timeout=30)
            if topic == f"lab/{subtopic}":
                return json.loads(payload)

    def send_command(self, command):
        self.client.publish("lab/command", command if isinstance(command, str) else json.dumps(command))
        return self.next_message("reply")


@pytest.fixture
def broker(tmp_path):
    mosquitto = Mosquitto(tmp_path)
    yield mosquitto
    mosquitto.stop()


@pytest.mark.parametrize("runtime", ["sim", "grpc"])
def test_commands_control_a_run_across_a_brokers_restart_and_are_kept_for_replay(broker, tmp_path, runtime):
    broker.start()
    broker.client.publish("lab/command", json.dumps({"load": {"name": "stale"}}), retain=True, qos=1).wait_for_publish()
    experiment = {
        "duration": "1h",
        "nodes": [pool()],
        "mqtt": {"url": broker.url, "topic": "lab"},
        "timeline": [{"load": {"name": "web"}}],
    }
    (tmp_path / "cluster.yaml").write_text(json.dumps(experiment))
    process = subprocess.Popen([*COMMAND, "run", f"--runtime={runtime}", "--out=out"], cwd=tmp_path)
    try:
        assert broker.next_message("events/PodBound")["node"] == "n-0"
        reply = broker.send_command({"id": 7, "scale": {"deployment": "web-0", "replicas": 3}})
        assert reply["id"] == 7
        assert reply["ok"] is True
        refusals = {
            "names a file": {"apply": "cluster.yaml"},
            '"web-0"': {"rollout": {"deployment": "web-1"}},
            "not valid": "{[",
            "unknown key": {"scheduler": {}},
            "no step is named": {"heal": "outage"},
            "more than 10,000 nodes": {"resize": {"pool": "n", "count": 10_001}},
        }
        for advice, command in refusals.items():
            assert advice in broker.send_command(command)["error"]
        broker.stop()
        broker.start()
        broker.next_message("summary")
        assert broker.send_command({"load": {"name": "late"}})["ok"]
        assert broker.send_command({"name": "grow", "resize": {"pool": "n", "count": 2, "delay": "1s"}})["ok"]
        assert broker.send_command({"after": "grow", "load": {"name": "last"}})["ok"]
        while broker.next_message("summary")["pods"]["running"] < 5:
            pass
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    run = Finished(tmp_path / "out")
    assert run["mqtt.commands"] == 4
    assert run["mqtt.connections"] == 2
    assert schedlab.run(tmp_path / "out", runtime="sim", settings={"mqtt": None}).pods.running == 5


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_a_faulty_broker_does_not_change_a_run_and_the_loss_is_counted(broker, fault):
    if fault == "frozen":
        broker.start()
        broker.process.send_signal(signal.SIGSTOP)
    result = schedlab.run(ROOT / "cluster.yaml", settings={"mqtt": {"url": broker.url, "commands": False}})
    assert result.digest == schedlab.run(ROOT / "cluster.yaml").digest
    assert result["mqtt.published"] == 0
    assert result["mqtt.dropped"] > 0
