// Puts the figures and controls into the page, from the data at its end.
const bytes = (packed) => Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
const slot = (name) => document.getElementById(name);

async function unpack() {
  const stream = new Blob([bytes(slot("data").textContent.trim())]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  for (const channel of [...data.channels, ...(data.cleaning?.channels ?? [])]) channel.values &&= bytes(channel.values);
  if (data.map) Object.assign(data.map, { x: bytes(data.map.x), y: bytes(data.map.y) });
  // The first rows are a fair sample of the cells. Further ones fill up rare populations.
  data.fair = range(data.nFair);
  for (const population of data.populations) {
    const bits = bytes(population.members);
    population.rows = range(8 * bits.length).filter((row) => bits[row >> 3] & (128 >> (row & 7)));
  }
  return data;
}

function centre(map, rows) {
  const some = rows.filter((_, at) => at % Math.ceil(rows.length / 200) === 0);
  const crowd = (row) => some.filter((other) => Math.hypot(map.x[row] - map.x[other], map.y[row] - map.y[other]) < 16).length;
  const [, best] = some.map((row) => [crowd(row), row]).reduce((a, b) => (b[0] > a[0] ? b : a));
  return [map.x[best], map.y[best]];
}

function shares(data, one, title = one.name) {
  const [test] = one.tests, isAlone = test && one.tests.every((it) => it.contrast === test.contrast);
  const subtitle = isAlone && test.fdr !== null ? `FDR ${number(test.fdr)}` : "";
  return shareChart(title, one.values, one.unit, data.study, one.colour, subtitle);
}

/** The table that --names takes. A population's name may be edited in it or beside its plots. */
function namesEditor(data) {
  const rows = data.names.rows.map(([key, name, suggested, percent]) => ({ key, name, suggested, percent, first: name }));
  const choices = html("datalist", { id: "known-names" }), status = html("span", { class: "aside", role: "status" });
  const fields = new Set();

  function refresh() {
    choices.replaceChildren(...[...new Set([...rows.map((row) => row.name), "drop"])].map((value) => html("option", { value })));
    const changed = rows.filter((row) => row.name !== row.first).length;
    status.textContent = changed ? `${changed} changed. Save the table, and run again with it.` : "";
    for (const field of fields) if (field !== document.activeElement) field.value = field.rows[0].name;
  }

  function field(own, label) {
    const rename = (name) => { own.forEach((row) => { row.name = name.trim() || row.first; }); refresh(); };
    const input = html("input", { list: choices.id, "aria-label": label, oninput: () => rename(input.value), onblur: () => setTimeout(refresh) });
    fields.add(Object.assign(input, { rows: own, value: own[0].name }));
    return html("span", { class: "rename" }, input, html("button", { onclick: () => rename(own[0].name === "drop" ? "" : "drop") }, "Drop"));
  }

  function download() {
    const kept = rows.filter((row) => /^\d+$/.test(row.key) || row.name !== row.key);
    saveCsv("names.csv", asCsv([["cluster", "name", "clustering"], ...kept.map((row) => [row.key, row.name, data.names.clustering])]));
  }

  const list = table("names", ["cluster or cell type", "suggested", "% of cells", "name"],
    rows.map((row) => [row.key, row.suggested, row.percent, field([row], `Name of ${row.key}`)]));
  [...list.querySelectorAll(".tools button")].at(-1).remove();
  slot("names").append(list, choices, html("p", {}, html("button", { class: "main", onclick: download }, "Save names.csv"), " ", status));
  refresh();
  return (one) => {
    const own = rows.filter((row) => one.keys.includes(row.key));
    return own.length > 0 && html("p", { class: "tools" }, "Name: ", field(own, "Name of this population"), html("button", { onclick: download }, "Save names.csv"));
  };
}

function describe(data, one, nameField) {
  const channel = (name) => data.channels.find((other) => other.name === name);
  const parent = data.populations[one.parent], among = parent ? parent.rows : data.fair;
  const layers = [{ colour: GREY, rows: among }, { colour: BLUE, rows: one.rows }], { study } = data;
  const others = parent ? parent.name : "all cells";
  const tests = one.tests.map((test) => [test.contrast, test.change, test.effect, test.p_value, test.fdr, test.note]);
  return [
    html("h3", {}, one.name), html("p", {}, one.about), nameField(one),
    figure(`${one.name} overview`, "Where it lies, and its size in each sample. Bars are means.",
      data.map ? [cellMap(226, data.map, [{ colour: GREY, rows: data.fair }, layers[1]])] : [], shares(data, one)),
    figure(`${one.name} biaxial`, `Its cells in blue, over ${others} in grey.${Object.keys(one.cuts).length ? " Dashed lines are the thresholds." : ""}`,
      one.planes.map(([x, y]) => biaxial("", channel(x), channel(y), layers, one.cuts))),
    figure(`${one.name} histograms`, `Its markers, against ${others} in grey. Each curve is scaled to its peak.`,
      one.markers.map((name) => histogram(channel(name), layers, one.cuts[name]))),
    tests.length > 0 && table(`${one.name} abundance`, ["abundance", "change", "effect", "p", "FDR", "note"], tests),
    one.states.length > 0 && table(`${one.name} states`, ["marker", "contrast", "effect", "p", "FDR"], one.states),
    html("details", {}, html("summary", {}, "Each sample"), table(`${one.name} samples`, ["sample", study.column || "group", one.unit],
      study.samples.map((name, at) => [name, study.levels[study.groupOf[at]], one.values[at]]))),
  ].filter(Boolean);
}

function explorer(data) {
  const nameField = data.names ? namesEditor(data) : () => false, buttons = new Map();
  let drawnKind = null;

  function drawKind(kind) {
    if (drawnKind === (drawnKind = kind)) return;
    const own = data.populations.filter((one) => one.kind === kind), leaves = own.filter((one) => one.isLeaf), title = data.kinds[kind];
    for (const tab of slot("kinds").children) tab.setAttribute("aria-pressed", tab.value === kind);
    slot("tree").replaceChildren(...own.map((one) => buttons.get(one)));
    if (data.map) {
      const large = leaves.filter((one) => one.rows.length).toSorted((a, b) => b.percent - a.percent);
      const chart = cellMap(440, data.map, [{ colour: GREY, rows: data.fair }, ...large], large.map((one) => ({ name: one.name, at: centre(data.map, one.rows) })));
      chart.addEventListener("click", (event) => {
        const box = chart.querySelector("image").getBoundingClientRect();
        const x = (event.clientX - box.left) / box.width * 256, y = (box.bottom - event.clientY) / box.height * 256;
        const gap = (one) => one.rows.reduce((least, row) => Math.min(least, Math.hypot(data.map.x[row] - x, data.map.y[row] - y)), Infinity);
        if (large.length) choose(large.reduce((a, b) => (gap(b) < gap(a) ? b : a)));
      });
      slot("map").replaceChildren(figure(`${title} map`, "Similar cells lie together. Click a population.", chart));
    }
    const strongest = own.toSorted((a, b) => (a.tests[0]?.fdr ?? 2) - (b.tests[0]?.fdr ?? 2)).slice(0, data.study.samples.length > 100 ? 12 : 30);
    slot("overview").replaceChildren(html("h3", {}, `${title} side by side`),
      figure(`${title} heatmap`, "Each population's median of each marker, from the background (white) to the brightest cells (blue), and its share of the cells.", heatmaps(own, data.markers)),
      kind === "gate" ? "" : figure(`${title} composition`, "What each sample is made of.", stackChart(leaves.map((one) => ({ ...one, values: one.shares })), "% of cells", data.study, data.order)),
      data.study.levels.length < 2 ? "" : figure(`${title} abundance`, strongest.length < own.length ? `The ${strongest.length} strongest of ${own.length}, with a dot for each sample.` : "A dot for each sample.", strongest.map((one) => shares(data, one))),
      figure(`${title} volcano`, "Every marker in every population: the size of the change against the evidence for it.", (data.volcanoes[kind] ?? []).map(([name, points]) => volcano(points, data.fdr, name))));
  }

  function choose(one) {
    drawKind(one.kind);
    for (const [other, button] of buttons) button.setAttribute("aria-pressed", other === one);
    slot("chosen").replaceChildren(...describe(data, one, nameField));
  }

  const first = (kind) => data.populations.find((one) => one.kind === kind && one.isLeaf);
  for (const one of data.populations) {
    const swatch = html("i"), found = one.tests.some((test) => test.fdr !== null && test.fdr < data.fdr);
    const button = html("button", { onclick: () => choose(one) }, swatch, html("span", {}, one.name, found && html("b", { title: "Differs in abundance" }, " *")), html("small", {}, `${number(one.percent)}%`));
    swatch.style.background = one.colour;
    button.style.paddingLeft = `${6 + 14 * one.depth}px`;
    buttons.set(one, button);
  }
  slot("kinds").append(...Object.entries(data.kinds).map(([value, title]) => html("button", { value, onclick: () => choose(first(value)) }, title)));
  for (const link of document.querySelectorAll("a[data-population]")) link.addEventListener("click", () => choose(data.populations[link.dataset.population]));
  choose(data.populations[data.featured[0]] ?? first(Object.keys(data.kinds)[0]));
}

function checks(data) {
  slot("channels").append(figure("channels", "Each channel on its scale: markers in blue, others in grey. Heights are square roots, to show rare cells.",
    data.channels.filter((channel) => channel.counts).map(channelChart)));
  if (data.cleaning) {
    const { channels, planes, causes, groups } = data.cleaning, codes = bytes(data.cleaning.codes), numbers = bytes(data.cleaning.numbers);
    // As in manual gating, each plot shows the events that the filters before it kept.
    const plots = (rows) => planes.map(([x, y, at]) => {
      const later = rows.filter((row) => !codes[row] || codes[row] > at + 1), removed = rows.filter((row) => codes[row] === at + 1);
      return biaxial(causes[at].name, channels[x], channels[y], [{ colour: GREY, rows: later }, { colour: causes[at].colour, rows: removed }]);
    });
    slot("cleaning").append(
      ...groups.map(([number, caption]) => figure(groups.length > 1 ? `removed events of group ${number}` : "removed events",
        `${caption} What each filter removed is in colour, and what it kept in grey.`, plots(range(codes.length).filter((row) => numbers[row] === number)))),
      figure("removed by sample", "What was removed from each sample.", causes.length ? stackChart(causes, "% of events removed", data.study, data.order) : []));
  }
  if (data.batches) slot("batch-chart").append(figure("batches", "How far apart the batches are in each marker, within populations.", batchChart(data.batches)));
}

unpack().then((data) => {
  for (const frame of document.querySelectorAll(".table")) enliven(frame, data.csv[frame.dataset.name]);
  slot("featured").append(figure("findings", "A dot for each sample; bars are means.", data.featured.map((at) => shares(data, data.populations[at]))));
  if (data.populations.length) explorer(data);
  checks(data);
  document.body.dataset.ready = "true";
});
