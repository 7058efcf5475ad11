// Draws the running operators.

/** More would be unreadable, and slow to draw every second. */
const QUERIES_DRAWN = 40;
/** A graph that is too wide shrinks this far, and then scrolls. */
const LEAST_SCALE = 0.7;

/** A node for each operator of `queries`. A scan of another query's result follows that query's sink. */
function graphNodes(queries, operators) {
  const ids = new Set(queries.map((query) => query.query_id));
  const drawn = operators.filter((operator) => operator.queries.some((id) => ids.has(id)));
  const sinkOf = ({ opkind, queries: [id] }) => (opkind === "O" ? queries.find((query) => query.query_id === id)?.sink : null);
  const writers = Map.groupBy(drawn.filter(sinkOf), sinkOf);
  return drawn.map((operator) => {
    const { opid, opkind, numqrs } = operator;
    return {
      id: opid,
      inputs: [...operator.inputs, ...(writers.get(operator.source) ?? []).map((writer) => writer.opid)],
      name: sinkOf(operator) ?? operator.opdesc,
      rate: operator.rates?.[opkind === "O" ? "in" : "out"],
      stateBytes: operator.state_bytes || null,
      queries: operator.queries,
      kinds: { scan: opkind === "M", stateful: operator.state_bytes > 0, shared: numqrs > 1, result: "OC".includes(opkind) },
      detail: describeOperator(operator),
    };
  });
}

function describeOperator(operator) {
  const state = `${counted(operator.state_rows ?? 0, "row")}, ${size(operator.state_bytes ?? 0)}`;
  return [
    operator.opdesc,
    `Used by  ${operator.queries.join(", ")}`,
    `Rows     ${figure(operator.rows_in)} in, ${figure(operator.rows_out)} out`,
    `State    ${state}`,
    `CPU      ${figure(operator.cpu_ms)} ms`,
  ].join("\n");
}

const RULER = document.createElement("canvas").getContext("2d");
RULER.font = "12px system-ui, sans-serif";

function shortened(text, width) {
  if (RULER.measureText(text).width <= width) return text;
  const letters = [...text].slice(0, 40);
  while (RULER.measureText(`${letters.join("")}…`).width > width) letters.pop();
  return `${letters.join("")}…`;
}

function drawNode(node, isAside) {
  const { width, height } = NODE;
  const badge = [
    svg("rect", { class: "badge", x: width - 30, y: -7, width: 24, height: 14, rx: 7 }),
    svg("text", { x: width - 18, y: 3.5 }, `×${node.queries.length}`),
  ];
  const state = node.stateBytes == null ? null : svg("tspan", { class: "size", x: width - 9, "text-anchor": "end" }, size(node.stateBytes));
  return svg(
    "g",
    { class: classes({ node: true, ...node.kinds, aside: isAside }), transform: `translate(${node.x} ${node.y - height / 2})`, "data-node": node.id },
    svg("title", {}, node.detail),
    svg("rect", { class: "box", width, height, rx: node.kinds.result ? 14 : 6 }),
    svg("text", { class: "name", x: 9, y: 17 }, shortened(node.name, width - (node.kinds.result ? 36 : 18))),
    svg("text", { class: "figures", x: 9, y: 33 }, `${figure(node.rate ?? 0)} rows/s`, state),
    node.kinds.shared ? badge : [],
  );
}

function drawEdge({ from, to, spots }, isAside) {
  let path = `M${from.x + NODE.width} ${from.y}`;
  spots.slice(1).forEach((spot, at) => {
    const middle = spot.x - GAP.column / 2;
    path += `C${middle} ${spots[at].y} ${middle} ${spot.y} ${spot.x} ${spot.y}`;
    if (spot !== to) path += `h${NODE.width}`;
  });
  return svg("path", { class: classes({ edge: true, busy: from.rate > 0, aside: isAside }), d: path });
}

/** Draws the graph, with what `chosen` does not use faded. Gives the nodes. */
function drawGraph(queries, operators, chosen) {
  const drawn = queries.filter((query, at) => at < QUERIES_DRAWN || query.query_id === chosen);
  const nodes = graphNodes(drawn, operators);
  const { width, height, edges } = layOut(nodes);
  const isAside = (node) => chosen != null && !node.queries.includes(chosen);
  const graph = byId("graph");
  const scale = Math.min(1, Math.max(LEAST_SCALE, graph.parentNode.clientWidth / width));
  fill(graph, { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: height * scale }, []);
  updateChildren(graph, [
    svg("g", {}, edges.map((edge) => drawEdge(edge, isAside(edge.from) || isAside(edge.to)))),
    svg("g", {}, nodes.map((node) => drawNode(node, isAside(node)))),
  ]);

  const shared = operators.filter(({ numqrs }) => numqrs > 1).length;
  const bytes = operators.reduce((sum, operator) => sum + (operator.state_bytes ?? 0), 0);
  const omitted = drawn.length < queries.length ? ` · ${drawn.length} of the queries are drawn; choose another to add it` : "";
  byId("graph-note").textContent = `${counted(operators.length, "operator")}, ${shared} shared · ${size(bytes)} of state${omitted}`;
  return nodes;
}
