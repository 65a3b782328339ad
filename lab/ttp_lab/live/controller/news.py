"""What a controller has seen and decided lately, for the record of a run."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from ttp_controller.config import End
from ttp_controller.decisions import Decision
from ttp_lab.errors import NoAnswerError
from ttp_lab.live.controller.control import PROBE_S, in_charge
from ttp_lab.live.system.state import Claim
from ttp_lab.results.path_records import PathRecord


@dataclass(frozen=True)
class News:
    """Decisions and paths are those since the last news. Ports with nothing to report are left out."""

    decisions: list[Decision] = field(default_factory=list)
    queue_frames: list[tuple[End, int]] = field(default_factory=list)
    dropped_frames: list[tuple[End, int]] = field(default_factory=list)
    trimmed_frames: dict[str, int] = field(default_factory=dict)
    path_records: list[PathRecord] = field(default_factory=list)
    #: When it was gathered.
    time_ns: int = 0


_NEWS = TypeAdapter(News)


def news_of(claim: Claim, plane: int, since_ns: int, with_paths: bool) -> News:
    """No news while there is no controller."""
    try:
        news = in_charge(claim, plane, PROBE_S).query("news", since_ns=since_ns, with_paths=with_paths)
        return _NEWS.validate_python(news)
    except NoAnswerError:
        return News()
