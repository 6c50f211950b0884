// The run explorer. studies.js calls showStudies, and each study's script calls showRecords.
// The address holds every choice: ?study=capacity&item=table_1_3&spec.method=cg&run=KEY

const FIRST_ROWS = 100; // a table of a thousand rows takes seconds to lay out
const byId = (id) => document.getElementById(id);
const loaded = {}; // each study's records
let book, choices, study, records, chart;
let drawing = Promise.resolve(), redraw = () => {};

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function text(value) {
  if (value === null || value === undefined) return "–";
  if (Array.isArray(value)) return value.map(text).join(", ");
  if (typeof value === "object") return Object.entries(value).map(([name, entry]) => `${name} ${text(entry)}`).join(", ");
  return String(value);
}

const short = (value) => (typeof value === "number" && !Number.isInteger(value) ? value.toPrecision(3) : text(value));
const count = (things) => things.length.toLocaleString("en");
const distinct = (values) => [...new Set(values)];
const ascending = (a, b) => a - b || text(a).localeCompare(text(b), "en", { numeric: true });
const namesIn = (runs, part) => distinct(runs.flatMap((run) => Object.keys(run[part])));
const valuesOf = (runs, name) => distinct(runs.map((run) => text(run.spec[name]))).sort(ascending);

// Each choice is a step in the browser's history, and the page is drawn from the address alone.
function choose(changes, from = choices, then = load) {
  choices = new URLSearchParams(from);
  for (const [name, value] of Object.entries(changes)) value ? choices.set(name, value) : choices.delete(name);
  history.pushState(null, "", `?${choices}`);
  then();
}

function button(label, name, onclick) {
  return make("button", { type: "button", name, onclick }, label);
}

// A labelled menu. Its options are values, or pairs of a value and its text. With `from`, a
// choice in it starts from those choices, and drops the others.
function menu(label, name, options, chosen, from = undefined) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const select = make("select", { name, autocomplete: "off" },
    ...pairs.map(([value, shown]) => new Option(shown, value, false, value === chosen)));
  select.onchange = () => choose({ [name]: select.value }, from);
  return make("label", {}, label, select);
}

function showStudies(found) {
  book = found;
  if (!Object.keys(book.studies).length) return byId("run-count").append("No chapter with recorded runs has been built here.");
  addEventListener("popstate", load);
  onNewWidth(byId("run-chart"), () => redraw());
  load();
}

function showRecords([name, found]) {
  loaded[name] = found;
  load();
}

function load() {
  choices = new URLSearchParams(location.search);
  const names = Object.keys(book.studies), [item, asked] = [choices.get("item"), choices.get("study")];
  const name = item ? names.find((name) => Object.hasOwn(book.studies[name].items, item))
    : asked ? names.find((name) => name === asked) : names.find((name) => name === "capacity") ?? names[0];
  const focused = document.activeElement.name;
  study = name && { name, ...book.studies[name] };
  records = loaded[name];
  redraw = () => {};
  for (const part of ["count", "axes", "drawn", "chart", "details", "table", "more"]) byId(`run-${part}`).replaceChildren();
  const studies = names.map((name) => [name, book.studies[name].title]);
  byId("run-filters").replaceChildren(menu("Study", "study", name ? studies : [["", "Choose one"], ...studies], name, ""));
  if (!name) byId("run-count").append(`This book has no runs for “${item ?? asked}”.`);
  else if (!records) document.head.append(make("script", { src: `scripts/runs/${name}.js` }));
  else show();
  if (focused) document.getElementsByName(focused)[0]?.focus({ preventScroll: true });
}

function show() {
  choices.set("study", study.name);
  const item = study.items[choices.get("item")], keys = item && new Set(item.keys);
  const offered = records.filter((run) => !keys || keys.has(run.key));
  const filters = new Map([...choices].filter(([name]) => name.startsWith("spec.")).map(([name, value]) => [name.slice(5), value]));
  const matching = (except) => offered.filter((run) => [...filters].every(([name, value]) => name === except || text(run.spec[name]) === value));
  const settings = distinct([...namesIn(offered, "spec").filter((name) => valuesOf(offered, name).length > 1), ...filters.keys()]);
  const runs = matching(), unused = runs.filter((run) => run.unused);

  const items = Object.entries(study.items).map(([name, { label }]) => [name, label]);
  byId("run-filters").append(
    menu("Shown in", "item", [["", "all"], ...items], choices.get("item"), { study: study.name }),
    ...settings.map((name) => menu(name, `spec.${name}`,
      [["", "all"], ...distinct([...valuesOf(matching(name), name), filters.get(name)]).filter(Boolean)], filters.get(name))),
    item || filters.size ? button("Show all runs", "reset", () => choose({ study: study.name }, "")) : "",
  );
  byId("run-count").append(`Runs: ${count(runs)} of ${count(records)}.`);
  if (item) byId("run-count").append(" They are behind ", make("a", { href: `${study.page}.html#${choices.get("item")}` }, item.label), ".");
  if (unused.length) byId("run-count").append(` The chapter does not use ${count(unused)} of them.`);
  const varying = settings.filter((name) => valuesOf(runs, name).length > 1);
  if (runs.length) {
    showTable(runs, varying);
    showCurves(runs, varying);
  }
  showRun();
}

