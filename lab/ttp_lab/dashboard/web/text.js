// Numbers as words, and elements that hold text. Nothing on this page is ever parsed as markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values) => values.reduce((best, value) => Math.max(best, value ?? 0), 0);
const count = (value) => value.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function withUnit(value, units) {
  if (value === null || value === undefined) return "–";
  if (!value) return "0";
  const [unit, factor] = units.find(([, least]) => value >= 0.9995 * least) ?? units.at(-1);
  return `${Number((value / factor).toPrecision(3))} ${unit}`;
}

const timeText = (seconds) => withUnit(seconds, [["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]]);
const rateText = (bps) => withUnit(bps, [["Tb/s", 1e12], ["Gb/s", 1e9], ["Mb/s", 1e6], ["kb/s", 1e3], ["b/s", 1]]);
const framesText = (frames) => (frames === null ? "–" : `${count(frames)} frames`);
const stepText = (step) => `step ${step + 1}`;
const prose = (text) => text.replaceAll(" -> ", " → ").replace(/(\d) us\b/g, "$1 µs");

/** Keeps what was chosen, and leaves an unchanged list alone, since it may be open. */
function setOptions(select, options) {
  const key = JSON.stringify(options);
  if (select.optionsKey === key) return;
  const chosen = select.value;
  select.optionsKey = key;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, `${value}` === chosen)));
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight)}px`;
}

/** The style sheet's colours in the present theme, as a canvas takes them. */
function readColours() {
  const probe = document.body.appendChild(element("i", { hidden: true }));
  const read = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const colours = Object.fromEntries(["card", "ink", "quiet", "line", "drop"].map((name) => [name, read(name)]));
  colours.groups = [0, 1, 2, 3, 4].map((group) => read(`group${group}`));
  const stops = [0, 1, 2].map((stop) => read(`load${stop}`).match(/\d+/g).map(Number));
  colours.load = (share) => {
    const low = share < 0.5 ? 0 : 1;
    const along = 2 * share - low;
    return `rgb(${stops[low].map((part, n) => Math.round(part + (stops[low + 1][n] - part) * along))})`;
  };
  probe.remove();
  return colours;
}

/** Clears the canvas and fits it to its place. Drawing is then in CSS pixels. */
function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "center" });
  return context;
}
