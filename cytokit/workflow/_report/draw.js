// Axes and marks as SVG. Text stays text, so that a saved figure can be edited. Every size is in CSS pixels,
// and no figure is wider than an A4 page, so that printing never shrinks one.
const SVG = "http://www.w3.org/2000/svg";
const PAGE = 690, FONT = 11, INK = "#1c2430", GREY = "#c4c9d1", BLUE = "#0072b2", ACCENT = "#d55e00";

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(2).filter((child) => child !== null && child !== false && child !== undefined));
  return node;
}
const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => build(document.createElementNS(SVG, tag), attributes, children);
const text = (x, y, words, more = {}) => svg("text", { x: x.toFixed(1), y: y.toFixed(1), ...more }, String(words));
const line = (x1, y1, x2, y2, more = {}) => svg("line", { x1, y1, x2, y2, stroke: INK, ...more });
const range = (count) => Array.from({ length: count }, (_, at) => at);
const tip = (words) => svg("title", {}, words);
const MIDDLE = { "text-anchor": "middle" }, END = { "text-anchor": "end" };
const upright = (x, y, words, more = MIDDLE) => text(x, y, words, { transform: `rotate(-90 ${x} ${y})`, ...more });

const ruler = document.createElement("canvas").getContext("2d");
function widthOf(words, bold = false) {
  ruler.font = `${bold ? "bold " : ""}${FONT}px Arial, Helvetica, sans-serif`;
  return ruler.measureText(words).width;
}

/** Break words into lines that fit a width. */
function wrapped(words, width, bold = false) {
  const lines = [""];
  for (const piece of String(words).match(/\S{1,22}\s*/g) || []) {
    if (lines.at(-1) && widthOf(lines.at(-1) + piece.trimEnd(), bold) > width) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines.map((one) => one.trimEnd());
}

function shortened(words, width) {
  while (widthOf(words) > width && words.length > 2) words = `${words.slice(0, -2)}…`;
  return words;
}

function sheet(width, height, label, ...children) {
  const look = { "font-family": "Arial, Helvetica, sans-serif", "font-size": FONT, fill: INK };
  const size = { width: Math.ceil(width), height: Math.ceil(height) };
  const box = { viewBox: `0 0 ${size.width} ${size.height}`, role: "img", "aria-label": label };
  return svg("svg", { ...size, ...box, ...look }, ...children);
}

function heading(words, width, least = 1) {
  const lines = wrapped(words, width - 8, true);
  const nodes = lines.map((one, at) => text(width / 2, 12 + 13 * at, one, { ...MIDDLE, "font-weight": "bold" }));
  return { nodes, height: 7 + 13 * Math.max(least, lines.length) };
}

function number(value) {
  if (value === null || Number.isNaN(value)) return "";
  const size = Math.abs(value);
  if (size >= 1000) return Math.round(value).toLocaleString("en-US");
  return size && size < 1e-3 ? value.toExponential(1) : String(Number(value.toPrecision(3)));
}

/** Round values from zero to just past the top. */
function roundTicks(top) {
  const power = 10 ** Math.floor(Math.log10((top || 1) / 4));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= (top || 1) / 4);
  return Array.from({ length: Math.max(1, Math.ceil(top / step)) + 1 }, (_, at) => at * step);
}

/** Ticks are pairs of a share of the axis and its label. */
function bottomAxis(box, ticks, title) {
  const y = box.y + box.height;
  return [
    line(box.x, y, box.x + box.width, y),
    ticks.map(([at, label]) => {
      const x = box.x + at * box.width;
      return [line(x, y, x, y + 4), text(x, y + 15, label, MIDDLE)];
    }).flat(),
    text(box.x + box.width / 2, y + 29, shortened(title, box.width + 20), MIDDLE),
  ].flat();
}

function leftAxis(box, ticks, title) {
  return [
    line(box.x, box.y, box.x, box.y + box.height),
    ticks.map(([at, label]) => {
      const y = box.y + (1 - at) * box.height;
      return [line(box.x - 4, y, box.x, y), text(box.x - 6, y + 4, label, END)];
    }).flat(),
    upright(11, box.y + box.height / 2, shortened(title, box.height + 36)),
  ].flat();
}

/** Thousands of dots as one picture. Each layer has a colour and the rows to draw; x and y run from 0 to 255. */
function dots(box, x, y, layers) {
  const canvas = html("canvas", { width: 2 * box.width, height: 2 * box.height }), pen = canvas.getContext("2d");
  for (const { colour, rows } of layers) {
    const size = (rows.length > 3000 ? 2.2 : rows.length > 300 ? 2.8 : 3.8) * (box.width > 300 ? 1.4 : 1);
    Object.assign(pen, { fillStyle: colour, globalAlpha: rows.length > 3000 ? 0.6 : 0.8 });
    for (const row of rows) {
      // A fixed offset within the step hides the 256 levels that values are stored in.
      const across = (x[row] + ((row * 0.618) % 1)) / 256, up = (y[row] + ((row * 0.755) % 1)) / 256;
      pen.fillRect(across * (canvas.width - size), (1 - up) * (canvas.height - size), size, size);
    }
  }
  return svg("image", { ...box, href: canvas.toDataURL(), preserveAspectRatio: "none" });
}

function legend(entries, width, top) {
  let x = 0, y = top + 11;
  const nodes = entries.map(({ name, colour }) => {
    const label = shortened(name, width - 30), room = widthOf(label) + 26;
    if (x && x + room > width) [x, y] = [0, y + 15];
    x += room;
    return [svg("rect", { x: x - room, y: y - 9, width: 10, height: 10, fill: colour }), text(x - room + 14, y, label)];
  });
  return { nodes: nodes.flat(), bottom: y + 5 };
}
