"""Each control against one queue: what its paper shows, and what all of them owe."""

import ctypes
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.endpoint.bench import FAST, MS, Bottleneck, jain
from ttpoe import CONGESTION_CONTROLS, congestion
from ttpoe.congestion.record import control_record
from ttpoe.settings import Settings
from ttpoe.wire import FULL_FRAME_BITS

SLOW = Settings(200 * FULL_FRAME_BITS, base_rtt_ns=10e6, buffer_frames=64, counting="packets", max_links=256)
#: A quarter of FAST's frames in flight and in the buffer, so that a round trip takes the test less time.
SMALL = replace(FAST, base_rtt_ns=3150, buffer_frames=128)
ROUND = 44  # frames
SCALES = pytest.mark.parametrize("scale", [SMALL, SLOW], ids=["100G", "200 frames/s"])
EXAMPLE = Path(__file__).parents[2] / "examples" / "aimd.py"
NEVER_MARKS = (2, 2)


def busy(cc, senders, scale=SMALL, started=None, **options):
    network = Bottleneck(replace(scale, cc=str(cc)), senders, **options)
    for link in network.links[:started]:
        link.send(1 << 40)
    return network


def control(link):
    dtype = control_record(())
    return np.frombuffer(ctypes.string_at(int(link.record["control"]), dtype.itemsize), dtype, 1)[0]


@SCALES
@pytest.mark.parametrize("cc", CONGESTION_CONTROLS)
def test_a_lone_link_runs_at_line_rate_from_its_first_frame(cc, scale):
    network = busy(cc, 1, scale)
    network.shares(1000)
    assert network.links[0].counters.sent_frames >= (930 if cc == "hpcc" else 1000)


@SCALES
@pytest.mark.parametrize("cc", ["ecn", "dcqcn", "timely", "hpcc", EXAMPLE])
def test_an_incast_settles_with_a_busy_cable_no_loss_and_nobody_starved(cc, scale):
    network = busy(cc, 12, scale)
    network.shares(4000)
    drops, shares = network.drops, network.shares(4000)
    assert (network.drops, shares.sum() > 0.8, shares.min() > 0.01) == (drops, True, True)
    assert np.mean(network.depths) < scale.buffer_frames / 4


@pytest.mark.parametrize("seed", range(4))
def test_ecn_shares_a_cable_evenly_when_windows_are_under_one_frame(seed):
    network = busy("ecn", 24, SLOW, seed=seed)
    network.shares(4000)
    shares = network.shares(4000)
    assert (jain(shares) > 0.9, shares.min() > 0.4 / 24) == (True, True)


@pytest.mark.parametrize("cc", ["ecn", "fixed", "dcqcn"])
def test_a_link_that_was_put_on_a_detour_while_it_rested_still_runs_at_line_rate(cc):
    network = busy(cc, 1, FAST, started=0)
    network.links[0].send(300 * 1024)
    network.run(MS)
    network.one_way_ps = network.one_way_ps * 8 // 6
    network.links[0].send(1 << 40)
    network.shares(1600)  # about eight round trips, to tell the detour from a queue
    assert network.shares(1000)[0] > 0.99


def test_fixed_keeps_losing_frames_in_that_incast():
    network = busy("fixed", 12)
    network.shares(4000)
    drops = network.drops
    network.shares(4000)
    assert network.drops > drops + 1000


@pytest.mark.parametrize("trim", [True, False])
def test_an_incast_that_overflows_its_buffer_needs_no_timeout(trim):
    network = busy("ecn", 30, trim=trim)
    network.shares(3000)
    counters = [link.counters for link in network.links]
    assert sum(each.timeouts for each in counters) == 0 < sum(each.replayed_frames for each in counters)


def test_ecn_fits_more_links_than_the_path_and_its_buffer_hold_frames():
    network = busy("ecn", 100, replace(SMALL, base_rtt_ns=1000, buffer_frames=64))
    network.shares(8000)
    drops, shares = network.drops, network.shares(8000)
    assert (network.drops == drops, shares.sum() > 0.97, shares.min() > 0) == (True, True, True)


def test_ecn_is_back_at_line_rate_within_six_round_trips_of_leaving_a_shared_cable():
    network = busy("ecn", 3)
    network.shares(50 * ROUND)
    assert network.shares(10 * ROUND) == pytest.approx([1 / 3] * 3, abs=0.06)
    network.bypassing.add(network.links[0].host.node)
    network.shares(6 * ROUND)
    assert network.shares(ROUND)[0] > 0.97


def test_ecn_evens_out_shares_within_twenty_round_trips_of_a_newcomer():
    network = busy("ecn", 3, FAST, started=2)
    network.shares(15 * 4 * ROUND)
    network.links[2].send(1 << 40)
    network.shares(20 * 4 * ROUND)
    assert network.shares(5 * 4 * ROUND).min() > 0.85 / 3


def test_ecn_overflows_the_buffer_in_only_the_first_step_of_a_repeated_incast():
    network, drops = busy("ecn", 8, started=0), []
    for _ in range(3):
        for link in network.links:
            link.send(400 * 1024)
        network.run(MS)
        drops.append(network.drops)
    assert drops[0] == drops[2] > 0


def test_ecn_starts_at_line_rate_again_after_a_step_that_was_only_marked():
    network = busy("ecn", 3, started=0)
    for link in network.links:
        link.send(300 * 1024)
    network.run(MS)
    before = network.links[0].counters.sent_frames
    network.links[0].send(1 << 30)
    network.shares(100)
    assert network.links[0].counters.sent_frames - before >= 100


