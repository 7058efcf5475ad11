// The SQL editor, and running what is in it.

const editor = byId("sql");
/** Stops the script that is running. */
let stopper;

function colour() {
  const pieces = document.createDocumentFragment();
  for (const { text, kind } of tokens(`${editor.value}\n`)) pieces.append(kind ? html("span", { class: kind }, text) : text);
  pieces.normalize();
  byId("coloured").replaceChildren(pieces);
  byId("coloured").scrollTop = editor.scrollTop;
}

async function runQuery(body, signal) {
  let rows;
  let state = "Running";
  const report = () => (byId("progress").textContent = `${state} · ${rows.summary()}`);
  try {
    for await (const { header, row } of select(body, signal, exactly)) {
      if (header) {
        rows = Object.assign(new LiveTable(columnNames(header.schema)), { ondraw: report });
        byId("results").append(rows.node);
        report();
      }
      if (row) rows.add(row);
    }
    state = "Done";
  } finally {
    if (state !== "Done") state = signal.aborted ? "Stopped" : "Failed";
    rows?.draw();
  }
}

async function runScript() {
  stopper?.abort();
  const mine = (stopper = new AbortController());
  const sql = editor.value.slice(editor.selectionStart, editor.selectionEnd).trim() || editor.value;
  const properties = { "auto.offset.reset": byId("offset").value };
  const [results, progress] = [byId("results"), byId("progress")];
  results.replaceChildren();
  byId("stop").disabled = false;
  try {
    for (const { isQuery, body } of requests(sql, properties)) {
      progress.textContent = "Running";
      if (isQuery) {
        await runQuery(body, mine.signal);
      } else {
        results.append(...(await execute(body, mine.signal)).flatMap(showEntity));
        progress.textContent = "Done";
      }
    }
  } catch (error) {
    if (stopper !== mine) return;
    if (progress.textContent === "Running") progress.textContent = mine.signal.aborted ? "Stopped" : "Failed";
    if (!mine.signal.aborted) {
      results.append(...(error.entities ?? []).flatMap(showEntity));
      results.append(html("pre", { class: "error", role: "alert" }, error.message));
      results.scrollTop = results.scrollHeight;
    }
  }
  byId("stop").disabled = true;
}

editor.addEventListener("input", colour);
editor.addEventListener("scroll", () => (byId("coloured").scrollTop = editor.scrollTop));
editor.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  runScript();
});
byId("run").addEventListener("click", runScript);
byId("stop").addEventListener("click", () => stopper?.abort());
colour();
