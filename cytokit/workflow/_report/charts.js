// The figures. Each takes plain data and gives an SVG.

function biaxial(title, across, up, layers, cuts = {}) {
  const width = 226, top = heading(title, width), box = { x: 52, y: top.height, width: 160, height: 160 };
  const dashed = { "stroke-dasharray": "4 3" }, [x, y] = [across, up].map((channel) => cuts[channel.name]);
  return sheet(width, box.y + 196, `${across.name} against ${up.name}`, top.nodes,
    dots(box, across.values, up.values, layers),
    x !== undefined && line(box.x + x * box.width, box.y, box.x + x * box.width, box.y + box.height, dashed),
    y !== undefined && line(box.x, box.y + (1 - y) * box.height, box.x + box.width, box.y + (1 - y) * box.height, dashed),
    bottomAxis(box, across.ticks, across.name), leftAxis(box, up.ticks, up.name));
}

function outline(box, counts) {
  const smooth = counts.map((_, at) => [1, 3, 4, 3, 1].reduce((sum, weight, step) => sum + weight * (counts[at + step - 2] || 0), 0));
  const most = Math.max(...smooth, 1), base = box.y + box.height;
  const points = smooth.map((count, at) => `${(box.x + (at + 0.5) / counts.length * box.width).toFixed(1)},${(base - count / most * box.height).toFixed(1)}`);
  return `M${box.x},${base}L${points.join("L")}L${box.x + box.width},${base}Z`;
}

function binned(values, rows) {
  const counts = Array(64).fill(0);
  for (const row of rows) counts[values[row] >> 2] += 1;
  return counts;
}

/** Each layer is scaled to its own mode. */
function histogram(channel, layers, cut) {
  const box = { x: 14, y: 6, width: 144, height: 62 };
  return sheet(172, 104, `Histogram of ${channel.name}`,
    layers.map(({ colour, rows }) => svg("path", { d: outline(box, binned(channel.values, rows)), fill: colour, "fill-opacity": 0.55, stroke: colour })),
    cut !== undefined && line(box.x + cut * box.width, box.y, box.x + cut * box.width, box.y + box.height, { "stroke-dasharray": "4 3" }),
    bottomAxis(box, channel.ticks, channel.name));
}

function channelChart(channel) {
  const width = 172, top = heading(channel.name, width), box = { x: 14, y: top.height + 14, width: 144, height: 58 };
  const colour = channel.marker ? BLUE : "#808080", why = wrapped(channel.reason, width - 8);
  return sheet(width, box.y + box.height + 24 + 13 * why.length, `Channel ${channel.name}`, top.nodes,
    text(width / 2, top.height + 6, channel.what, MIDDLE),
    svg("path", { d: outline(box, channel.counts.map(Math.sqrt)), fill: colour, "fill-opacity": 0.5 }),
    bottomAxis(box, channel.ticks, ""),
    why.map((one, at) => text(width / 2, box.y + box.height + 30 + 13 * at, one, { ...MIDDLE, fill: "#566070" })));
}

function cellMap(size, map, layers, labels = []) {
  const box = { x: 4, y: 4, width: size - 8, height: size - 24 }, placed = [];
  const halo = { stroke: "white", "stroke-width": 3, "paint-order": "stroke", "font-weight": "bold", ...MIDDLE };
  const names = labels.map(({ name, at }) => {
    const words = shortened(name, 150), half = widthOf(words, true) / 2 + 3;
    const x = Math.min(Math.max(box.x + at[0] / 256 * box.width, half), size - half);
    const y = Math.max(box.y + (1 - at[1] / 256) * box.height, 12);
    if (placed.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 13)) return null;
    placed.push({ x, y, half });
    return text(x, y, words, halo);
  });
  return sheet(size, size, "Map of the cells", dots(box, map.x, map.y, layers), names, text(size / 2, size - 4, map.name, { ...MIDDLE, fill: "#566070" }));
}

