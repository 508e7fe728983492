// The table of populations, the grid of samples, and the choice of each axis.

const TILE = 132;
const SCALES = ["auto", "linear", "log", "biex", "arcsinh"];

// Rows are kept and refilled, so that a double click survives the answer to its first click.
function createTable(send) {
  const cells = (tag) => Array.from({ length: 5 }, () => html(tag));
  const head = html("tr", {}, ...cells("th")), body = html("tbody");
  let selected;
  const write = (row, texts) => [...row.cells].forEach((cell, at) => (cell.textContent = texts[at] ?? ""));

  // Medians come after the counts, and until then the last ones stay, faded.
  function show(view, _, { revision, rows }) {
    element.classList.toggle("stale", revision !== view.revision);
    const entries = [view.all, ...view.populations];
    write(head, ["Population", "Count", "Of parent", ...view.axes.map(({ marker }) => `MFI ${marker}`)]);
    while (body.rows.length > entries.length) body.deleteRow(-1);
    entries.forEach(({ path, count, percent: share, adjusted }, at) => {
      const row = body.rows[at] ?? body.appendChild(html("tr", {}, ...cells("td")));
      write(row, [(path.at(-1) ?? "All cells") + (adjusted ? " *" : ""), whole(count), percent(share), ...(rows[at] ?? []).map(intensity)]);
      row.cells[0].style.paddingLeft = `${6 + 10 * path.length}px`;
      row.className = same(path, view.selected) ? "selected" : same(path, view.parent) ? "parent" : "";
      row.onclick = () => send(path.length ? "select" : "parent", { path });
      row.ondblclick = () => send("parent", { path });
    });
    // scrollIntoView would move the notebook too.
    const row = body.querySelector(".selected")?.getBoundingClientRect(), frame = element.getBoundingClientRect();
    if (row && !same(view.selected, selected)) element.scrollTop += clamp(0, row.bottom - frame.bottom, row.top - frame.top - head.offsetHeight);
    selected = view.selected;
  }

  const table = html("table", {}, html("thead", { title: "MFI is the median, in instrument units" }, head), body);
  const element = html("div", { className: "tree", tabIndex: 0 }, table);
  return { element, show };
}

function createGrid(send) {
  const element = html("div", { className: "grid" });

  function show(view, pictures) {
    const paint = painter(TILE, TILE, view.window);
    const tiles = view.tiles.map(({ sample, gates, problem }, at) => {
      const chosen = gates.find((gate) => same(gate.path, view.selected)) ?? (gates.length === 1 ? gates[0] : undefined);
      const adjusted = (chosen ? [chosen] : gates).some((gate) => gate.adjusted);
      const outlines = gates.map((gate) => paint.line(gate.outline, gate === chosen ? "gate selected" : "gate"));
      const note = problem ? "cannot be gated" : [chosen && percent(chosen.percent), adjusted && "* adjusted"].filter(Boolean).join(" ");
      return html("button", {
        type: "button",
        className: `tile${sample === view.sample ? " current" : ""}${adjusted ? " adjusted" : ""}`,
        title: problem ?? sample,
        onclick: () => send("sample", { sample }),
      }, html("div", {}, sample), svg("svg", { width: TILE, height: TILE }, paint.cells(pictures[`tile ${at}`], "cells"), ...outlines), html("div", {}, note));
    });
    const first = view.samples.indexOf(view.tiles[0]?.sample), total = view.samples.length;
    const turn = (label, to) => html("button", { type: "button", disabled: to < 0 || to >= total, onclick: () => send("sample", { sample: view.samples[to] }) }, label);
    const pages = html("div", { className: "row pages" },
      turn("Earlier samples", first - view.page), `${first + 1} to ${first + tiles.length} of ${total}`, turn("Later samples", first + view.page));
    element.replaceChildren(...tiles, ...(tiles.length && tiles.length < total ? [pages] : []));
  }

  return { element, show };
}

function createAxisChoice(axis, send, onChannel) {
  const name = "xy"[axis], channel = html("select", { name, onchange: onChannel });
  const scale = html("select", { name: `${name}-scale`, title: "The scale. Gates that are drawn already keep their cells." });
  const slider = html("input", { name: `${name}-width`, type: "range", min: 0, max: 4.5, step: 0.05, title: "The width of the linear part around zero" });
  const number = html("span", { className: "width" });
  let shown;
  const kind = () => (shown.scale_name === "arcsinh" ? "arcsinh" : "biex");
  const label = (width) => (number.textContent = width ? `${kind() === "biex" ? "width −" : "cofactor "}${intensity(width)}` : "");
  scale.onchange = () => send("scale", { axis, kind: SCALES[scale.selectedIndex], width: shown.width });
  slider.oninput = () => label(10 ** slider.value);
  slider.onchange = () => send("scale", { axis, kind: kind(), width: Number((10 ** slider.value).toPrecision(3)) });

  function show(view) {
    shown = view.axes[axis];
    channel.disabled = scale.disabled = !shown;
    fill(channel, view.channels, view.columns[axis]);
    fill(scale, [shown?.scale === "auto" ? `auto (${shown.scale_name.replace("biexponential", "biex")})` : "auto", ...SCALES.slice(1)], SCALES.indexOf(shown?.scale ?? "auto"));
    slider.style.visibility = shown?.width ? "" : "hidden";
    slider.value = Math.log10(shown?.width ?? 1);
    label(shown?.width);
  }

  return { element: html("div", { className: "row axis" }, html("label", {}, `${name} `, channel), scale, slider, number), channel, show };
}
