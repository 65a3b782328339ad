import json
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

import ttp_p4
from tests.dashboard.served import PATIENCE_S, SHAPE, served_fabric
from tests.scenario.command import ttpfabric
from tests.support import eventually
from ttp_controller.telemetry.reports import decode_report
from ttp_input.errors import InputError
from ttp_lab.observe.outlets import TOKEN_VARIABLE, Address, Outlets
from ttp_lab.observe.queries import DISCARD_REASONS
from ttp_lab.scenario.model import Tenant
from ttp_topologies.graph import host_mac

ODD_NAME = 'a "job" \\ [red]<b>{x}'
TO_ECMP = json.dumps({"routing": "ecmp"})


@pytest.fixture(scope="module")
def busy():
    """On one lane each, three hosts of a declared job send to h0 for ever, and h7 to h4 within a tenant."""
    with served_fabric(SHAPE, lanes=1, tenants=(Tenant("blue", (4, 7)),)) as served:
        phase = [{"src": f"h{src}", "dst": "h0", "bytes": 10**6} for src in (1, 3, 6)]
        served.ask("declare", job=ODD_NAME, phases=[phase])
        served.send([1, 3, 6, 7], [0, 0, 0, 4], seconds=3)
        yield served


def command(capsys, served, *arguments):
    outcome = ttpfabric(capsys, *arguments, "--url", served.url)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out) if "--json" in arguments else outcome.out


def path_of(served, src, dst):
    return [hop["switch"] for hop in served.ask("trace", src=src, dst=dst)["links"][0]["hops"]]


def test_status_shows_the_jobs_and_the_cable_that_queues(busy, capsys):
    status = command(capsys, busy, "status", "--json")
    assert (status["switches"], status["cables"], status["hosts"], status["sending_links"]) == (5, 6, 9, 4)
    assert status["busiest"][0]["cable"] == "leaf0:1 -> h0"
    rates_bps = {job["job"]: job["rate_bps"] for job in status["jobs"]}
    assert rates_bps == pytest.approx({ODD_NAME: 19e6, "undeclared": 19e6}, rel=0.25)
    assert ODD_NAME in command(capsys, busy, "status")


def test_trace_shows_each_hop_and_where_frames_wait(busy, capsys):
    (link,) = command(capsys, busy, "trace", "H3", "98:ed:5c:00:00:01", "--json")["links"]
    first, middle, last = link["hops"]
    assert (first["switch"], first["next"], last["next"]) == ("leaf1", middle["switch"], "h0")
    assert link["placed_on"] == ["leaf1", middle["switch"], "leaf0"]
    eventually(
        lambda: busy.ask("trace", src="h3", dst="h0")["links"][0]["hops"][2]["latency_s"] > 1e-3, PATIENCE_S
    )
    assert "placed it on this path" in command(capsys, busy, "trace", "h3", "h0")


def test_trace_says_where_and_why_frames_were_dropped(busy, capsys):
    frame = host_mac(0).to_bytes(6) + host_mac(4).to_bytes(6) + b"\x90\x00" + bytes(50)
    for _ in range(3):
        busy.do(lambda: busy.fabric.send("h4", frame))
    busy.wait(1)
    trace = command(capsys, busy, "trace", "h4", "h0", "--json")
    assert ("leaf1", 3, "other_tenant") in [(d["where"], d["frames"], d["reason"]) for d in trace["drops"]]
    assert "different tenants (blue, default)" in command(capsys, busy, "trace", "h4", "h0")


def test_every_reason_to_discard_has_its_words():
    assert DISCARD_REASONS.keys() == ttp_p4.load().constants("Drop").keys()


def test_blame_names_the_incasts_last_cable_and_clears_the_other_job(busy, capsys):
    (job,) = command(capsys, busy, "blame", ODD_NAME, "--json")["jobs"]
    assert (job["cables"][0]["cable"], job["cables"][0]["shared_with"]) == ("leaf0:1 -> h0", {ODD_NAME: 2})
    assert job["running"]
    assert "so far" in job["verdict"]
    assert "leaf0:1 -> h0" not in command(capsys, busy, "blame", "undeclared")


