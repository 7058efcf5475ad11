// Lays a graph without cycles out in columns, so that rows flow from left to right.

const NODE = { width: 178, height: 42 };
const GAP = { column: 28, row: 13, margin: 14 };

/**
 * Gives each of `nodes` (`{id, inputs}`) an `x` and a `y`. Returns the whole size, and each edge with
 * the points that it passes through.
 */
function layOut(nodes) {
  const byNodeId = new Map(nodes.map((node) => [node.id, node]));
  const inputsOf = (node) => node.inputs.map((id) => byNodeId.get(id)).filter(Boolean);
  const columnOf = (node) => {
    if (node.column === undefined) {
      node.column = 0; // Should there be a cycle after all, it ends here.
      node.column = Math.max(0, ...inputsOf(node).map((input) => columnOf(input) + 1));
    }
    return node.column;
  };
  nodes.forEach(columnOf);

  // An edge that skips columns gets a place in each, so that it runs between the nodes there.
  const columns = [];
  const place = (spot) => {
    (columns[spot.column] ??= []).push(Object.assign(spot, { before: [], after: [] }));
    return spot;
  };
  nodes.forEach((node) => place(Object.assign(node, { height: NODE.height })));
  const edges = nodes.flatMap((to) =>
    inputsOf(to).map((from) => {
      const spots = [from];
      for (let column = from.column + 1; column < to.column; column++) spots.push(place({ column, height: 0 }));
      spots.push(to);
      spots.slice(1).forEach((spot, at) => {
        spot.before.push(spots[at]);
        spots[at].after.push(spot);
      });
      return { from, to, spots };
    }),
  );

  const filled = columns.filter(Boolean);
  filled.forEach((column) => column.forEach((spot, at) => (spot.y = at * (NODE.height + GAP.row))));
  for (let sweep = 0; sweep < 4; sweep++) {
    filled.toReversed().forEach((column) => align(column, "after"));
    filled.forEach((column) => align(column, "before"));
  }
  const spots = filled.flat();
  const top = Math.min(...spots.map((spot) => spot.y - spot.height / 2));
  for (const spot of spots) {
    spot.x = GAP.margin + spot.column * (NODE.width + GAP.column);
    spot.y += GAP.margin - top;
  }
  const width = Math.max(0, ...spots.map((spot) => spot.x + NODE.width + GAP.margin));
  const height = Math.max(0, ...spots.map((spot) => spot.y + spot.height / 2 + GAP.margin));
  return { width, height, edges };
}

/** Moves each spot of a column as near to its neighbours on one `side` as the others allow. */
function align(column, side) {
  for (const spot of column) {
    if (spot[side].length) spot.y = spot[side].reduce((sum, other) => sum + other.y, 0) / spot[side].length;
  }
  column.sort((first, second) => first.y - second.y);
  // Spots that would overlap form a block, which sits at the mean of what its members want.
  const blocks = [];
  let offset = 0;
  for (const spot of column) {
    spot.offset = offset + spot.height / 2;
    offset += spot.height + GAP.row;
    let block = { spots: [spot], shift: spot.y - spot.offset };
    while (blocks.length && blocks.at(-1).shift > block.shift) {
      const above = blocks.pop();
      const spots = [...above.spots, ...block.spots];
      block = { spots, shift: (above.shift * above.spots.length + block.shift * block.spots.length) / spots.length };
    }
    blocks.push(block);
  }
  for (const { spots, shift } of blocks) spots.forEach((spot) => (spot.y = spot.offset + shift));
}
