"""No congestion control, as in the specification: a window that sustains line rate, whatever happens."""

from ttpoe.congestion.record import LinkView


def on_start(link: LinkView) -> None:
    link.window, link.rate = link.full_window, 1.0


def on_ack(link: LinkView) -> None:
    link.window = link.full_window


def on_loss(link: LinkView) -> None:
    pass