function showTable(runs, varying) {
  const measured = namesIn(runs, "measurements").filter((name) => runs.every((run) => !(run.measurements[name] instanceof Object)));
  const columns = [...varying.map((name) => ["spec", name]), ...measured.map((name) => ["measurements", name])];
  const sign = choices.get("descending") ? -1 : 1, sorted = columns.find((column) => column.join(".") === choices.get("sort"));
  const value = (run, [part, name]) => run[part][name] ?? null;
  const order = (a, b) => (a === null) - (b === null) || sign * ascending(a, b);
  const rows = sorted ? [...runs].sort((a, b) => order(value(a, sorted), value(b, sorted))) : runs;
  const listed = choices.get("rows") === "all" ? rows : rows.slice(0, FIRST_ROWS);

  function heading(column) {
    const sort = column.join("."), descending = column === sorted && sign > 0 ? "yes" : "";
    const ariaSort = column !== sorted ? "none" : sign > 0 ? "ascending" : "descending";
    return make("th", { ariaSort }, button(column[1], `sort.${sort}`, () => choose({ sort, descending })));
  }
  const link = (key) => make("a", {
    href: `?study=${study.name}&run=${key}`,
    onclick: (event) => { event.preventDefault(); openRun(key); },
  }, key.slice(0, 8));
  byId("run-table").append(make("table", {},
    make("thead", {}, make("tr", {}, make("th", {}, "run"), ...columns.map(heading))),
    make("tbody", {}, ...listed.map((run) => make("tr", {}, make("td", {}, link(run.key)),
      ...columns.map((column) => make("td", {}, (column[0] === "spec" ? text : short)(value(run, column))))))),
  ));
  if (listed.length < rows.length) {
    byId("run-more").append(`The table lists the first ${FIRST_ROWS}. `, button(`List all ${count(rows)}`, "rows", () => choose({ rows: "all" })));
  }
  fitWide();
}

// A run has one curve, or one for each optimiser where it is a race between several.
function curvesOf(run) {
  const { method, ...columns } = run.curve;
  if (!columns.step?.length) return [];
  if (!method) return [{ key: run.key, spec: run.spec, columns }];
  return distinct(method).map((name) => ({
    key: run.key,
    spec: { ...run.spec, method: name },
    columns: Object.fromEntries(Object.entries(columns).map(([column, values]) => [column, values.filter((_, n) => method[n] === name)])),
  }));
}