/** A dot for each sample, by group. Lines join a subject's samples, and bars are the means. */
function shareChart(title, values, unit, study, colour, subtitle = "") {
  const { levels, groupOf, subjectOf, samples } = study, known = values.filter((value) => value !== null);
  // Sizes that span orders of magnitude get a logarithmic axis, or the smaller group would lie flat on zero.
  const least = Math.min(...known), most = Math.max(...known, 0), isLog = least > 0 && most > 50 * least;
  const [from, to] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
  const ticks = isLog ? range(to - from + 1).map((at) => 10 ** (from + at)) : roundTicks(most);
  const share = (value) => (isLog ? (Math.log10(value) - from) / (to - from) : value / ticks.at(-1));
  const left = 26 + Math.max(...ticks.map((tick) => widthOf(number(tick))));
  const width = Math.min(PAGE, Math.max(226, left + 12 + 44 * levels.length)), top = heading(title, width);
  const box = { x: left, y: top.height + (subtitle ? 14 : 0), width: width - left - 12, height: 116 }, slot = box.width / levels.length;
  const slanted = levels.some((level) => widthOf(level) > slot - 4), base = box.y + box.height;
  const names = levels.map((level) => shortened(level, 110)), room = slanted ? Math.max(...names.map((name) => widthOf(name))) + 12 : 22;
  const height = (value) => base - share(value) * box.height, last = new Map(), links = [], points = [];
  const order = samples.map((_, at) => at).filter((at) => values[at] !== null && groupOf[at] >= 0).sort((a, b) => groupOf[a] - groupOf[b]);
  for (const at of order) {
    const spread = (((subjectOf ? subjectOf[at] : at) * 0.618) % 1 - 0.5) * slot * 0.45;
    const x = +(box.x + (groupOf[at] + 0.5) * slot + spread).toFixed(1), y = +height(values[at]).toFixed(1);
    if (subjectOf && last.has(subjectOf[at]) && order.length <= 100) links.push(line(...last.get(subjectOf[at]), x, y, { stroke: GREY }));
    if (subjectOf) last.set(subjectOf[at], [x, y]);
    const look = { r: order.length > 100 ? 1.6 : 3, fill: colour, "fill-opacity": 0.8, stroke: INK, "stroke-width": 0.3 };
    points.push(svg("circle", { cx: x, cy: y, ...look }, tip(`${samples[at]}: ${number(values[at])}`)));
  }
  const groups = names.map((name, level) => {
    const own = order.filter((at) => groupOf[at] === level), x = box.x + (level + 0.5) * slot;
    const y = height(own.reduce((sum, at) => sum + values[at], 0) / own.length);
    const label = slanted ? upright(x + 4, base + 6, name, END) : text(x, base + 15, name, MIDDLE);
    return [own.length > 0 && line(x - slot * 0.3, y, x + slot * 0.3, y, { "stroke-width": 1.6 }), label];
  });
  return sheet(width, base + room, title, top.nodes, subtitle && text(width / 2, box.y - 9, subtitle, MIDDLE), links, points, groups,
    line(box.x, base, box.x + box.width, base), leftAxis(box, ticks.map((tick) => [share(tick), number(tick)]), unit));
}

/** Stacked bars, one for each sample in the given order. Each part has a name, a colour and per cent by sample. */
function stackChart(parts, unit, study, order) {
  const box = { x: 46, y: 8, width: Math.min(PAGE - 52, 34 * order.length), height: 170 }, step = box.width / order.length;
  const base = box.y + box.height, named = step >= 11, heights = order.map(() => 0);
  const totals = order.map((at) => parts.reduce((sum, part) => sum + (part.values[at] || 0), 0));
  const ticks = roundTicks(Math.min(100, Math.max(...totals))), highest = ticks.at(-1);
  const bars = parts.map((part) => {
    const d = order.map((at, place) => {
      const height = (part.values[at] || 0) / highest * box.height, x = box.x + place * step;
      heights[place] += height;
      return `M${x.toFixed(1)},${(base - heights[place]).toFixed(1)}h${(step * (named ? 0.9 : 1)).toFixed(2)}v${height.toFixed(1)}H${x.toFixed(1)}Z`;
    });
    return svg("path", { d: d.join(""), fill: part.colour }, tip(part.name));
  });
  const names = named ? order.map((at) => shortened(study.samples[at], 130)) : [];
  let y = base + (named ? Math.max(...names.map((name) => widthOf(name))) + 10 : 4);
  const groups = study.levels.length < 2 ? [] : study.levels.map((level, group) => {
    const places = order.map((at, place) => (study.groupOf[at] === group ? place : -1)).filter((place) => place >= 0);
    const [from, to] = [places[0], places.at(-1) + 1].map((place) => box.x + place * step);
    return places.length > 0 && [line(from + 2, y, to - 2, y), text((from + to) / 2, y + 13, shortened(level, to - from), MIDDLE)];
  });
  const key = legend(parts, PAGE, y + (groups.length ? 20 : 2));
  return sheet(PAGE, key.bottom, unit, bars, names.map((name, place) => upright(box.x + (place + 0.45) * step + 4, base + 5, name, END)),
    groups, key.nodes, leftAxis(box, ticks.map((tick) => [tick / highest, number(tick)]), unit));
}

