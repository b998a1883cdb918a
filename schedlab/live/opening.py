"""Says at which moment a live view opens paused, and what the page tells its reader."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Opening:
    #: The run goes to this time, in seconds.
    at: float = 0.0
    #: If this names a scheduling event, such as "Rejected", the run then goes on to the next event of that name.
    event: str = ""
    #: If this is set, the event must be about this pod, or about a pod of this workload.
    pod: str = ""
    #: The page shows these two above its controls.
    title: str = ""
    text: str = ""