def test_blame_tells_steps_apart(served):
    served.send([1, 3, 6], 0, 500_000, seconds=3)
    served.send([3, 4, 6], 5, 500_000, seconds=3)
    cables = [served.ask("blame", step=step)["jobs"][0]["cables"][0]["cable"] for step in (0, -1)]
    assert cables == ["leaf0:1 -> h0", "leaf1:3 -> h5"]


def test_metrics_count_by_port_queue_vc_tenant_and_job(busy):
    def read():
        families = text_string_to_metric_families(busy.http("GET", "/metrics").text)
        return [sample for family in families for sample in family.samples]

    def value(name, **labels):
        (found,) = [
            s for s in samples if s.name == f"ttpfabric_{name}" and labels.items() <= s.labels.items()
        ]
        return found.value

    busy.wait(10)
    samples = read()
    job_bytes = value("ttp_sent_bytes_total", job_name=ODD_NAME, tenant="default", vc="2")
    assert job_bytes == pytest.approx(value("port_sent_bytes_total", switch="leaf0", peer="h0"), rel=0.1)
    assert job_bytes > 25e6
    assert value("ttp_sending_links", job_name="undeclared", tenant="blue") == 1
    assert value("ttp_latency_seconds_count", job_name=ODD_NAME) > 100
    assert 0 <= value("queue_depth_frames", switch="leaf0", port="1", queue="0") <= 32
    assert value("port_state", switch="leaf0", peer="spine0", state="up") == 1


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_promtool_finds_no_fault_in_the_metrics(busy):
    text = busy.http("GET", "/metrics").text
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert "ttpfabric_queue_depth_frames{" in text
    assert checked.returncode == 0, checked.stderr


def test_reports_reach_a_collector_and_go_on_when_it_has_gone(busy):
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(60)
        forwarding = busy.api.ledger.forwarding(Address(*collector.getsockname()))
        busy.do(forwarding.__enter__)
        report = decode_report(collector.recv(2000))
    assert report.link.dst in (host_mac(0), host_mac(4))
    busy.wait(1)
    assert busy.ask("status")["sending_links"] == 4
    busy.do(lambda: forwarding.__exit__(None, None, None))


def test_a_pair_on_lanes_is_shown_on_all_its_paths_and_never_as_placed_or_moving(capsys):
    with served_fabric(SHAPE) as served:
        served.ask("declare", job="train", phases=[[{"src": "h3", "dst": "h0", "bytes": 10**6}]])
        served.send([3], [0], seconds=5)
        (link,) = served.ask("trace", src="h3", dst="h0")["links"]
        assert (link["vc"], link["placed_on"]) == (2, None)
        assert sorted(lane["hops"][1]["switch"] for lane in link["lanes"]) == ["spine0", "spine1"]
        text = command(capsys, served, "trace", "h3", "h0")
        assert ("leaf1 spine0 leaf0" in text, "leaf1 spine1 leaf0" in text, "placed" in text) == (
            True,
            True,
            False,
        )

        assert "1 TTP links are sending (1 on lanes)" in command(capsys, served, "status")
        rates_bps = {each["cable"]: each["rate_bps"] for each in served.ask("status")["busiest"]}
        shown = [
            rates_bps[cable] for cable in ("leaf1:4 -> spine0:2", "leaf1:5 -> spine1:2", "leaf0:1 -> h0")
        ]
        assert shown == pytest.approx([9.8e6, 9.8e6, 19.6e6], rel=0.1)
        assert served.ask("blame")["jobs"][0]["lanes"] == 2
        assert (
            'ttp_links_on_lanes{job_name="train",tenant="default",vc="2"} 1'
            in served.http("GET", "/metrics").text
        )

        for _ in range(10):
            served.wait(0.1)
            served.do(lambda: served.call(served.server.feed.sample))
        news = json.loads(served.http("GET", "/api/frames").text)
        assert {lane for frame in news["frames"] for _, lane, *_ in frame["reports"]} == {1, 2}
        assert "move" not in [event["kind"] for event in news["events"]]