def test_dcqcn_halves_at_its_first_mark_and_recovers_half_the_way_at_each_tick():
    network = busy("dcqcn", 1, ramp=(-1, -1))
    while control(network.links[0])["rate"] == 1:
        network.shares(1)
    network.ramp, rates = NEVER_MARKS, []
    for _ in range(18 * ROUND):
        rates.append(control(network.links[0])["rate"])
        network.shares(1)
    assert list(dict.fromkeys(rates)) == [0.5, 0.75, 0.875, 0.9375, 0.96875]


def test_dcqcn_raises_its_target_only_after_five_steps_of_fast_recovery():
    network = busy("dcqcn", 1, ramp=(-1, -1))
    while control(network.links[0])["rate"] >= 0.5:
        network.shares(1)
    network.ramp, rates = NEVER_MARKS, []
    for _ in range(26 * ROUND):
        rates.append(control(network.links[0])["rate"])
        network.shares(1)
    steps = np.array(list(dict.fromkeys(rates)))
    targets = 2 * steps[1:] - steps[:-1]
    assert targets[:6] == pytest.approx([0.5] * 5 + [0.501])


def test_dcqcn_gives_a_latecomer_its_share():
    network = busy("dcqcn", 2, started=1)
    network.shares(20 * ROUND)
    network.links[1].send(1 << 40)
    network.shares(100 * ROUND)
    shares = network.shares(200 * ROUND)
    assert jain(shares) > 0.95 and shares.sum() > 0.85


def test_timely_needs_no_marks_to_keep_the_queue_short_and_the_cable_busy():
    network, uncontrolled = (busy(cc, 4, ramp=NEVER_MARKS) for cc in ("timely", "fixed"))
    network.shares(100 * ROUND), uncontrolled.shares(20 * ROUND), uncontrolled.shares(20 * ROUND)
    shares = network.shares(100 * ROUND)
    assert shares.sum() > 0.95 and jain(shares) > 0.9
    assert np.percentile(network.depths, 99) < np.median(uncontrolled.depths) / 3


def test_hpcc_holds_the_cable_at_95_percent_with_almost_no_queue():
    network = busy("hpcc", 4, ramp=NEVER_MARKS)
    network.shares(10 * ROUND)
    assert network.shares(50 * ROUND).sum() == pytest.approx(0.95, abs=0.03)
    assert np.percentile(network.depths, 95) < 4


def test_hpcc_takes_up_freed_capacity_in_round_trips_where_dcqcn_takes_hundreds():
    def share_after_the_other_left(cc):
        network = busy(cc, 2)
        network.shares(150 * ROUND)
        network.bypassing.add(network.links[1].host.node)
        network.shares(10 * ROUND)
        return network.shares(5 * ROUND)[0]

    assert share_after_the_other_left("hpcc") > 0.9 > 0.7 > share_after_the_other_left("dcqcn")


def test_a_users_file_is_read_as_saved_and_an_edit_takes_effect(tmp_path):
    path = tmp_path / "My Control.PY"
    shutil.copy(EXAMPLE, path)
    assert busy(path, 1).shares(1000)[0] > 0.95
    edited = EXAMPLE.read_text().replace("link.rate = 1.0", "link.rate = 0.25")
    path.write_bytes(b"\xef\xbb\xbf" + edited.replace("\n", "\r\n").encode())
    assert busy(path, 1).shares(1000)[0] == pytest.approx(0.25, abs=0.02)


def test_a_control_that_answers_nonsense_slows_its_link_but_cannot_stop_it(tmp_path):
    path = tmp_path / "nonsense.py"
    path.write_text(
        EXAMPLE.read_text().replace("link.rate = 1.0", "link.rate = link.window = 0.0 / link.load")
    )
    network = busy(path, 1, started=0)
    message = network.links[0].send(5000)
    network.run(6 * SMALL.timeout_ps)
    assert message["done_bytes"] == 5000


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("def on_ack(link):", "def on_ack(link)", r"bad.py:15: expected ':'"),
        ("STATE = (", "import nowhere; STATE = (", r"bad.py:6: ModuleNotFoundError"),
        ("def on_loss", "def on_drop", r"bad.py: it must define on_loss\(link\)"),
        ("if link.marked", "if link.markd", r"bad.py:16: .*no field 'markd'"),
        ("link.saw_mark = 1", "link.seen = 1", r"bad.py:17: .*no field 'seen'"),
        ("link.rate = 1.0", "link.rate = open('x')", r"bad.py:11: on_start can't be compiled: .*open"),
        ("link.rate = 1.0", "link.rate = len([1, 2] * 3)", r"bad.py:\d+: on_start can't be compiled"),
        ("link.saw_mark = 1", "return 1", r"bad.py:\d+: on_ack can't be compiled"),
        ('("saw_mark",)', '("saw_mark")', "STATE must be a tuple"),
        ('("saw_mark",)', '("rate",)', "STATE names 'rate'"),
        ('("saw_mark",)', 'tuple("abcdefghijk")', "the limit is 10"),
    ],
)
def test_a_faulty_control_is_refused_with_its_file_line_and_cause(tmp_path, old, new, cause):
    (tmp_path / "bad.py").write_text(EXAMPLE.read_text().replace(old, new))
    with pytest.raises(congestion.ControlError, match=cause) as error:
        congestion.load(str(tmp_path / "bad.py"))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("name", "cause"), [("cubic", "use ecn, fixed"), ("missing.py", "No such file")])
def test_an_unknown_control_is_refused(name, cause):
    with pytest.raises(congestion.ControlError, match=cause):
        congestion.load(name)