function showCurves(runs, varying) {
  const curves = runs.flatMap(curvesOf), columns = namesIn(curves, "columns");
  if (!curves.length) return byId("run-drawn").append("None of these runs has a curve.");
  const pick = (name, options, ...liked) => [choices.get(name), ...liked, ...options].find((option) => options.includes(option));
  const shared = (...names) => names.filter((name) => curves.every((curve) => curve.columns[name]));
  const x = pick("x", columns, ...shared("gradients", "equivalent_epochs"), "step"), y = pick("y", columns, "loss");
  const scale = pick("scale", ["logarithmic", "linear"]);
  const settings = distinct(["method", ...varying]).filter((name) => valuesOf(curves, name).length > 1);
  const color = pick("color", settings, "method", "layout");
  const dashable = ["none", ...settings.filter((name) => name !== color && valuesOf(curves, name).length <= 4)];
  const dash = pick("dash", dashable, "dtype");
  byId("run-axes").append(menu("Across", "x", columns, x), menu("Up", "y", columns, y), menu("Scale", "scale", ["logarithmic", "linear"], scale),
    color ? menu("Colour", "color", settings, color) : "", dashable.length > 1 ? menu("Dashes", "dash", dashable, dash) : "");

  // A point that has no place on the axes leaves a gap in its line.
  const fits = (across, up) => across !== null && up !== null && (up > 0 || scale === "linear");
  const withAxes = curves.filter((curve) => curve.columns[x] && curve.columns[y]);
  const lines = withAxes.map((curve, line) => curve.columns[x].map((across, n) => ({
    line, n, across, up: fits(across, curve.columns[y][n]) ? curve.columns[y][n] : null,
    run: curve.key, group: text(curve.spec[color]), dashes: text(curve.spec[dash]),
    settings: settings.filter((name) => name in curve.spec).map((name) => `${name} ${text(curve.spec[name])}`).join(", "),
  }))).filter((points) => points.some(({ up }, n) => n && up !== null && points[n - 1].up !== null));
  const values = lines.flat(), drawn = distinct(values.map((point) => point.run));
  const left = {
    "Runs without a curve": runs.filter((run) => !curvesOf(run).length).length,
    "Curves that lack one of these axes": curves.length - withAxes.length,
    "Curves with too few points on this scale": withAxes.length - lines.length,
    "Points that are off this scale": values.filter(({ up }) => up === null).length,
  };
  byId("run-drawn").append(`Drawn: ${count(drawn)} of these ${count(runs)} runs.`,
    lines.length > drawn.length ? " A race has one line for each optimiser." : "",
    ...Object.entries(left).map(([what, number]) => (number ? ` ${what}: ${number.toLocaleString("en")}.` : "")));
  if (!lines.length) return;

  const groups = distinct(values.map((point) => point.group)).sort(ascending), colors = groups.map((group) => book.colors[group]);
  const own = colors.every(Boolean) && distinct(colors).length === groups.length;
  const scheme = groups.length > 10 ? "tableau20" : "tableau10";
  const spec = (width, legend = { orient: "bottom", columns: Math.max(1, Math.floor(width / 140)) }) => ({
    width, height: 380, autosize: { type: "fit-x", contains: "padding" },
    description: `${y} over ${x} for ${drawn.length} runs`,
    data: { values },
    mark: { type: "line", strokeWidth: 1.5, opacity: 0.75, cursor: "pointer", invalid: "break-paths-filter-domains" },
    config: { legend: { layout: { bottom: { direction: "vertical" } } } },
    encoding: {
      x: { field: "across", type: "quantitative", title: x },
      y: { field: "up", type: "quantitative", title: y, scale: { type: scale === "linear" ? "linear" : "log" }, axis: { format: "~g", tickCount: 6 } },
      detail: { field: "line" },
      order: { field: "n", type: "quantitative" },
      tooltip: [{ field: "run" }, { field: "settings" }],
      ...(color && { color: { field: "group", title: color, scale: { domain: groups, ...(own ? { range: colors } : { scheme }) }, legend } }),
      ...(dash !== "none" && { strokeDash: { field: "dashes", title: dash, legend } }),
    },
  });
  async function draw(box) {
    if (!box.isConnected) return; // a later choice has replaced it
    chart?.finalize();
    chart = await vegaEmbed(box, spec(box.clientWidth), { actions: false, renderer: "svg" });
    chart.view.addEventListener("click", (event, mark) => mark?.datum?.run && openRun(mark.datum.run));
  }
  redraw = () => {
    const box = make("div");
    byId("run-chart").replaceChildren(box);
    drawing = drawing.then(() => draw(box));
  };
  redraw();
}

function openRun(key) {
  choose({ run: key }, choices, showRun);
}

function showRun() {
  const key = choices.get("run"), run = records.find((run) => run.key === key), box = byId("run-details");
  box.replaceChildren();
  if (!key) return;
  box.append(button("Close", "close", () => openRun("")));
  if (!run) return box.append(make("p", {}, `This study has no run ${key}.`));
  const parts = { Settings: { kind: run.kind, revision: run.revision, ...run.spec }, Measurements: run.measurements, Provenance: run.provenance };
  box.append(
    make("h2", {}, `Run ${key}`),
    ...Object.entries(parts).flatMap(([title, fields]) => [
      make("h3", {}, title),
      make("dl", {}, ...Object.entries(fields).flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, text(value))])),
    ]),
    make("h3", {}, "Repeat it"),
    run.unused ? make("p", {}, "The chapter does not use this run. The commit above holds the code that made it.")
      : make("pre", {}, `${study.command} --fresh --results repeated --only key=${key}`),
  );
  box.focus();
}
