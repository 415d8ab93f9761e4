"""Fitting TR to the slices and to the time allowed.

The best sequences lie where the slices only just fit in a TR, or the scan only just fits its time. Next to
each such edge is a cliff, along which a search that had to hit TR by chance would make little headway.
"""

from typing import NamedTuple

from mrdesign.sequences.timing import Timing

_LARGEST_STRETCH = 1.3


class Room(NamedTuple):
    """What a request's plain bounds allow."""

    shortest_tr_s: float
    longest_tr_s: float
    longest_scan_s: float


def fit_tr(timing: Timing, room: Room) -> Timing:
    """`timing`, with TR a little longer if that saves a pass, and shorter if the scan would overrun."""
    hardware, tr, passes = timing.hardware, timing.tr, timing.passes
    if passes > 1 and timing.sequence.echo != "balanced":
        stretched = timing.shortest_tr(passes - 1)
        if stretched <= tr * min(_LARGEST_STRETCH, passes / (passes - 1)):
            tr, passes = stretched, passes - 1
    allowed = room.longest_scan_s / hardware.tick_s / (passes * timing.repetitions)
    if tr > allowed:
        tr = max(int(allowed), timing.shortest_tr(passes))
    if tr == timing.tr or not room.shortest_tr_s <= hardware.seconds(tr) <= room.longest_tr_s:
        return timing
    return timing.with_tr(tr)