@pytest.mark.parametrize("served", [{"lanes": 1}, {}], indirect=True)
def test_a_drained_switch_carries_nothing_and_no_frame_is_lost(served, capsys):
    served.send([3], [0])
    spine = path_of(served, "h3", "h0")[1]
    assert command(capsys, served, "drain", spine).count("is drained") == 3
    served.wait(1)
    assert spine not in path_of(served, "h3", "h0")
    assert [(c["state"], c["links"]) for c in served.ask("status")["troubled_cables"]] == [("drained", 0)] * 3
    frames = served.do(served.fabric.frame_counts)
    assert (frames.dropped, frames.reordered) == (0, 0)
    command(capsys, served, "drain", f"leaf0-{spine}", "--undo")
    assert len(served.ask("status")["troubled_cables"]) == 2


def test_a_cut_cable_shows_in_status_and_in_the_feed(served):
    served.cut("leaf0-spine1")
    served.wait(10)
    assert [(c["cable"], c["state"]) for c in served.ask("status")["troubled_cables"]] == [
        ("leaf0:5 -> spine1:1", "down")
    ]
    served.do(lambda: served.call(served.server.feed.sample))
    news = json.loads(served.http("GET", "/api/frames").text)
    ((number, state),) = news["frames"][-1]["states"].items()
    assert (news["tables"]["cables"][int(number)][:4], state) == (["leaf0", 5, "spine1", 1], "down")
    later = json.loads(
        served.http("GET", f"/api/frames?session={news['session']}&count={news['count']}").text
    )
    assert len(later["frames"]) == later["count"] - news["count"]


@pytest.mark.parametrize("served", [{"lanes": 1}], indirect=True)
def test_a_declared_job_is_placed_apart_before_it_starts_and_can_be_withdrawn(served, capsys, tmp_path):
    phases = [[{"src": "h0", "dst": "h3", "bytes": 10**6}, {"src": "h1", "dst": "h4", "bytes": 10**6}]]
    (tmp_path / "job.json").write_text(json.dumps(phases, indent=1), "utf-8-sig", newline="\r\n")
    assert "2 of 2" in command(capsys, served, "declare", "train", "--phases", tmp_path / "job.json")
    served.send([0, 1], [3, 4], 2000)
    assert path_of(served, "h0", "h3")[1] != path_of(served, "h1", "h4")[1]
    assert command(capsys, served, "declare", "b", "h0,h99,1MB,1", "--json")["unknown_hosts"] == ["h99"]
    command(capsys, served, "declare", "train", "--withdraw")
    assert "train" not in [job["job"] for job in served.ask("status")["jobs"]]


def test_once_switched_to_ecmp_an_idle_fabric_shows_no_placement_and_no_drop(served, capsys):
    command(capsys, served, "declare", "train", "h0,h3,1MB")
    assert command(capsys, served, "routing", "ECMP") == "routing is ecmp\n"
    status = served.ask("status")
    assert (status["routing"], status["placed_links"], status["drops"]) == ("ecmp", 0, [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trace", "h0", "h77"], "has not heard from h77"),
        (["trace", "h0", "leaf0"], "is not a host"),
        (["trace", "h0", "h0"], "two different hosts"),
        (["blame", "nobody"], "unknown job"),
        (["blame", "--step", "9"], "no step of index 9"),
        (["drain", "spin0"], "did you mean 'spine0'"),
        (["drain", "leaf0-leaf1"], "no cable"),
        (["drain", "leaf0:1"], "no cable"),
        (["routing", "policy.py"], "unknown routing"),
        (["declare", "x"], "give one of"),
        (["declare", "x", "h0,h1"], "not a transfer"),
        (["declare", "x", "h1,h1,1MB"], "h1 can't send to itself"),
        (["declare", "x\n", "h0,h1,1MB"], "can't name a job"),
        (["declare", "x", "--withdraw"], "unknown job"),
    ],
)
def test_bad_input_is_refused_with_its_cause(busy, capsys, arguments, cause):
    outcome = ttpfabric(capsys, *arguments, "--url", busy.url)
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.parametrize(
    "body",
    [
        "",
        "[]",
        "{",
        '{"job": "x"}',
        '{"job": "x", "phases": [[{"src": "h0", "dst": "h1", "bytes": 0}]]}',
        '{"self": 1}',
    ],
)
def test_a_bad_body_is_a_bad_request(busy, body):
    token = json.loads(busy.http("GET", "/api/token").text)["token"]
    assert busy.http("POST", "/api/declare", body, X_Token=token).status == 400


