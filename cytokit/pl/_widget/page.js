// The page of the gate editor. It shows the view that Python sends, and sends commands back.

const HINTS = {
  edit: "Drag a gate or its handles; double-click it to go into it. On a polygon, drag a small dot to add a vertex, and double-click a vertex to remove it.",
  polygon: "Click each corner, then the first one again or Enter. Backspace takes one back; Escape cancels.",
  rectangle: "Drag from corner to corner. A side on the border is open.",
  ellipse: "Drag across the cells. The handles then stretch and turn it.",
  range: "Drag along the x axis. An end on the border is open.",
  quadrant: "Click the crossing point.",
  zoom: "Drag over the part to enlarge, or scroll with Ctrl held. Dragging beside the gates then moves the view.",
};
const STYLES = ["density", "contour", "histogram"];
// Milliseconds without an answer, after which the page says so.
const PATIENCE = 2000;

function render({ model, el }) {
  let view, tool = "edit", silence;

  function send(action, details = {}) {
    silence ??= setTimeout(() => root.classList.add("silent"), PATIENCE);
    try {
      model.send({ action, ...details });
    } catch {
      root.classList.add("silent"); // there is no kernel to send to
    }
  }

  function answered() {
    silence = void clearTimeout(silence);
    root.classList.remove("silent");
  }

  const button = (label, onclick, title = "") => html("button", { type: "button", onclick, title }, label);
  const labelled = (label, control) => html("label", {}, `${label} `, control);
  const row = (...children) => html("div", { className: "row" }, ...children);
  const onSelected = (action) => () => view.selected && send(action, { path: view.selected });
  const step = (by) => send("sample", { sample: view.samples.at((sample.selectedIndex + by) % view.samples.length) });

  const plot = createPlot({ send, finish, move: (gate, points) => send("move", { path: gate.path, points, only_here: onlyHere.checked }) });
  const table = createTable(send), grid = createGrid(send);
  const axes = [0, 1].map((at) => createAxisChoice(at, send, () => send("channels", { columns: axes.map((axis) => axis.channel.selectedIndex) })));
  const sample = html("select", { name: "sample", onchange: () => step(0) });
  const parent = html("select", { name: "parent", onchange: () => send("parent", { path: view.populations[parent.selectedIndex - 1]?.path ?? [] }) });
  const style = html("select", { name: "style", onchange: () => send("style", { style: STYLES[style.selectedIndex] }) });
  const control = html("select", { name: "control", onchange: () => send("control", { sample: view.samples[control.selectedIndex - 1] ?? null }) });
  const tools = Object.keys(HINTS).map((name) => button(name, () => (choose(name), plot.focus()), HINTS[name]));
  const name = html("input", { name: "name", placeholder: "Enter renames the selected gate", size: 28, autocomplete: "off" });
  const onlyHere = html("input", { name: "only-here", type: "checkbox" });
  const showGrid = html("input", { name: "grid", type: "checkbox", onchange: () => send("grid", { shown: showGrid.checked }) });
  const fit = button("fit", () => send("zoom", { window: WHOLE }), "Show the whole of both axes");
  const up = button("▲", () => send("select", { path: view.parent }), "Up to the parent's own gate");
  const rename = button("Rename", () => (name.value.trim() ? send("rename", { path: view.selected, name: takeName() }) : name.focus()));
  const remove = button("Delete", onSelected("remove"), "With its descendants (Delete)");
  const copy = button("Copy", onSelected("copy"), "With its descendants (Ctrl+C)");
  const paste = button("Paste", () => send("paste", { path: view.selected ?? view.parent }), "Into the selected population (Ctrl+V)");
  const reset = button("Reset", onSelected("reset"), "Drop this sample's adjustment");
  const applyToAll = button("Apply to all", onSelected("apply_to_all"), "Give every sample this sample's gate");
  const undo = button("Undo", () => send("undo"), "Ctrl+Z"), redo = button("Redo", () => send("redo"), "Ctrl+Shift+Z or Ctrl+Y");
  const hint = html("div", { className: "hint" }), saved = html("div", { className: "saved" });
  const message = html("div", { className: "message", role: "alert" }), notice = html("div", { className: "notice", role: "alert" });
  const root = html("div", { className: "ck-gates", tabIndex: -1 }, notice,
    html("div", { className: "main" }, ...axes.map((axis) => axis.element), row(...tools, fit), plot.element, hint),
    html("div", { className: "side" },
      row(labelled("Sample", sample), button("◀", () => step(-1), "Previous sample (Page Up)"), button("▶", () => step(1), "Next sample (Page Down)"),
        html("label", {}, showGrid, " All samples")),
      row(labelled("Parent", parent), up), row(labelled("Plot", style), labelled("Overlay", control)),
      row(labelled("Name", name), rename), row(remove, copy, paste, undo, redo),
      row(html("label", {}, onlyHere, " Move gates in this sample only (*)"), reset, applyToAll),
      message, table.element, saved),
    grid.element);
  // Otherwise JupyterLab takes keys as commands on the notebook, where x cuts the cell.
  root.setAttribute("data-lm-suppress-shortcuts", "true");
  el.append(root);

  function takeName() {
    const text = name.value;
    name.value = "";
    return text;
  }

  function choose(next) {
    plot.use((tool = next));
    for (const each of tools) each.setAttribute("aria-pressed", each.textContent === tool);
    hint.textContent = HINTS[tool];
  }

  // A gate that was drawn without a name can be given one by typing at once.
  function finish(points) {
    if (points && !name.value && tool !== "quadrant") name.focus({ preventScroll: true });
    if (points) send("draw", { kind: tool, points, name: takeName() });
    choose("edit");
  }

  function actionOf({ key, target, ctrlKey, metaKey, shiftKey }) {
    if (key === "Escape") return () => (choose("edit"), plot.focus());
    if (key === "Enter" && target === name) return () => plot.close() || (tool === "edit" && name.value.trim() && rename.click(), plot.focus());
    if (target === name && name.value) return undefined;
    if (ctrlKey || metaKey) {
      const pressed = { z: shiftKey ? redo : undo, y: redo, ...(target === name ? {} : { c: copy, v: paste }) }[key.toLowerCase()];
      return pressed?.onclick;
    }
    if (target.matches("select, input")) return undefined;
    if (key === "Enter" && !target.matches("button")) return plot.close;
    if (key === "Delete" || key === "Backspace") return () => plot.back() || (tool === "edit" && remove.onclick());
    return { PageUp: () => step(-1), PageDown: () => step(1) }[key];
  }

  root.onkeydown = (event) => {
    event.stopPropagation();
    const action = actionOf(event);
    if (action) event.preventDefault(), action();
  };

  function show() {
    view = model.get("view");
    const pictures = model.get("pictures"), hadFocus = root.matches(":focus-within");
    const position = (path) => view.populations.findIndex((each) => same(each.path, path));
    fill(sample, view.samples.map((each) => (view.adjusted_in.includes(each) ? `${each} *` : each)), view.samples.indexOf(view.sample));
    fill(control, ["none", ...view.samples], 1 + view.samples.indexOf(view.control));
    fill(parent, ["All cells", ...view.populations.map((each) => each.label)], 1 + position(view.parent));
    fill(style, STYLES, STYLES.indexOf(view.style));
    control.classList.toggle("overlaid", Boolean(pictures.control));
    for (const each of tools) each.disabled = view.axes.length < 2 && !["edit", "range", "zoom"].includes(each.textContent);
    showGrid.checked = view.grid;
    rename.disabled = remove.disabled = copy.disabled = !view.selected;
    reset.disabled = !view.populations[position(view.selected)]?.adjusted;
    applyToAll.disabled = !view.adjusted_in.length;
    [undo.disabled, redo.disabled, paste.disabled] = [!view.can_undo, !view.can_redo, !view.can_paste];
    [up.disabled, fit.disabled] = [!view.parent.length, same(view.window, WHOLE)];
    message.textContent = view.message;
    for (const part of [plot, table, grid, ...axes]) part.show(view, pictures, model.get("medians"));
    // A button that is disabled or redrawn drops the focus, and the next key would go to the notebook.
    if (hadFocus && !root.querySelector(":focus:not(:disabled)")) plot.focus();
    root.dataset.revision = view.revision;
  }

  function showSaved() {
    const { file, resumed, problem } = model.get("saved");
    saved.textContent = problem ?? (resumed ? `Going on with your work in ${file}. Undo leads back to the start.` : file ? `Saved in ${file}` : "");
    saved.classList.toggle("message", Boolean(problem));
    notice.textContent = "Python is not answering. If a cell is running, wait for it. If the kernel has restarted, run this cell again"
      + (file ? `: your gates are saved in ${file}.` : ".");
  }

  model.on("change:view", show);
  model.on("change:medians", () => table.show(view, null, model.get("medians")));
  model.on("change:saved", showSaved);
  model.on("msg:custom", answered);
  // A kernel that has gone says nothing, so ask: when the link changes, and before the user starts to draw.
  const ping = () => send("ping");
  for (const event of ["comm_live_update", "comm:close"]) model.on(event, ping);
  root.onpointerenter = ping;
  choose("edit");
  show();
  showSaved();
}

export default { render };
