"""Records the scenarios with the real components: `python -m tests.verifying.record [NAME ...]`.

It needs the Kubernetes binaries. It prints each difference from the model, and keeps the recording in any case.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import msgspec

from schedlab.running.folder import EXPERIMENT
from schedlab.studies.trials import map_in_workers
from schedlab.verifying.observation import Observation
from schedlab.verifying.verdict import RECORDING, verify_experiment

SCENARIOS = Path(__file__).parent / "scenarios"
NAMES = sorted(path.stem for path in SCENARIOS.glob("*.yaml"))
JOBS = 8


def folder_with(name, parent):
    folder = parent / name
    folder.mkdir()
    shutil.copy(SCENARIOS / f"{name}.yaml", folder / EXPERIMENT)
    return folder


def recording_of(name):
    return msgspec.json.decode((SCENARIOS / f"{name}.json").read_bytes(), type=Observation)


def main(names):
    with tempfile.TemporaryDirectory() as scratch:
        folders = [folder_with(name, Path(scratch)) for name in names]
        for folder, verdict in zip(folders, map_in_workers(verify_experiment, folders, JOBS), strict=True):
            shutil.copy(folder / f"real-{verdict.tries}" / RECORDING, SCENARIOS / f"{folder.name}.json")
            print(folder.name, "differs" if verdict.differences else "agrees", f"in try {verdict.tries}")
            for difference in verdict.differences + verdict.undecided + verdict.unconfirmed:
                print("  ", difference)


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
