// The live page's commands, and the line that tells what came of the last.

const MESSAGE_MS = 6000;
const FAILURE_MS = 30000;
const NO_ANSWER = "The controller does not answer.";
const NEEDS_TOKEN = "Add #token= and the token to this page's address, and try again.";

class Controls {
  mode = "off";

  constructor(app, { routings, controls, plane, planes }) {
    Object.assign(this, { app, routings });
    byId("controls").hidden = false;
    byId("fabric-controls").hidden = !controls;
    byId("planes").hidden = planes === 1;
    setOptions(byId("plane"), Array.from({ length: planes }, (_, index) => [index + 1, `${index + 1} of ${planes}`]), plane);
    byId("plane").onchange = () => location.assign(`plane/${byId("plane").value}${Address.tokens.length ? `#token=${Address.tokens.at(-1)}` : ""}`);
    byId("routing").onchange = () => this.command("routing", { routing: byId("routing").value }, (answer) => `routing is ${answer.routing}`);
    // The second click of a double click would undo the first.
    byId("incast").onclick = (event) => event.detail > 1 || this.setIncast(this.mode === "off" ? "once" : "off");
    byId("repeat").onchange = () => this.setIncast(byId("repeat").checked ? "repeat" : "off");
    byId("cut").onclick = (event) => event.detail > 1 || this.cut(true);
    byId("mend").onclick = (event) => event.detail > 1 || this.cut(false);
    if (controls) repeat(RETRY_MS, () => this.askAfterIncast());
  }

  /** `news` is null if the controller did not answer. */
  hear(news) {
    if (!news) return this.say(NO_ANSWER, true);
    const isSending = news.frames.some((frame) => frame.sending);
    if (byId("message").textContent === NO_ANSWER || news.session !== this.session || (this.isStarting && isSending)) this.say("");
    this.session = news.session;
    if (!this.isBusy) setOptions(byId("routing"), unique([...this.routings, news.routing]).map((name) => [name, name]), news.routing);
  }

  cut(cut) {
    const cable = byId("cable").value;
    if (cable) this.command("cable", { cable, cut }, (answer) => answer.text);
    else this.say("Choose a cable first: click one, or take it from the list at the top.", true);
  }

  async setIncast(mode) {
    if (this.isChangingIncast) return;
    this.isChangingIncast = true;
    const isDone = await this.command("incast", { mode }, (state) => {
      this.incastState = state;
      this.showIncast(state);
      return mode === "off" ? "the incast is stopped" : "the hosts are starting, which takes a few seconds";
    });
    Object.assign(this, { isChangingIncast: false, isStarting: isDone && mode !== "off" });
    byId("repeat").checked = this.mode === "repeat";
  }

  /** An answer that a command has overtaken is left aside. */
  async askAfterIncast() {
    const earlier = this.incastState;
    const state = await request("api/incast").catch(() => null);
    if (!state || earlier !== this.incastState || this.isChangingIncast) return;
    if (state.error && state.error !== this.error) this.say(`the incast failed: ${state.error}`, true);
    else if (this.mode === "once" && state.mode === "off") this.say("the incast is over");
    this.showIncast(state);
  }

  showIncast({ mode, error }) {
    Object.assign(this, { mode, error });
    setText(byId("incast"), mode === "off" ? "Start an incast" : "Stop the incast");
    byId("repeat").checked = mode === "repeat";
  }

  /** Returns whether it was carried out. */
  async command(name, body, describe) {
    this.isBusy = true;
    try {
      this.say(describe(await this.post(name, body)));
      return true;
    } catch (error) {
      const refusal = `${Address.tokens.length ? "That is not this controller's token." : "This controller needs its token."} ${NEEDS_TOKEN}`;
      this.say(error.status === 403 ? refusal : error.status ? error.message : NO_ANSWER, true);
      return false;
    } finally {
      this.isBusy = false;
    }
  }

  /** A controller with no token of the operator's hands out its own, which is new after each restart. */
  async post(name, body) {
    const send = (token) => request(`api/${name}`, { method: "POST", headers: { "X-Token": token }, body: JSON.stringify(body) });
    for (const token of Address.tokens) {
      try {
        return await send(token);
      } catch (error) {
        if (error.status !== 403) throw error;
      }
    }
    return send((await request("api/token")).token);
  }

  /** No message outlives what it tells of for long. */
  say(text, isFailure = false) {
    this.isStarting = false;
    setText(byId("message"), text);
    byId("message").className = isFailure ? "failed" : "";
    clearTimeout(this.timer);
    if (text) this.timer = setTimeout(() => this.say(""), isFailure ? FAILURE_MS : MESSAGE_MS);
  }
}
