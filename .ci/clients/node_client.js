// Create, insert, pull, push and close through npm's `ksqldb-client`.
const assert = require("node:assert/strict");
const KsqldbClient = require("ksqldb-client");

// Enough to arrive together. Node itself cuts a frame in two where a 64 KiB read ends.
const PUSHED = 300;

async function main(url) {
  const client = new KsqldbClient({ host: `http://${url.hostname}`, port: url.port });
  await client.connect();
  await client.executeStatement(
    "CREATE STREAM c (id INT KEY, item STRING) WITH (KAFKA_TOPIC='c', FORMAT='JSON', PARTITIONS=1);",
  );
  await client.executeStatement("CREATE TABLE c_counts AS SELECT item, COUNT(*) AS n FROM c GROUP BY item;");
  assert.ok((await client.listStreams()).some((stream) => stream.name === "C"));
  assert.equal((await client.describeSource("c_counts")).fields.length, 2);

  const inserted = await client.insertInto("c", { id: 0, item: "tea" });
  assert.deepEqual(inserted.data.rows, [{ status: "ok", seq: 0 }]);
  const pulled = await client.query("SELECT * FROM c_counts WHERE item = 'tea';");
  assert.deepEqual(pulled.data.rows, [{ ITEM: "tea", N: 1 }]);

  const expected = Array.from({ length: PUSHED }, (_, ID) => ({ ID, ITEM: "jam".repeat(30) }));
  const records = expected.map(({ ID, ITEM }) => JSON.stringify({ key: ID, value: { ITEM } }));
  const pushed = [];
  let posting;
  const ended = await client.streamQuery("SELECT * FROM c EMIT CHANGES;", ({ metadata, rows }) => {
    posting ??= fetch(new URL("/topics/c/records", url), { method: "POST", body: records.join("\n") });
    pushed.push(...(rows ?? []));
    if (pushed.length === PUSHED) client.terminatePushQuery(metadata.queryId);
  });
  assert.equal(ended.error, undefined);
  assert.deepEqual(pushed, expected);
  await client.disconnect();
  console.log("ksqldb-client: ok");
}

main(new URL(process.argv[2]));
