"""Congestion controls. Each is one module with `STATE`, `on_start`, `on_ack` and `on_loss`."""

from ttpoe.congestion.loader import Control, ControlError, load

__all__ = ["Control", "ControlError", "load"]
