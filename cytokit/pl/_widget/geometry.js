// Gates as points that run from 0 to 1 along the whole of each axis, y upwards. A zoom shows a window of that.

const clamp = (value, low = 0, high = 1) => Math.min(high, Math.max(low, value));
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const box = (left, bottom, right, top) => [[left, bottom], [right, bottom], [right, top], [left, top], [left, bottom]];
const WHOLE = [[0, 1], [0, 1]];
const intoWindow = (point, window) => point.map((value, at) => (value - window[at][0]) / (window[at][1] - window[at][0]));
const outOfWindow = (point, window) => point.map((value, at) => window[at][0] + value * (window[at][1] - window[at][0]));
const area = (outline) => Math.abs(outline.reduce((sum, [x, y], at) => sum + x * outline.at(at - 1)[1] - y * outline.at(at - 1)[0], 0));

// The outline of a gate while it is being dragged; Python sends the exact one afterwards.
function sketch(kind, points, along = 0) {
  const [[x0, y0], [x1, y1] = []] = points;
  if (kind === "polygon") return [...points, points[0]];
  if (kind === "rectangle" || kind === "zoom") return box(x0, y0, x1, y1);
  if (kind === "range") return along ? box(0, y0, 1, y1) : box(x0, 0, x1, 1);
  if (kind === "quadrant") return [[0, y0], [1, y0], [x0, y0], [x0, 0], [x0, 1]];
  return Array.from({ length: 65 }, (_, step) => {
    const cos = Math.cos((step * Math.PI) / 32), sin = Math.sin((step * Math.PI) / 32);
    return points[0].map((centre, at) => centre + cos * (points[1][at] - centre) + sin * (points[2][at] - centre));
  });
}

// The handles of a new gate that is dragged out between two points.
function spanned(kind, from, to) {
  if (kind === "quadrant") return [to];
  if (kind !== "ellipse") return [from, to];
  const centre = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2];
  return [centre, [to[0], centre[1]], [centre[0], to[1]]];
}

// A whole gate stops short of the border, where a side would open and its shape be lost. Open sides stay open.
function shifted({ kind, handles }, by) {
  const isInside = (value) => value > 0 && value < 1, hasSides = kind === "rectangle" || kind === "range";
  const shift = by.map((step, at) => {
    const inside = (kind === "ellipse" ? handles.slice(0, 1) : handles).map((point) => point[at]).filter(isInside);
    return clamp(step, Math.min(0, 0.002 - Math.min(1, ...inside)), Math.max(0, 0.998 - Math.max(0, ...inside)));
  });
  return handles.map((point) => point.map((value, at) => (hasSides && !isInside(value) ? value : value + shift[at])));
}

// A gate's handles after one of them, a new vertex on one of its edges, or the whole gate is dragged.
function dragged({ gate, handle, edge }, from, to) {
  const { kind, handles } = gate;
  if (edge !== undefined) return [...handles.slice(0, edge + 1), to, ...handles.slice(edge + 1)];
  if (handle === undefined || (kind === "ellipse" && handle === 0)) return shifted(gate, [to[0] - from[0], to[1] - from[1]]);
  if (kind === "rectangle") return [to, corners(handles)[(handle + 2) % 4]];
  const points = handles.map((point, at) => (at === handle ? to : point));
  if (kind === "ellipse") {
    const centre = points[0], ratio = distance(handles[3 - handle], centre) / (distance(to, centre) || 1);
    points[3 - handle] = [centre[0] - ratio * (to[1] - centre[1]), centre[1] + ratio * (to[0] - centre[0])];
  }
  return points;
}

const corners = ([low, high]) => box(...low, ...high).slice(0, 4);
