// Speaks the REST API, as any other client does.

/** A number as the server spelled it. A BIGINT or DECIMAL may not fit a double. */
class Numeral {
  constructor(text) {
    this.text = text;
  }
  toString() {
    return this.text;
  }
}

const exactly = (_, value, context) => (typeof value === "number" ? new Numeral(context?.source ?? String(value)) : value);

async function post(route, body, signal) {
  // `fetch` refuses an address with a login in it, which a relative one would inherit.
  const address = new URL(route, location.origin + location.pathname);
  const headers = { accept: "application/json" };
  const response = await fetch(address, { method: "POST", body: JSON.stringify(body), headers, signal });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ message: `the server answered ${response.status}` }));
  throw Object.assign(new Error(answer.message), { entities: answer.entities });
}

/** Runs statements that are not queries, all or none, and gives their entities. */
async function execute(body, signal) {
  return (await post("ksql", body, signal)).json();
}

/** Runs a SELECT or PRINT, and yields its header, rows and final message as they come. */
async function* select(body, signal, reviver) {
  const response = await post("query", body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      // Each line is one element of an array, with the punctuation around it.
      const element = JSON.parse(line.slice(line.indexOf("{"), line.lastIndexOf("}") + 1), reviver);
      if (element.errorMessage) throw new Error(element.errorMessage.message);
      yield element;
    }
  }
}

/** The column names in a header's schema, such as "`ID` INTEGER KEY, `AT` STRUCT<`X` DOUBLE>". */
function columnNames(schema) {
  const names = [];
  let depth = 0;
  for (const [token] of schema.matchAll(/`(?:[^`]|``)*`|[<>]/g)) {
    if (token === "<") depth += 1;
    else if (token === ">") depth -= 1;
    else if (depth === 0) names.push(token.slice(1, -1).replaceAll("``", "`"));
  }
  return names;
}

/** Yields the rows of a SELECT as objects, with the columns' names in lower case. */
async function* records(ksql, signal) {
  let names;
  for await (const { header, row } of select({ ksql }, signal)) {
    if (header) names = columnNames(header.schema).map((name) => name.toLowerCase());
    if (row) yield Object.fromEntries(names.map((name, at) => [name, row.columns[at]]));
  }
}
