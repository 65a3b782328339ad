// The events, in a list that is one stop for Tab. Choosing one goes to its time, and to what it is about.

const MARKS = { fault: "×", wiring: "×", repair: "✓", plan: "◆", routing: "■", threshold: "▼", move: "▲" };
const markOf = (event) => MARKS[event.kind] ?? "●";
const isTrouble = (event) => markOf(event) === "×";

function momentText(run, { step, timeS }, lengthS = run.steps_s?.[step]) {
  if (run.isLive) return `${timeS.toFixed(1)} s`;
  return timeS > lengthS + ROUNDING_S ? `after ${stepText(step)}` : `${stepText(step)}, ${timeText(timeS)}`;
}

class Log {
  items = new Map();

  constructor(root, choose) {
    this.choose = choose;
    [this.list, this.moves, this.note] = ["ol", ".moves", ".note"].map((selector) => root.querySelector(selector));
    this.moves.onchange = () => this.update(this.run);
    this.list.onkeydown = (event) => {
      const { target } = event;
      const { firstElementChild: Home, lastElementChild: End } = this.list;
      const next = { ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling, Enter: target, Home, End }[event.key];
      if (!next || target === this.list) return;
      event.preventDefault();
      next.click();
    };
  }

  /** Rows that stay are left in place, so that a live list keeps its focus. */
  update(run) {
    this.run = run;
    const wanted = new Set(run.events.filter((event) => this.moves.checked || event.kind !== "move"));
    for (const [event, item] of this.items) {
      if (wanted.has(event)) continue;
      item.remove();
      this.items.delete(event);
    }
    let next = this.list.firstElementChild;
    for (const event of run.isLive ? [...wanted].reverse() : wanted) {
      if (this.items.has(event)) next = this.items.get(event).nextElementSibling;
      else this.items.set(event, this.list.insertBefore(this.item(event), next));
    }
    if (!this.list.querySelector("[tabindex='0']")) this.list.firstElementChild?.setAttribute("tabindex", 0);
    setText(this.note, this.omissions(run));
  }

  omissions({ events, all_events, summary }) {
    if (all_events > events.length) return `${count(events.length)} of ${count(all_events)} events were kept.`;
    const listed = events.filter((event) => event.text.startsWith(`${event.link} now takes`)).length;
    return listed < summary?.moves ? `Reports show ${count(listed)} of the ${counted(summary.moves, "move")}.` : "";
  }

  item(event) {
    const kind = element("span", { className: isTrouble(event) ? "drop" : "" }, `${markOf(event)} ${event.kind}`);
    const item = element("li", { tabIndex: -1 }, element("span", { className: "quiet" }, momentText(this.run, event)), kind, element("span", {}, event.text));
    item.onclick = () => {
      this.list.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
      item.tabIndex = 0;
      item.focus();
      this.choose(event);
    };
    return item;
  }
}
