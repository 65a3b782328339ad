// Numbers as words, and elements that hold text. Nothing on this page is ever parsed as markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values) => values.reduce((best, value) => Math.max(best, value ?? 0), 0);
const unique = (values) => [...new Set(values)];
const count = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** An unchanged text is left alone, since the reader may have selected it. */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** With four digits, as in the terminal. */
function withUnit(value, units) {
  if (!Number.isFinite(value)) return "–";
  if (!value) return "0";
  const [unit, factor] = units.find(([, least]) => value >= 0.99995 * least) ?? units.at(-1);
  return `${Number((value / factor).toPrecision(4))} ${unit}`;
}

const timeText = (seconds) => withUnit(seconds, [["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]]);
const rateText = (bps) => withUnit(bps, [["Tb/s", 1e12], ["Gb/s", 1e9], ["Mb/s", 1e6], ["kb/s", 1e3], ["b/s", 1]]);
const sizeText = (bytes) => withUnit(bytes, [["TB", 1e12], ["GB", 1e9], ["MB", 1e6], ["KB", 1e3], ["B", 1]]);
const ratioText = (ratio) => (Number.isFinite(ratio) ? ratio.toFixed(2) : "–");
const percentText = (percent) => `${percent}%`;
const framesText = (frames) => counted(frames, "frame");
const stepText = (step) => `step ${step + 1}`;
const prose = (text) => text.replaceAll(" -> ", " → ").replace(/(\d) us\b/g, "$1 µs");

/** Leaves an unchanged list alone, since it may be open. A `chosen` that it lacks gives its first. */
function setOptions(select, options, chosen = select.value) {
  const key = JSON.stringify(options);
  if (select.optionsKey !== key) select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.optionsKey = key;
  const index = Math.max(0, options.findIndex(([value]) => `${value}` === `${chosen}`));
  if (select.selectedIndex !== index) select.selectedIndex = index;
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight)}px`;
}

function swatch(colour) {
  return element("i", { className: "swatch", style: `background: var(--${colour})` });
}

/** A label of the user's, with its group's colour. A long one is cut short. */
function groupKey(label, group, ...more) {
  return element("span", { className: "key", title: label }, swatch(`group${group}`), element("span", { className: "short" }, label), ...more);
}

/** The style sheet's colours in the present theme, as a canvas takes them. */
function readColours() {
  const probe = document.body.appendChild(element("i", { hidden: true }));
  const read = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const colours = Object.fromEntries(["page", "card", "ink", "quiet", "line", "drop", "pause"].map((name) => [name, read(name)]));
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
