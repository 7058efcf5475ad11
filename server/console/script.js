// Knows just enough SQL to colour a script and to cut it into requests.

const TOKEN = /(--.*|\/\*[^]*?(?:\*\/|$))|('(?:[^']|'')*'?)|`[^`]*`?|"[^"]*"?|\w+|[^]/g;

const KEYWORDS = new Set(`ALL ALTER AND AS ASC BETWEEN BY CASE CAST CHANGES CREATE DEFINE DELETE DESC DESCRIBE
  DISTINCT DROP ELSE EMIT END EXCEPT EXISTS EXPLAIN EXTENDED FILTER FINAL FROM FULL FUNCTION GRACE GROUP HAVING
  HOPPING IF IN INNER INSERT INTERSECT INTO IS JOIN KEY LEFT LIKE LIMIT LIST NOT NULL ON OR ORDER OUTER OVER
  PARTITION PAUSE PERIOD PRIMARY PRINT QUALIFY RECURSIVE REPLACE RESUME RIGHT SELECT SESSION SET SHOW SIZE STREAM
  TABLE TERMINATE THEN TUMBLING UNDEFINE UNION UNSET VALUES WHEN WHERE WINDOW WITH WITHIN`.split(/\s+/));

function tokens(sql) {
  return [...sql.matchAll(TOKEN)].map(([text, comment, string]) => {
    const kind = comment ? "comment" : string ? "text" : KEYWORDS.has(text.toUpperCase()) ? "keyword" : null;
    return { text, kind };
  });
}

/** Each statement's text, and its tokens without comments and quotes. The last may lack its semicolon. */
function statements(sql) {
  const found = [{ text: "", words: [] }];
  for (const { text, kind } of tokens(sql)) {
    const last = found.at(-1);
    last.text += text;
    if (text === ";") found.push({ text: "", words: [] });
    else if (kind === "text") last.words.push(text.slice(1, -1).replaceAll("''", "'"));
    else if (kind !== "comment" && text.trim()) last.words.push(text.toUpperCase());
  }
  found.at(-1).text += "\n;";
  return found.filter(({ words }) => words.length);
}

/**
 * A query is a request of its own. The statements between queries go together, so that they apply
 * all or none. The server forgets settings after a request, so each brings those made before it.
 */
function requests(sql, properties) {
  const [found, variables] = [[], {}];
  for (const { text, words: [verb, name, , value] } of statements(sql)) {
    const isQuery = ["SELECT", "WITH", "PRINT", "("].includes(verb);
    if (isQuery || (found.at(-1)?.isQuery ?? true)) {
      found.push({ isQuery, body: { ksql: "", streamsProperties: { ...properties }, sessionVariables: { ...variables } } });
    }
    found.at(-1).body.ksql += text;
    if (verb === "SET") properties[name] = value;
    if (verb === "UNSET") delete properties[name];
    if (verb === "DEFINE") variables[name] = value;
    if (verb === "UNDEFINE") delete variables[name];
  }
  return found;
}
