// The page's sentences. Their figures are those that the terminal prints, which the recording holds.

const MOST_NAMED = 3;
const BYSTANDERS = "bystander";

function someOf(texts, separator, noun) {
  const rest = texts.length - MOST_NAMED;
  return [...texts.slice(0, MOST_NAMED), ...(rest > 0 ? [`And ${counted(rest, `more ${noun}`)}.`] : [])].join(separator);
}

function outcomeOf({ title, summary, steps_s }) {
  if (summary.error) return `${title} failed: ${prose(summary.error)}.`;
  if (summary.completion_s === null) return `With ${title}, the last step was stopped after ${timeText(steps_s.at(-1))}, with ${sizeText(summary.delivered_bytes)} delivered.`;
  return `With ${title}, the last step took ${timeText(summary.completion_s)}, ${ratioText(summary.over_ideal)} times the ideal.`;
}

function orderOf(runs) {
  if (runs.every((run) => !run.summary.reordered)) return "No frame was reordered.";
  return `Frames reordered: ${runs.map((run) => `${count(run.summary.reordered)} with ${run.title}`).join(", and ")}.`;
}

/** The largest difference between the last steps of the runs on screen. */
function differenceOf(runs) {
  const [one, other] = runs;
  if (!other || one === other || !one.isLike(other) || runs.some(({ summary }) => summary.error || summary.completion_s === null)) {
    return [[...unique(runs.map(outcomeOf)), ...(runs.some((run) => run.summary.reordered) ? [orderOf(unique(runs))] : [])].join(" ")];
  }
  const goodput = (run, label) => run.scores[label]?.goodput_bps;
  const gain = (label) => goodput(other, label) / goodput(one, label);
  const labels = one.groups.length > 1 ? one.groups.filter((label) => goodput(one, label) && goodput(other, label)) : [];
  const [label] = labels.toSorted((a, b) => Math.abs(Math.log(gain(b))) - Math.abs(Math.log(gain(a))));
  if (label === undefined) {
    const [first, second] = runs.map((run) => `${timeText(run.summary.completion_s)} with ${run.title}`);
    return [`The last step took ${first}, and ${second}. ${orderOf(runs)}`];
  }
  const name = element("span", { style: `color: var(--group${one.groups.indexOf(label)})` }, `${label} flows`);
  return [`With ${other.title}, `, name, ` got ${ratioText(gain(label))}× the goodput they got with ${one.title}. ${orderOf(runs)}`];
}

/** What a live fabric is doing at a moment, and what is wrong with it. */
function situationOf(snapshot) {
  const { run, frame, graph, moment } = snapshot;
  if (!frame) return run.frames.length ? "Nothing is kept of this moment." : "Waiting for the controller.";
  const totalBps = sum(frame.goodput_bps);
  const sending = `${counted(frame.sending, "TTP link")} ${frame.sending === 1 ? "is" : "are"} sending${totalBps ? ` ${rateText(totalBps)}` : ""}.`;
  const faults = [...snapshot.states].map(([cable, state]) => {
    const event = run.events.findLast((each) => each.kind === "fault" && each.cables.includes(cable) && isBy(each, moment));
    const hit = event && snapshot.states.size <= MOST_NAMED && Snapshot.before(run, event).linksOn([cable]).length;
    return `Cable ${graph.cables[cable].name} is ${state}${hit ? `, and had ${counted(hit, "TTP link")} on it` : ""}.`;
  });
  const idle = frame.online ? "No TTP link is sending." : "This controller is in charge of no switch.";
  return `${frame.sending ? sending : idle} ${someOf(faults, " ", "cable")}`.trim();
}

function aboutOf({ run, frame, graph }) {
  if (!run.isLive) return run.about;
  return frame ? `live: ${frame.online} of ${graph.switches.length} switches, ${counted(graph.hosts.length, "host")} at ${rateText(run.host_rate_bps)}` : "live";
}

