// Elements, numbers and cells on the page. Users' names are only ever set as text.

const percent = (value) => (value === null ? "" : `${Number(value.toPrecision(3))}%`);
const whole = (value) => (value === null ? "no gate" : Math.round(value).toLocaleString("en"));
const intensity = (value) => (value == null ? "" : Math.abs(value) >= 100 ? whole(value) : String(Number(value.toPrecision(3))));

function html(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Lists are refilled only when they change, so that an answer from Python does not close one that is open.
function fill(select, labels, chosen) {
  if (!same(labels, select.labelsShown)) select.replaceChildren(...labels.map((label) => html("option", {}, label)));
  [select.labelsShown, select.selectedIndex] = [labels, chosen];
}

// Draws on a rectangle of pixels that shows a window of the axes.
function painter(width, height, window) {
  const inView = ([x, y]) => [x * width, (1 - y) * height];
  const pixels = (point) => inView(intoWindow(point, window));
  const trace = (points, className) => svg("polyline", { points: points.join(" "), class: className });
  const image = (href) => svg("image", { href, width, height, preserveAspectRatio: "none" });
  return {
    pixels,
    line: (points, className) => trace(points.map(pixels), className),
    cells({ image: density, dots, lines = "[]", curve } = {}, className) {
      const marks = JSON.parse(lines).map((points) => trace(points.map(inView), "contour"));
      if (density || (dots && className !== "control")) marks.unshift(image(density ?? dots));
      const tops = curve?.map((top, at) => [(at + 0.5) / curve.length, top / 1.1]);
      if (tops) marks.push(trace([[0, 0], ...tops, [1, 0]].map(inView), "curve"));
      return svg("g", { class: className }, ...marks);
    },
  };
}

function rulers([x, y], width, height) {
  y ??= { title: "% of mode", ticks: [0, 25, 50, 75, 100].map((share) => [share / 110, String(share)]) };
  const rule = (...points) => svg("polyline", { points: points.join(" "), class: "rule" });
  const text = (words, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, words);
  const marks = [rule([0, 0], [0, height], [width, height])];
  for (const [at, label] of x.ticks) {
    marks.push(rule([at * width, height], [at * width, height + (label ? 6 : 3)]));
    if (label) marks.push(text(label, { x: at * width, y: height + 20 }));
  }
  for (const [at, label] of y.ticks) {
    marks.push(rule([0, (1 - at) * height], [label ? -6 : -3, (1 - at) * height]));
    if (label) marks.push(text(label, { x: -8, y: (1 - at) * height + 4, "text-anchor": "end" }));
  }
  return [
    ...marks,
    text(x.title, { x: width / 2, y: height + 40 }),
    text(y.title, { transform: `translate(-46 ${height / 2}) rotate(-90)` }),
  ];
}

// Each gate's name and share: above it, unless that is off the plot or in another gate, and else inside its top.
function gateNames(gates, paint, width, height) {
  const taken = [];
  const bounds = gates.map((gate) => {
    const points = gate.outline.map(paint.pixels), xs = points.map(([x]) => clamp(x, 0, width)), ys = points.map(([, y]) => clamp(y, 0, height));
    return { gate, left: Math.min(...xs), right: Math.max(...xs), top: Math.min(...ys), bottom: Math.max(...ys) };
  });
  return bounds.filter(({ left, right, top, bottom }) => left < right && top < bottom).map(({ gate, left, right, top }) => {
    const words = `${gate.path.at(-1)} ${percent(gate.percent)}`, half = 3.3 * words.length + 4;
    let x = (left + right) / 2, y = top - 7;
    if (y < 12 || bounds.some((other) => other.left < x && x < other.right && other.top < y && y < other.bottom)) y = top + 15;
    if (gate.kind === "quadrant") [x, y] = [left > 0 ? width : 0, top > 0 ? height - 8 : 14];
    x = clamp(x, half, width - half);
    while (taken.some((other) => Math.abs(other.x - x) < half + other.half && Math.abs(other.y - y) < 14)) y += 14;
    taken.push({ x, y, half });
    return svg("text", { x, y, class: "name", "text-anchor": "middle" }, words);
  });
}
