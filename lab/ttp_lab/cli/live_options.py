"""The options that the commands for live fabrics share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Fabric = Annotated[
    str | None, Option(metavar="NAME", help="Which running fabric, if there are several.", show_default=False)
]
Url = Annotated[
    str | None, Option("--url", metavar="URL", help="Ask the controller with this dashboard address instead.")
]
Plane = Annotated[
    int | None, Option(metavar="N", min=1, help="Only this plane's controller, if there are several planes.")
]
Dashboard = Annotated[
    str | None,
    Option(
        metavar="HOST:PORT",
        help="Where to serve the dashboard, API and metrics, or off. Default: 127.0.0.1:8420, or else a "
        "free port.",
    ),
]
TokenFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="The dashboard's controls and the API's commands need the token in this file. Default: the "
        "variable TTPFABRIC_API_TOKEN, which sudo drops.",
    ),
]
Collector = Annotated[
    str | None,
    Option(metavar="HOST[:PORT]", help="Also send each INT report there, over UDP. Default port: 32766."),
]
