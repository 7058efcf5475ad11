// Shows what statements and queries answer.

/** A push query never ends, so only its latest rows are kept. */
const ROWS_KEPT = 500;

function spell(value, isNested) {
  if (Array.isArray(value)) return `[${value.map((element) => spell(element, true)).join(", ")}]`;
  if (typeof value === "string") return isNested ? JSON.stringify(value) : value;
  if (value === null || typeof value !== "object" || value instanceof Numeral) return String(value);
  return `{${Object.entries(value).map(([name, field]) => `${name}: ${spell(field, true)}`).join(", ")}}`;
}

function tableRow(values, isDeleted) {
  const cell = (value) =>
    html("td", { class: classes({ null: value === null, number: value instanceof Numeral }) }, spell(value));
  return html("tr", { class: classes({ deleted: isDeleted }) }, values.map(cell));
}

const table = (titles, rows) =>
  html("table", {}, html("thead", {}, html("tr", {}, titles.map((title) => html("th", {}, title)))), html("tbody", {}, rows));

/** Draws a query's rows as they come, at most once a frame. */
class LiveTable {
  count = 0;
  #waiting = [];

  constructor(names) {
    this.node = table(names, []);
  }

  add(row) {
    this.count += 1;
    if (this.#waiting.push(row) === 1) requestAnimationFrame(() => this.draw());
    if (this.#waiting.length > 2 * ROWS_KEPT) this.#waiting.splice(0, ROWS_KEPT);
  }

  draw() {
    const [body, pane] = [this.node.tBodies[0], byId("results")];
    const follows = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30;
    for (const { columns, tombstone } of this.#waiting.splice(0).slice(-ROWS_KEPT)) {
      body.append(tableRow(columns, tombstone));
      columns.forEach((value, at) => value instanceof Numeral && this.node.rows[0].cells[at].classList.add("number"));
    }
    while (body.rows.length > ROWS_KEPT) body.rows[0].remove();
    if (follows) pane.scrollTop = pane.scrollHeight;
    if (this.node.isConnected) this.ondraw?.();
  }

  summary() {
    return counted(this.count, "row") + (this.count > ROWS_KEPT ? `, the last ${ROWS_KEPT} shown` : "");
  }
}

function typeName({ type, memberSchema, fields, parameters }) {
  if (type === "ARRAY") return `ARRAY<${typeName(memberSchema)}>`;
  if (type === "MAP") return `MAP<${parameters?.keyType ?? "STRING"}, ${typeName(memberSchema)}>`;
  if (type === "DECIMAL") return `DECIMAL(${parameters.precision}, ${parameters.scale})`;
  if (type !== "STRUCT") return type;
  return `STRUCT<${fields.map(({ name, schema }) => `${name} ${typeName(schema)}`).join(", ")}>`;
}

const LISTINGS = {
  streams: ["streams", "name", "topic", "keyFormat", "valueFormat"],
  tables: ["tables", "name", "topic", "keyFormat", "valueFormat"],
  queries: ["queries", "id", "queryType", "state", "sinks"],
  kafka_topics: ["topics", "name"],
  function_names: ["functions", "name", "type", "category"],
  properties: ["properties", "name", "value"],
  variables: ["variables", "name", "value"],
};

/** The elements that show one entity of `/ksql`. */
function showEntity({ "@type": type, statementText: _, warnings = [], ...entity }) {
  const shown = warnings.map(({ message }) => html("p", {}, `Warning: ${message}`));
  const { commandStatus, message, sourceDescription, queryDescription } = entity;
  if (Object.hasOwn(LISTINGS, type)) {
    const [list, ...fields] = LISTINGS[type];
    shown.push(table(fields, entity[list].map((entry) => tableRow(fields.map((field) => entry[field] ?? null)))));
  } else if (sourceDescription) {
    const column = ({ name, schema, type = "" }) => tableRow([name, `${typeName(schema)} ${type}`]);
    shown.push(table([sourceDescription.name, sourceDescription.type], sourceDescription.fields.map(column)));
  } else if (queryDescription) {
    shown.push(html("pre", {}, queryDescription.executionPlan));
  } else if (commandStatus || message) {
    shown.push(html("p", {}, commandStatus?.message ?? message));
  } else {
    shown.push(html("pre", {}, JSON.stringify(entity, null, 2)));
  }
  return shown;
}
