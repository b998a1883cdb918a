"""Against a real Mosquitto."""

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
        self.url, self.config, self.process = f"mqtt://127.0.0.1:{self.port}", folder / "mosquitto.conf", None
        self.config.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\n")

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=subprocess.DEVNULL)
        self.client, self.heard = Client(CallbackAPIVersion.VERSION2), queue.Queue()
        self.client.on_message = lambda client, data, message: self.heard.put((message.topic, message.payload))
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

    def next_on(self, subtopic):
        while (message := self.heard.get(timeout=30))[0] != f"lab/{subtopic}":
            pass
        return json.loads(message[1])

    def ask(self, command):
        self.client.publish("lab/command", command if isinstance(command, str) else json.dumps(command))
        return self.next_on("reply")


@pytest.fixture
def broker(tmp_path):
    yield (mosquitto := Mosquitto(tmp_path))
    mosquitto.stop()


@pytest.mark.parametrize("runtime", ["sim", "grpc"])
def test_commands_steer_a_run_across_a_brokers_restart_and_are_kept_for_replay(broker, tmp_path, runtime):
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
        assert broker.next_on("events/PodBound")["node"] == "n-0"
        assert (
            broker.ask({"id": 7, "scale": {"deployment": "web-0", "replicas": 3}}).items()
            >= {"id": 7, "ok": True}.items()
        )
        refusals = {
            "names a file": {"apply": "cluster.yaml"},
            '"web-0"': {"rollout": {"deployment": "web-1"}},
            "not valid": "{[",
            "unknown key": {"scheduler": {}},
        }
        for advice, command in refusals.items():
            assert advice in broker.ask(command)["error"]
        broker.stop()
        broker.start()
        broker.next_on("summary")
        assert broker.ask({"load": {"name": "late"}})["ok"]
        while broker.next_on("summary")["pods"]["running"] < 4:
            pass
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert (Finished(tmp_path / "out")["mqtt.commands"], Finished(tmp_path / "out")["mqtt.connections"]) == (2, 2)
    assert schedlab.run(tmp_path / "out", runtime="sim", settings={"mqtt": None}).pods.running == 4


@pytest.mark.parametrize("trouble", ["down", "frozen"])
def test_a_broker_in_trouble_does_not_change_a_run_and_the_loss_is_counted(broker, trouble):
    if trouble == "frozen":
        broker.start()
        broker.process.send_signal(signal.SIGSTOP)
    result = schedlab.run(ROOT / "cluster.yaml", settings={"mqtt": {"url": broker.url, "commands": False}})
    assert result.digest == schedlab.run(ROOT / "cluster.yaml").digest
    assert result["mqtt.published"] == 0 < result["mqtt.dropped"]
