"""Which cable slowed a job's step. A step ends with its slowest TTP link, so that one's waits decide."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ttp_input.units import format_time

#: A queue that is shorter on average is the ordinary meeting of frames.
QUEUE_FRAMES = 2
MOST_TROUBLES = 8

Cable = TypeVar("Cable", bound=Hashable)
#: Each one's cable, latency in microseconds and queue.
Hops = Iterable[tuple[Cable, int, int]]


def blame(
    link: str,
    chosen_for: str,
    reports: Sequence[tuple[int, Hops[Cable]]],
    faults: Mapping[Cable, str],
    cable_name: Callable[[Cable], str],
    others_on: Callable[[Cable], Iterable[str]],
    troubles: Sequence[str],
    unsure: Collection[Cable] = (),
    readings: Sequence[Hops[Cable]] = (),
) -> dict[str, Any]:
    """`link` is the job's slowest TTP link. A fault that it met outweighs any queue.

    Each of its `reports` is a lane and its hops. `readings` are its path's queues at other times.
    `others_on` gives the job of each other TTP link on a cable. `troubles` are the step's faults, in words.
    The `unsure` are those of the `faults` that it may have left in time.
    """
    lanes = len({lane for lane, _ in reports} - {0})
    waited_us, queued_frames, samples = Counter[Cable](), Counter[Cable](), Counter[Cable]()
    paths = [*(hops for _, hops in reports), *readings]
    for (cable, latency_us, frames), times in Counter(hop for hops in paths for hop in hops).items():
        waited_us[cable] += times * latency_us
        queued_frames[cable] += times * frames
        # A write ends with its slowest lane, so a cable is judged by the frames that crossed it.
        samples[cable] = samples[cable] + times if lanes else len(paths)
    queued = [cable for cable in samples if queued_frames[cable] >= QUEUE_FRAMES * samples[cable]]
    suspects = list(dict.fromkeys([*faults, *queued]))
    suspects.sort(
        key=lambda cable: (cable not in faults, cable in unsure, -waited_us[cable], -queued_frames[cable])
    )
    cables = [
        {
            "cable": cable_name(cable),
            "fault": faults.get(cable, ""),
            "may_have_left": cable in unsure,
            "mean_wait_s": waited_us[cable] / max(1, samples[cable]) / 1e6,
            "mean_queue_frames": queued_frames[cable] / max(1, samples[cable]),
            "share_of_wait": waited_us[cable] / max(1, waited_us.total()),
            "shared_with": dict(Counter(others_on(cable)).most_common()),
        }
        for cable in suspects
    ]
    return {
        "last_link": link,
        "reports": len(reports),
        "lanes": lanes,
        "cables": cables,
        "troubles": list(troubles[:MOST_TROUBLES]),
        "verdict": _verdict(link, chosen_for, len(reports), lanes, cables),
    }


def _verdict(link: str, chosen_for: str, reports: int, lanes: int, cables: Sequence[dict[str, Any]]) -> str:
    if not cables and not reports:
        return f"{link} {chosen_for}, and no report tells of its path."
    if not cables:
        seen = f"its {reports:,} reports show" if reports > 1 else "its one report shows"
        where = f" on the {lanes} of its lanes that were sampled" if lanes > 1 else ""
        return f"No cable was seen to slow it: {link} {chosen_for}, and {seen} no queue or fault{where}."
    worst = cables[0]
    if worst["may_have_left"]:
        seen = f"{link}, which {chosen_for}, was reported there earlier"
        return f"{worst['cable']} was {worst['fault']}. {seen}, and no report tells when it left."
    if worst["fault"]:
        where = "a lane" if lanes else "the path"
        return f"{worst['cable']} was {worst['fault']}, on {where} of {link}, which {chosen_for}."
    others = sum(worst["shared_with"].values())
    return (
        f"{worst['cable']} slowed it most: {link} {chosen_for}, and its frames waited "
        f"{format_time(worst['mean_wait_s'])} there, with {others} other TTP link{'s' * (others != 1)}."
    )
