// The large plot, and what the mouse does on it.

const MARGIN = { left: 60, top: 12, right: 16, bottom: 48 };

function createPlot({ send, finish, move }) {
  let view, pictures, painted, paint, width = 400, height = 400;
  let tool = "edit", vertices = [], drag = null, editClicks = 0, resizing, wheeling;
  const [axes, cells, gates, grips, draft] = Array.from({ length: 5 }, () => svg("g"));
  const paper = svg("rect", { class: "paper" }), clipped = svg("svg", {}, paper, cells, gates, draft);
  const surface = svg("svg", { class: "surface", tabindex: 0 },
    svg("g", { transform: `translate(${MARGIN.left} ${MARGIN.top})` }, clipped, axes, grips));
  const element = html("div", { className: "plot" }, surface);

  new ResizeObserver(() => {
    const size = [element.clientWidth - MARGIN.left - MARGIN.right, element.clientHeight - MARGIN.top - MARGIN.bottom];
    if (!element.clientWidth || same(size, [width, height])) return;
    [width, height] = size;
    if (view) show(view, pictures);
    clearTimeout(resizing);
    resizing = setTimeout(() => send("size", { pixels: Math.min(width, height) }), 200);
  }).observe(element);

  function show(nextView, nextPictures) {
    [view, pictures] = [nextView, nextPictures];
    const isNew = pictures !== painted?.pictures || !same([width, height], painted.size);
    painted = { pictures, size: [width, height] };
    paint = painter(width, height, view.window);
    for (const each of [paper, clipped]) Object.entries({ width, height }).forEach((pair) => each.setAttribute(...pair));
    axes.replaceChildren(...rulers(view.axes, width, height));
    if (isNew) {
      const layers = [paint.cells(pictures.cells, "cells"), paint.cells(pictures.control, "control")];
      cells.replaceChildren(...(pictures.cells.curve ? layers.reverse() : layers));
    }
    // Small gates go on top, so that they can be picked out of large ones.
    const drawn = view.populations.filter((each) => each.outline).sort((a, b) => area(b.outline) - area(a.outline));
    const outline = (gate) => paint.line(gate.outline, same(gate.path, view.selected) ? "gate selected" : "gate");
    gates.replaceChildren(...drawn.map((gate) => Object.assign(outline(gate), { grip: { gate } })), ...gateNames(drawn, paint, width, height));
    grips.replaceChildren(...drawn.filter((gate) => same(gate.path, view.selected)).flatMap(handlesOf));
    if (!drag && !vertices.length) draft.replaceChildren();
  }

  function handlesOf(gate) {
    const dot = (point, grip, className, r) => {
      const [cx, cy] = paint.pixels(point.map((value) => clamp(value)));
      const isSeen = cx > -1 && cx < width + 1 && cy > -1 && cy < height + 1;
      return isSeen ? [Object.assign(svg("circle", { cx, cy, r, class: className }), { grip: { gate, ...grip } })] : [];
    };
    const { kind, along, handles } = gate, middle = outOfWindow([0.5, 0.5], view.window);
    const points = kind === "rectangle" && handles.length ? corners(handles)
      : kind === "range" ? handles.map((point) => point.map((value, at) => (at === along ? value : middle[at]))) : handles;
    const edges = (kind === "polygon" ? handles : []).flatMap((point, edge) => {
      const ends = [point, handles[(edge + 1) % handles.length]].map((end) => end.map((value) => clamp(value)));
      const hasRoom = distance(...ends.map(paint.pixels)) > 24;
      return hasRoom ? dot(ends[0].map((value, at) => (value + ends[1][at]) / 2), { edge }, "handle edge", 3.5) : [];
    });
    return [...edges, ...points.flatMap((point, handle) => dot(point, { handle }, "handle", 5))];
  }

  function pointer(event) {
    const { left, bottom, width, height } = paper.getBoundingClientRect();
    return outOfWindow([clamp((event.clientX - left) / width), clamp((bottom - event.clientY) / height)], view.window);
  }

  const apart = (a, b) => distance(paint.pixels(a), paint.pixels(b));
  const zoom = (window) => send("zoom", { window: [window[0], view.axes.length > 1 ? window[1] : WHOLE[1]] });

  surface.onpointerdown = (event) => {
    if (event.button) return;
    const from = pointer(event);
    editClicks = tool === "edit" ? editClicks + 1 : 0;
    surface.focus({ preventScroll: true });
    surface.setPointerCapture(event.pointerId);
    if (tool !== "polygon") drag = { from, grip: tool === "edit" ? event.target.grip : undefined };
    else if (vertices.length >= 3 && [vertices[0], vertices.at(-1)].some((end) => apart(end, from) < 8)) finish(vertices);
    else vertices.push(from);
  };
  // The focus is set above; the browser would take it back from the name box after a polygon's last click.
  surface.onmousedown = (event) => event.preventDefault();
  surface.onpointermove = (event) => {
    const to = pointer(event), gate = drag?.grip?.gate;
    if (vertices.length) draft.replaceChildren(paint.line([...vertices, to], "draft"));
    else if (gate?.handles.length) draft.replaceChildren(paint.line(sketch(gate.kind, dragged(drag.grip, drag.from, to), gate.along), "draft"));
    else if (drag && tool !== "edit") draft.replaceChildren(paint.line(sketch(tool, spanned(tool, drag.from, to)), "draft"));
  };
  surface.onpointerup = (event) => {
    if (!drag) return;
    const { grip, from } = drag, to = pointer(event), moved = apart(from, to) > 2.5;
    drag = null;
    if (grip?.gate.handles.length && (moved || grip.edge !== undefined)) return move(grip.gate, dragged(grip, from, to));
    draft.replaceChildren();
    if (grip) {
      if (!same(grip.gate.path, view.selected)) send("select", { path: grip.gate.path });
    } else if (tool === "edit") {
      if (moved && !same(view.window, WHOLE)) zoom(view.window.map((ends, at) => ends.map((end) => end + from[at] - to[at])));
    } else if (tool === "zoom") {
      if (moved) zoom([[from[0], to[0]], [from[1], to[1]]]), finish();
    } else if (moved || tool === "quadrant") finish(spanned(tool, from, to));
  };
  surface.onpointercancel = () => use(tool);
  // The first click's answer may have redrawn the gates, so the target is looked up afresh.
  surface.ondblclick = (event) => {
    const { gate, handle } = surface.getRootNode().elementFromPoint(event.clientX, event.clientY)?.grip ?? {};
    if (!gate || editClicks < 2) return;
    if (gate.kind !== "polygon" || handle === undefined) send("parent", { path: gate.path });
    else move(gate, gate.handles.filter((_, at) => at !== handle));
  };
  // Only with Ctrl, which a pinch also sets, so that the notebook still scrolls past the plot.
  surface.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const centre = pointer(event), factor = (wheeling?.factor ?? 1) * Math.exp(clamp(event.deltaY, -30, 30) / 100);
    clearTimeout(wheeling?.timer);
    const settle = () => {
      wheeling = undefined;
      zoom(view.window.map((ends, at) => ends.map((end) => centre[at] + (end - centre[at]) * factor)));
    };
    wheeling = { factor, timer: setTimeout(settle, 60) };
  }, { passive: false });

  function use(next) {
    [tool, vertices, drag] = [next, [], null];
    surface.classList.toggle("drawing", tool !== "edit");
    draft.replaceChildren();
  }

  // Finish a polygon, or take back its last vertex. Each tells whether one was being drawn.
  const close = () => vertices.length >= 3 && (finish(vertices), true);
  const back = () => Boolean(vertices.pop()) && (draft.replaceChildren(paint.line(vertices, "draft")), true);
  return { element, show, use, close, back, focus: () => surface.focus({ preventScroll: true }) };
}
