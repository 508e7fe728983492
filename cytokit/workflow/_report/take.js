// Tables that sort, filter and fold, and saving figures and tables as files.
const FOLDED = 12, PRINTED = 100;

function save(name, type, content) {
  const link = html("a", { href: URL.createObjectURL(new Blob([content], { type })), download: name.replace(/[\\/:*?"<>|]/g, "_") });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 1000);
}

/** As in the run's own files, a spreadsheet must not take a name for a formula. */
function asCsv(rows) {
  const cell = (value) => {
    const words = typeof value === "string" && /^[=+\-@\t\r]/.test(value) ? `'${value}` : String(value ?? "");
    return /[",\n\r]/.test(words) ? `"${words.replaceAll('"', '""')}"` : words;
  };
  return rows.map((row) => row.map(cell).join(",")).join("\n") + "\n";
}

const saveCsv = (name, content) => save(name, "text/csv", (/[^\x00-\x7f]/.test(content) ? "\ufeff" : "") + content);

/** Join a figure's panels in one SVG, as they lie on the page. */
function saveFigure(name, panels) {
  const origin = panels.getBoundingClientRect();
  const parts = [...panels.children].map((panel) => {
    const place = panel.getBoundingClientRect(), copy = panel.cloneNode(true);
    for (const image of copy.querySelectorAll("image")) { // Illustrator knows only the older attribute
      image.setAttributeNS("http://www.w3.org/1999/xlink", "xlink:href", image.getAttribute("href"));
      image.removeAttribute("href");
    }
    return { copy: build(copy, { x: place.left - origin.left, y: place.top - origin.top }, []), right: place.right - origin.left };
  });
  const whole = sheet(Math.max(...parts.map((part) => part.right)), origin.height, name, parts.map((part) => part.copy));
  save(`${name}.svg`, "image/svg+xml", new XMLSerializer().serializeToString(whole));
}

function figure(name, caption, ...charts) {
  if (!charts.flat().length) return "";
  const panels = html("div", { class: "panels" }, charts);
  return html("figure", {}, panels, html("figcaption", {}, caption, " ", html("button", { onclick: () => saveFigure(name, panels) }, "Save SVG")));
}

const valueOf = (cell) => (cell.dataset.value === undefined ? cell.querySelector("input")?.value ?? cell.textContent : Number(cell.dataset.value));

/** Make a table from headings and rows of text and numbers. */
function table(name, headings, rows) {
  const cell = (value) => (typeof value === "number" ? html("td", { class: "n", "data-value": value }, number(value)) : html("td", {}, value ?? ""));
  const head = headings.map((title, at) => html("th", { class: rows.some((row) => typeof row[at] === "number") && "n" }, title));
  const body = html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell))));
  return enliven(html("div", { class: "table", "data-name": name }, html("table", {}, html("thead", {}, html("tr", {}, head)), body)));
}

/** Add the controls. `csv` is the whole table as its file has it; without it, what is shown is saved. */
function enliven(frame, csv) {
  const body = frame.querySelector("tbody"), headings = [...frame.querySelectorAll("th")];
  let rows = [...body.rows], unfolded = false;
  const filter = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the rows", oninput: show });
  const count = html("span", { class: "aside" }), more = html("button", { onclick: () => { unfolded = !unfolded; show(); } });
  const shown = () => asCsv([headings.map((cell) => cell.textContent), ...rows.map((row) => [...row.cells].map(valueOf))]);

  function show(event, limit = unfolded ? Infinity : FOLDED) {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => words.every((word) => [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(word))));
    body.replaceChildren(...found.slice(0, limit));
    count.textContent = body.rows.length < rows.length ? `${number(body.rows.length)} of ${number(rows.length)} rows` : "";
    Object.assign(more, { hidden: found.length <= FOLDED, textContent: unfolded ? "Fold" : "Show all" });
  }

  headings.forEach((cell, at) => {
    const sort = () => {
      const sign = cell.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows = rows.toSorted((first, second) => {
        const [a, b] = [first, second].map((row) => valueOf(row.cells[at]));
        if (a === "" || b === "") return (a === "") - (b === "");
        return sign * (typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true }));
      });
      show();
    };
    build(cell, { tabindex: 0, onclick: sort, onkeydown: (event) => event.key === "Enter" && sort() }, []);
  });
  frame.unfold = (printing) => show(null, unfolded ? Infinity : printing ? PRINTED : FOLDED);
  const download = html("button", { onclick: () => saveCsv(`${frame.dataset.name}.csv`, csv ?? shown()) }, "Save CSV");
  frame.append(html("div", { class: "tools" }, rows.length > FOLDED / 2 && filter, more, download, count));
  show();
  return frame;
}

for (const moment of ["beforeprint", "afterprint"]) {
  addEventListener(moment, () => document.querySelectorAll(".table").forEach((frame) => frame.unfold?.(moment === "beforeprint")));
}
