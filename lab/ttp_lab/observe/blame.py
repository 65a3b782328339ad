"""Which cable slowed a job's step. A step ends with its slowest TTP link, so that one's waits decide."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ttp_controller.config import End
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.telemetry.traffic import link_name
from ttp_input.units import format_time
from ttp_lab.results.measurements import PathRecord

#: A queue that is shorter on average is the ordinary meeting of frames.
QUEUE_FRAMES = 2
MOST_TROUBLES = 8


def blame(
    last: LinkKey,
    path_records: Sequence[PathRecord],
    job_of: Callable[[LinkKey], str],
    cable_name: Callable[[End], str],
    troubles: Sequence[str],
    fault_at: Callable[[End], str],
    chosen_for: str = "finished last",
) -> dict[str, Any]:
    """`last` is the job's slowest TTP link. A fault on its path outweighs any queue.

    The rest is of the step: all jobs' path records, the faults in words, and a word for a broken cable.
    """
    own = [path_record for path_record in path_records if path_record.link == last]
    lanes = len({path_record.lane for path_record in own} - {0})
    waited_us, queued_frames, samples = Counter[End](), Counter[End](), Counter[End]()
    for hop, times in Counter(hop for path_record in own for hop in path_record.hops).items():
        waited_us[hop.end] += times * hop.latency_us
        queued_frames[hop.end] += times * hop.queue_frames
        # A write ends with its slowest lane, so a cable is judged by the frames that crossed it.
        samples[hop.end] = samples[hop.end] + times if lanes else len(own)
    suspects = [
        end for end in waited_us if fault_at(end) or queued_frames[end] >= QUEUE_FRAMES * samples[end]
    ]
    suspects.sort(key=lambda end: (not fault_at(end), -waited_us[end], -queued_frames[end]))
    users: dict[End, set[LinkKey]] = {end: set() for end in suspects}
    for link, hops, *_ in path_records:
        for switch, port, _, _ in hops:
            if (switch, port) in users and link != last:
                users[switch, port].add(link)
    cables = [
        {
            "cable": cable_name(end),
            "fault": fault_at(end),
            "mean_wait_s": waited_us[end] / samples[end] / 1e6,
            "mean_queue_frames": queued_frames[end] / samples[end],
            "share_of_wait": waited_us[end] / max(1, waited_us.total()),
            "shared_with": dict(Counter(map(job_of, sorted(users[end]))).most_common()),
        }
        for end in suspects
    ]
    return {
        "job": job_of(last),
        "last_link": link_name(last),
        "reports": len(own),
        "lanes": lanes,
        "cables": cables,
        "troubles": list(troubles[:MOST_TROUBLES]),
        "verdict": _verdict(link_name(last), chosen_for, len(own), lanes, cables),
    }


def _verdict(link: str, chosen_for: str, reports: int, lanes: int, cables: Sequence[dict[str, Any]]) -> str:
    if not reports:
        return f"{link} {chosen_for}, and no report tells of its path."
    if lanes and not cables:
        seen = f"the {lanes} of its lanes that were" if lanes > 1 else "the one of its lanes that was"
        return f"No cable was seen to slow it: {link} {chosen_for}, and {seen} sampled met no queue or fault."
    if not cables:
        return f"No cable slowed it: {link} {chosen_for}, and met no queue or fault."
    worst = cables[0]
    if worst["fault"]:
        where = "a lane" if lanes else "the path"
        return f"{worst['cable']} was {worst['fault']}, on {where} of {link}, which {chosen_for}."
    others = sum(worst["shared_with"].values())
    return (
        f"{worst['cable']} slowed it most: {link} {chosen_for}, and its frames waited "
        f"{format_time(worst['mean_wait_s'])} there, with {others} other TTP link{'s' * (others != 1)}."
    )