/** Levels run from 0, the background, to 1, the brightest cells. Large tables come in pieces that fit a page. */
function heatmaps(populations, markers) {
  const left = Math.min(290, Math.max(...populations.map((one) => widthOf(one.name)))) + 8, pieces = [];
  const nAcross = Math.ceil(markers.length / Math.ceil(markers.length * 13 / (PAGE - left - 56)));
  for (let first = 0; first < populations.length; first += 50) for (let start = 0; start < markers.length; start += nAcross) {
    const rows = populations.slice(first, first + 50), columns = markers.slice(start, start + nAcross).map((name) => shortened(name, 110));
    const step = Math.min(22, (PAGE - left - 56) / nAcross), top = Math.max(...columns.map((name) => widthOf(name))) + 8;
    const right = left + step * columns.length;
    const cells = rows.map((one, row) => [
      text(left - 6, top + 16 * row + 12, shortened(one.name, left - 8), END),
      text(right + 50, top + 16 * row + 12, `${number(one.percent)}%`, END),
      ...columns.map((name, column) => {
        const level = Math.max(0, Math.min(1, one.levels[start + column] || 0));
        const fill = `rgb(${[245 - 237 * level, 248 - 190 * level, 252 - 130 * level].map(Math.round)})`;
        return svg("rect", { x: left + step * column, y: top + 16 * row, width: step - 1, height: 15, fill }, tip(`${name} in ${one.name}: ${level.toFixed(2)}`));
      }),
    ]);
    pieces.push(sheet(right + 54, top + 16 * rows.length + 2, "Heatmap", cells, columns.map((name, at) => upright(left + step * (at + 0.5) + 4, top - 5, name, {}))));
  }
  return pieces;
}

/** Points are a label, an effect and an FDR. */
function volcano(points, cutoff, title) {
  const box = { x: 48, y: 14, width: PAGE - 70, height: 260 }, evidence = (point) => -Math.log10(Math.max(point[2], 1e-300));
  const across = roundTicks(points.reduce((most, point) => Math.max(most, Math.abs(point[1])), 0) * 1.02);
  const up = roundTicks(points.reduce((most, point) => Math.max(most, evidence(point)), 2));
  const x = (point) => box.x + (0.5 + point[1] / across.at(-1) / 2) * box.width, y = (point) => box.y + (1 - evidence(point) / up.at(-1)) * box.height;
  const disc = (point) => `M${x(point).toFixed(1)},${y(point).toFixed(1)}h0`, placed = [], found = points.filter((point) => point[2] < cutoff);
  const discs = (some, stroke) => svg("path", { d: some.map(disc).join(""), stroke, "stroke-width": 5, "stroke-linecap": "round" });
  const labels = found.toSorted((a, b) => a[2] - b[2]).slice(0, 25).map((point) => {
    const words = shortened(point[0], 220), width = widthOf(words), from = point[1] > 0 ? x(point) - width - 6 : x(point) + 6;
    if (placed.some((other) => from < other.to && other.from < from + width && Math.abs(other.y - y(point)) < 12)) return null;
    if (found.some((other) => other !== point && from - 3 < x(other) && x(other) < from + width + 3 && Math.abs(y(other) - y(point)) < 7)) return null;
    placed.push({ from, to: from + width, y: y(point) });
    return text(from, y(point) + 4, words);
  });
  const limit = y(["", 0, cutoff]), ticks = [...new Set([...across, ...across.map((tick) => -tick)])];
  return sheet(PAGE, box.y + box.height + 36, "Volcano plot", discs(points.filter((point) => point[2] >= cutoff), GREY), discs(found, ACCENT), labels,
    line(box.x, limit, box.x + box.width, limit, { "stroke-dasharray": "4 3", stroke: "#566070" }),
    bottomAxis(box, ticks.map((tick) => [0.5 + tick / across.at(-1) / 2, number(tick)]), title),
    leftAxis(box, up.map((tick) => [tick / up.at(-1), number(tick)]), "−log10 FDR"));
}

/** Rows are a marker, and the distance between its batches before and after correction. */
function batchChart(rows) {
  const left = Math.min(200, Math.max(...rows.map((row) => widthOf(row[0])))) + 10, box = { x: left, y: 22, width: 320, height: 14 * rows.length };
  const ticks = roundTicks(Math.max(...rows.flatMap((row) => row.slice(1)))), x = (value) => box.x + value / ticks.at(-1) * box.width;
  const marks = rows.map(([name, before, after], at) => {
    const y = box.y + 14 * at + 7, dot = (value, fill) => svg("circle", { cx: x(value), cy: y, r: 3.5, fill });
    return [text(left - 8, y + 4, shortened(name, 200), END), line(x(before), y, x(after), y, { stroke: GREY }), dot(before, "#8a919c"), dot(after, BLUE)];
  });
  const key = legend([{ name: "before", colour: "#8a919c" }, { name: "after", colour: BLUE }], 300, 0);
  return sheet(left + 345, box.y + box.height + 36, "Distance between batches", key.nodes, marks,
    bottomAxis(box, ticks.map((tick) => [tick / ticks.at(-1), number(tick)]), "distance between batches (EMD)"));
}
