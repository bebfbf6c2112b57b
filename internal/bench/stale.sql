-- Counts the reads that returned something other than their key's last finished write.
-- It is a baseline for speed, and knows nothing of overlapping writes or clock skew.
SET threads = 2;
WITH span AS (
  SELECT unnest(json_extract(json, '$.resourceSpans[*].scopeSpans[*].spans[*]')) AS body
  FROM read_ndjson_objects(getenv('TRACES'))
), parts AS (
  SELECT json_extract_string(body, ['$.startTimeUnixNano', '$.endTimeUnixNano']) AS times,
         json_extract_string(body, '$.attributes[*].key') AS names,
         json_extract_string(body, '$.attributes[*].value.*') AS texts
  FROM span
  WHERE contains(body::VARCHAR, 'mcpdiag.op')
), call AS (
  SELECT times[1]::UBIGINT AS began, times[2]::UBIGINT AS ended,
         texts[list_position(names, 'mcpdiag.op')] AS kind,
         texts[list_position(names, 'mcpdiag.key')] AS item,
         texts[list_position(names, 'mcpdiag.fp')] AS fingerprint,
         texts[list_position(names, 'mcpdiag.buffered')]::BOOLEAN AS local
  FROM parts
), history AS (
  SELECT kind, began, fingerprint,
         last_value(if(kind = 'write', fingerprint, NULL) IGNORE NULLS) OVER earlier AS saved,
         last_value(if(kind = 'write', ended, NULL) IGNORE NULLS) OVER earlier AS acknowledged
  FROM call
  WHERE local IS NOT TRUE
  WINDOW earlier AS (PARTITION BY item ORDER BY began ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT count(*) FROM history WHERE kind = 'read' AND acknowledged <= began AND fingerprint <> saved;
