// Following a running controller, and giving it commands.

const POLL_MS = 250;
const RETRY_MS = 1000;
const PATIENCE_MS = 15000;
const KEPT_EVENTS = 500;
const LEAST_WINDOW_S = 30;

async function request(path, options = {}) {
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

class Live {
  session = "";
  count = 0;

  constructor(app, { routings, controls, plane, planes }) {
    Object.assign(this, { app, routings, controls });
    byId("controls").hidden = false;
    byId("fabric-controls").hidden = !controls;
    byId("planes").hidden = planes === 1;
    setOptions(byId("plane"), Array.from({ length: planes }, (_, index) => [index + 1, `${index + 1} of ${planes}`]));
    byId("plane").value = plane;
    byId("plane").onchange = () => location.assign(`plane/${byId("plane").value}${location.hash}`);
    byId("routing").onchange = () => this.command("routing", { routing: byId("routing").value }, (answer) => `routing is ${answer.routing}`);
    byId("incast").onclick = () => this.setIncast(this.mode === "off" ? "once" : "off");
    byId("repeat").onchange = () => this.setIncast(byId("repeat").checked ? "repeat" : "off");
    byId("cable").onchange = () => this.chooseCable(byId("cable").value === "" ? null : Number(byId("cable").value));
    byId("cut").onclick = () => this.cut(true);
    byId("mend").onclick = () => this.cut(false);
    this.repeat(POLL_MS, () => this.poll());
    if (controls) this.repeat(RETRY_MS, async () => this.showIncast(await request("api/incast")));
  }

  /** One request at a time, and none while the page is out of sight. */
  async repeat(ms, ask) {
    for (;;) {
      try {
        if (!document.hidden) await ask();
        await sleep(ms);
      } catch (error) {
        byId("headline").textContent = `The controller does not answer (${error.message}). Trying again…`;
        await sleep(RETRY_MS);
      }
    }
  }

  async poll() {
    const news = await request(`api/frames?session=${this.session}&count=${this.count}`);
    if (news.session !== this.session) this.app.panes[0].setRun(new Run({}));
    const { run } = this.app.panes[0];
    Object.assign(this, { session: news.session, count: news.count });
    if (news.tables) run.setTables(news.tables);
    run.add(news.frames, news.events);
    Object.assign(run, { title: news.routing, frames: run.frames.slice(-news.kept_frames), events: run.events.slice(-KEPT_EVENTS) });
    this.describe(run, news);
    this.app.redraw();
  }

  describe(run, { routing, online }) {
    const sending = run.frames.at(-1)?.linkLoad.filter(Boolean).length ?? 0;
    const total = rateText(sum(run.frames.at(-1)?.goodput_bps ?? []));
    const idle = online ? "No TTP link is sending." : "This controller is in charge of no switch.";
    byId("headline").textContent = sending ? `${count(sending)} TTP links are sending ${total}.` : idle;
    run.about = `live: ${online} of ${run.switches.length} switches, ${run.hosts.length} hosts at ${rateText(run.host_rate_bps)}`;
    setOptions(byId("routing"), [...new Set([...this.routings, routing])].map((name) => [name, name]));
    if (routing !== this.routing) byId("routing").value = this.routing = routing;
    const cables = run.cables.map(({ a, aPort, b, bPort }, cable) => [cable, `${a}:${aPort}-${b}:${bPort}`]);
    setOptions(byId("cable"), [["", "choose, or click one"], ...cables.toSorted((a, b) => a[1].localeCompare(b[1], "en", { numeric: true }))]);
  }

  axis(run) {
    const [first, last] = [run.frames[0]?.time_s ?? 0, run.frames.at(-1)?.time_s ?? 0];
    return new Axis([Math.max(last - first, LEAST_WINDOW_S)], first);
  }

  chooseCable(cable) {
    if (!this.controls) return;
    byId("cable").value = cable ?? "";
    this.app.cable = cable;
    this.app.show();
  }

  cut(cut) {
    if (this.app.cable === null) return this.say("Choose a cable first.", true);
    this.command("cable", { cable: byId("cable").selectedOptions[0].text, cut }, (answer) => answer.text);
  }

  setIncast(mode) {
    this.command("incast", { mode }, (state) => {
      this.showIncast(state);
      return mode === "off" ? "the incast is stopped" : "the hosts are starting, which takes a few seconds";
    });
  }

  showIncast({ mode, error }) {
    if (error && error !== this.error) this.say(error, true);
    else if (this.mode === "once" && mode === "off") this.say("the incast is over", false);
    Object.assign(this, { mode, error });
    byId("incast").textContent = mode === "off" ? "Start an incast" : "Stop the incast";
    byId("repeat").checked = mode === "repeat";
  }

  /** The token is asked for each time, since a controller that has restarted has a new one. */
  async command(name, body, describe) {
    try {
      const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? (await request("api/token")).token;
      const headers = { "X-Token": token, "Content-Type": "application/json" };
      this.say(describe(await request(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body) })), false);
    } catch (error) {
      this.routing = null;
      this.say(error.message, true);
    }
  }

  say(text, isFailure) {
    Object.assign(byId("message"), { textContent: text, className: isFailure ? "failed" : "" });
  }
}
