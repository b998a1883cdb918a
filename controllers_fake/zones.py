"""How fast a zone's dead nodes may lose their pods."""

from collections.abc import Mapping

#: Region and zone.
Zone = tuple[str, str]

NORMAL_RATE, SLOW_RATE = 0.1, 0.01
UNHEALTHY_SHARE, LARGE_ZONE = 0.55, 50


def eviction_rates(sizes: Mapping[Zone, int], down: Mapping[Zone, int]) -> dict[Zone, float]:
    """Nodes a second, for each zone that has any down. When many fail at once, the fault may not be theirs."""
    if all(down.get(zone, 0) == size for zone, size in sizes.items()):
        return dict.fromkeys(down, 0.0)

    def rate(count: int, size: int) -> float:
        if count == size or count <= 2 or count / size < UNHEALTHY_SHARE:
            return NORMAL_RATE
        return SLOW_RATE if size > LARGE_ZONE else 0.0

    return {zone: rate(count, max(count, sizes[zone])) for zone, count in down.items()}