/** Why there is no traffic to show. */
function idleText({ run, frame, moment }) {
  if (frame || run.isLive) return "";
  const lengthS = run.steps_s[moment.step];
  if (lengthS === undefined) return "this run has no such step";
  const hasFailed = run.summary.error && moment.step === run.steps_s.length - 1 && run.summary.completion_s === null;
  return `${hasFailed ? "failed in" : run.stopped_steps?.includes(moment.step) ? "was stopped in" : "finished"} this step after ${timeText(lengthS)}`;
}

/** Of the cables that bystanders share with other TTP links, the direction with most of them, then most company, then the longest queue. */
function sharingOf(snapshot) {
  const group = snapshot.run.groups.indexOf(BYSTANDERS);
  const own = snapshot.sending.filter((link) => link.group === group);
  if (!own.length) return { words: [snapshot.frame ? "No bystander is sending." : ""] };
  if (own.some((link) => snapshot.isSpread(link))) return { words: ["The bystanders are spread over many paths."] };
  if (own.some((link) => !snapshot.reportsOf(link).length)) return { words: ["The bystanders' paths have not been reported yet."] };
  const crossings = snapshot.sending.flatMap((link) => snapshot.directionsOf(link).map((direction) => ({ link, direction })));
  const shared = [...Map.groupBy(crossings, (each) => each.direction)]
    .map(([direction, all]) => ({ direction, all, bystanders: all.filter(({ link }) => link.group === group).length }))
    .filter(({ all, bystanders }) => bystanders && all.length > 1)
    .sort((one, other) => other.bystanders - one.bystanders || other.all.length - one.all.length || snapshot.queueOf(other.direction) - snapshot.queueOf(one.direction));
  if (!shared.length) return { words: ["No bystander shares a cable with another flow."] };
  const [{ direction, all, bystanders }] = shared;
  const others = Map.groupBy(all.filter(({ link }) => link.group !== group), ({ link }) => snapshot.run.groups[link.group]);
  const company = [...others].map(([label, links]) => counted(links.length, `${label} flow`)).join(" and ");
  const before = `${counted(bystanders, BYSTANDERS)} ${bystanders === 1 ? "shares" : "share"} `;
  return { direction, words: [before, `${company && ` with ${company}`}. Its queue has ${framesText(snapshot.queueOf(direction))}.`] };
}

/** A replay's results. Rates and times are the last step's, and counts the whole run's. */
function figuresOf(run) {
  if (!run.summary) return [];
  const { completion_s, dropped, reordered, moves, lanes_used, lanes_given_up, error } = run.summary;
  const scores = run.groups.length > 1 ? run.groups.map((label, group) => [label, group, run.scores[label]]) : [];
  return [
    ...scores.filter(([, , score]) => score).map(([label, group, score]) => [`${label}, each`, rateText(score.goodput_bps), group]),
    ["last step", completion_s === null ? (error ? "failed" : "stopped") : timeText(completion_s)],
    ["dropped", count(dropped)],
    ["reordered", count(reordered)],
    ["moves", count(moves)],
    ...(lanes_used ? [["lanes", count(lanes_used)]] : []),
    ...(lanes_given_up ? [["lanes given up", count(lanes_given_up)]] : []),
  ];
}

function legendOf(runs, colouring, hasFolds) {
  const [run] = runs;
  const key = (mark, className, text) => element("span", {}, element("span", { className }, mark), ` ${text}`);
  const traffic = [...run.groups.map((label, group) => groupKey(label, group)), element("span", {}, swatch("quiet"), "not told apart"), element("span", {}, "● sends, ■ receives")];
  const load = element("span", {}, "idle", element("i", { className: "swatch ramp" }), "full");
  const drops = run.isLive ? "in the last 3 s, at least" : runs.every((each) => each.places_drops) ? "so far" : "so far, where counters show them";
  return [
    ...(colouring === "load" ? [load] : traffic),
    key("⬤", "ink", "frames queued"),
    key("×", "drop", `dropped ${drops}`),
    ...(runs.some((each) => each.frames[0]?.paused.length) ? [key("❚❚", "pause", "paused")] : []),
    ...(hasFolds ? [element("span", {}, "a line or cell has its busiest cable's load")] : []),
    element("span", { className: "grow" }),
    element("span", {}, "▲ move  ◆ plan  × fault  ✓ repair"),
  ];
}
