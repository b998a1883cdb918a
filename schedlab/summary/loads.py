"""Tells which `load` step an object comes from."""


class Loads:
    def __init__(self) -> None:
        #: These are the names of the loads, as an ordered set. It grows if steps are added during the run.
        self.names: dict[str, None] = {}
        self._by_object: dict[tuple[str, str], str] = {}
        #: Arrivals are too many to list. So these are by kind, and by the key without its number.
        self._by_series: dict[tuple[str, str], str] = {}

    def add(self, name: str) -> None:
        self.names[name] = None

    def add_object(self, kind: str, key: str, name: str) -> None:
        self._by_object[kind, key] = name

    def add_series(self, kind: str, namespace: str, name: str) -> None:
        self._by_series[kind, f"{namespace}/{name}"] = name

    def of(self, kind: str, key: str) -> str:
        """Return the name of the load that made an object, or ""."""
        name = self._by_object.get((kind, key), "")
        if name or not self._by_series:
            return name
        series, _, number = key.rpartition("-")
        return self._by_series.get((kind, series), "") if number.isdecimal() else ""
