// Keeps the list of queries and the graph current, by SQL over the engine's own tables and streams.

const REFRESH_MS = 1000;
/** Tells of a query's coming and going between two refreshes. */
const CHANGES = "SELECT query_id AS console_changes FROM tcq_queries EMIT CHANGES;";

const view = { queries: [], operators: [], refusal: null, chosenQuery: null, chosenNode: null };

/** The rows of a state table, each with its rates since the same row of `earlier`. */
async function readState(name, key, earlier) {
  const before = new Map(earlier.map((row) => [row[key], row]));
  const rows = [];
  for await (const row of records(`SELECT * FROM ${name};`)) {
    const old = before.get(row[key]);
    const seconds = old && (Date.parse(`${row.tcqtime}Z`) - Date.parse(`${old.tcqtime}Z`)) / 1000;
    if (old && seconds < REFRESH_MS / 2000) {
      // A rate over a moment says little, so the old one stays, with the counts that it started from.
      rows.push({ ...row, rates: old.rates, tcqtime: old.tcqtime, rows_in: old.rows_in, rows_out: old.rows_out });
      continue;
    }
    const rate = (column) => Math.max(0, row[column] - old[column]) / seconds;
    rows.push({ ...row, rates: old && { in: rate("rows_in"), out: rate("rows_out") } });
  }
  return rows;
}

function queryRow(query) {
  const status = query.status.toLowerCase().replaceAll("_", " ");
  const figures = [query.rates?.in, query.rates?.out, query.lag, query.rows_rejected];
  return html(
    "tr",
    { class: classes({ chosen: query.query_id === view.chosenQuery }), "data-query": query.query_id },
    html("td", {}, html("button", {}, query.query_id), query.reason ? html("small", {}, query.reason) : null),
    html("td", { class: classes({ status: true, running: status === "running", idle: status === "idle", error: status === "error" }) }, status),
    figures.map((number) => html("td", { class: "number" }, figure(number))),
  );
}

function draw() {
  const chosen = view.queries.find((query) => query.query_id === view.chosenQuery);
  const none = html("tr", {}, html("td", { class: "empty", colspan: 6 }, "No query is running. CREATE STREAM … AS SELECT starts one."));
  updateChildren(byId("queries"), view.queries.length ? view.queries.map(queryRow) : [none]);
  byId("query-count").textContent = view.queries.length || "";
  const nodes = drawGraph(view.queries, view.operators, chosen?.query_id);
  if (view.refusal) byId("graph-note").textContent = view.refusal;
  const detail = nodes.find(({ id }) => String(id) === view.chosenNode)?.detail ?? chosen?.qrystr;
  byId("detail").hidden = detail == null;
  updateChildren(byId("detail"), [new Text(detail ?? "")]);
}

async function refresh() {
  // The console's own query, from this page or another, is not the user's work.
  const isOwn = ({ qrystr }) => /^SELECT\s+query_id AS console_changes\s/i.test(qrystr);
  const queries = await readState("tcq_query_state", "query_id", view.queries);
  // A cluster refuses this table, and the rest of the page works without it.
  view.refusal = null;
  const operators = await readState("tcq_operator_state", "opid", view.operators).catch((error) => {
    view.refusal = error.message;
    return [];
  });
  view.queries = queries.filter((query) => !isOwn(query)).sort((first, second) => first.qid - second.qid);
  const ids = new Set(view.queries.map((query) => query.query_id));
  view.operators = operators.filter((operator) => operator.queries.some((id) => ids.has(id)));
  view.operators.sort((first, second) => first.opid - second.opid);
  draw();
}

/** Refreshes while the page is in sight, at once when queries change, and else every second. */
async function watch() {
  let [wake, listener] = [() => {}, null];
  const listen = async () => {
    listener = new AbortController();
    try {
      for await (const _ of records(CHANGES, listener.signal)) wake();
    } catch {
      // The next refresh meets the same trouble, and shows it.
    }
    listener = null;
  };
  document.addEventListener("visibilitychange", () => (document.hidden ? listener?.abort() : wake()));
  for (;;) {
    if (!document.hidden) {
      if (!listener) listen();
      const error = await refresh().catch((error) => error);
      byId("connection").textContent = error ? `Not current: ${error.message}` : `Connected to ${location.host}`;
      byId("connection").className = error ? "error" : "";
    }
    await new Promise((resolve) => {
      setTimeout(resolve, REFRESH_MS);
      wake = () => setTimeout(resolve, REFRESH_MS / 5);
    });
  }
}

function choose(query, node) {
  Object.assign(view, { chosenQuery: query === view.chosenQuery ? null : query, chosenNode: node === view.chosenNode ? null : node });
  draw();
}

byId("queries").addEventListener("click", ({ target }) => choose(target.closest("tr")?.dataset.query, null));
byId("graph").addEventListener("click", ({ target }) => choose(null, target.closest(".node")?.dataset.node));
addEventListener("resize", draw);
watch();