def test_another_web_page_can_neither_give_orders_nor_read_the_token(busy):
    token, port = json.loads(busy.http("GET", "/api/token").text)["token"], urlsplit(busy.url).port
    rebound = f"site.example:{port}"
    for headers in (
        {},
        {"X_Token": "wrong"},
        {"X_Token": token, "Origin": "http://site.example"},
        {"X_Token": token, "Origin": f"http://127.0.0.1:{port + 1}"},
        {"X_Token": token, "Origin": "null"},
        {"X_Token": token, "Origin": f"http://{rebound}", "Host": rebound},
    ):
        assert busy.http("POST", "/api/routing", TO_ECMP, **headers).status == 403
    assert busy.http("GET", "/api/token", Host=rebound).status == 403
    assert busy.http("GET", "/api/routing?routing=ecmp").status == 405
    assert busy.ask("status")["routing"] == "adaptive"
    assert busy.http("GET", "/").headers["Content-Security-Policy"] == "frame-ancestors 'none'"
    for host in ("localhost:9", "controller:8420", "[::1]:8420", "10.1.2.3"):
        assert busy.http("GET", "/api/token", Host=host).status == 200


def test_a_token_from_the_environment_is_never_handed_out(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "chosen-for-this-test")
    with served_fabric(SHAPE) as served:
        refusal = served.http("GET", "/api/token")
        assert refusal.status == 403
        assert "chosen-for" not in refusal.text + served.http("GET", "/").text
        assert served.ask("routing", routing="ecmp")["written"]


@pytest.mark.parametrize("text", ["a+b/c=\n", "\ufeff a+b/c= \r\n\r\n"])
def test_a_token_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "token").write_text(text, "utf-8", newline="")
    assert Outlets.of(None, None, tmp_path / "token").token == "a+b/c="


@pytest.mark.parametrize("text", ["", "one\ntwo", "caf\u00e9"])
def test_a_file_that_holds_no_token_is_refused_and_leaves_nothing_open(tmp_path, capsys, text):
    (tmp_path / "token").write_text(text, "utf-8")
    outcome = ttpfabric(capsys, "up", "--token-file", tmp_path / "token")
    assert outcome.status == 2
    assert "token: the token must be one line" in outcome.err


def test_a_browser_that_stops_reading_holds_nothing_up(served):
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", urlsplit(served.url).port))
        stalled.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 400)  # more than the kernel will hold
        assert served.ask("routing", routing="ecmp")["written"]
    eventually(lambda: served.http("GET", "/healthz").status == 200, PATIENCE_S)


def test_the_dashboard_is_on_loopback_unless_told_and_there_is_no_collector():
    assert Outlets.of(None, None) == Outlets((("127.0.0.1", 8420), ("127.0.0.1", 0)), None)
    assert Outlets.of("9000", "[::1]") == Outlets((("127.0.0.1", 9000),), ("::1", 32766))
    assert Outlets.of("0.0.0.0", None).dashboard == (("0.0.0.0", 8420),)
    assert Outlets.of("off", None).dashboard == ()
    for text in ("", "host:port", "host:70000", "http://host:1/", "[::1"):
        with pytest.raises(InputError, match="not an address"):
            Outlets.of(text, None)
