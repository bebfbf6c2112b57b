{{/* What the queries share. A template decides only a query's shape. Every value is a bound parameter. */}}

{{define "window" -}}
{database:Identifier}.{table:Identifier}
WHERE ServiceName = {service:String}
  AND Timestamp >= fromUnixTimestamp64Nano({from:Int64}) AND Timestamp <= fromUnixTimestamp64Nano({to:Int64})
{{- end}}

{{/*
Names for what the screen understands of a span. Ids are numbered as the span decoder numbers them.
These are no subquery, so that each shard filters and groups its own rows.
*/}}
{{define "span" -}}
WITH
  toUnixTimestamp64Nano(Timestamp) AS start,
  start + toInt64(Duration) AS finish,
  cityHash64(TraceId) AS trace,
  cityHash64(TraceId, SpanId) AS id,
  cityHash64(TraceId, ParentSpanId) AS parent,
  ParentSpanId != '' AS has_parent,
  StatusCode IN ('Error', 'STATUS_CODE_ERROR') AS has_error_status,
  SpanAttributes AS attributes,
  attributes['mcpdiag.instance'] AS instance_name,
  {{instanceID "instance_name"}} AS instance,
  toUInt64OrZero(attributes['mcpdiag.seq']) AS seq,
  attributes['mcp.session.id'] AS session_name,
  {{pseudonym "session_name"}} AS session,
  attributes['mcpdiag.op'] AS op,
  op IN ('read', 'write', 'delete', 'exists') AS is_call,
  attributes['mcpdiag.key'] AS key_name,
  {{pseudonym "key_name"}} AS span_key,
  attributes['mcpdiag.ops'] AS compact,
  attributes['mcp.method.name'] AS method,
  if(method = 'tools/call', attributes['gen_ai.tool.name'], '') AS tool,
  attributes['jsonrpc.request.id'] AS request_id,
  attributes['http.request.method'] AS verb,
  toUInt16OrZero(attributes['http.response.status_code']) AS status,
  attributes['mcpdiag.outcome'] AS outcome,
  attributes['mcpdiag.reason'] AS reason,
  attributes['mcpdiag.content_type'] AS content,
  {{isSet "mcpdiag.sample.outside"}} AS outside,
  {{/* A span that is not familiar is always fetched. */}}
  instance_name != '' AND seq > 0 AND SpanId != ''
    {{if .Unfamiliar}}AND NOT hasAny(mapKeys(attributes), {unfamiliar:Array(String)}){{end}} AS familiar,
  {{/* Other traffic through the same middleware, such as a health check. */}}
  method = '' AND session_name = '' AND verb != '' AND outcome NOT IN ('dropped', 'misrouted') AS is_not_mcp
{{- end}}

{{/* The condition that a span is a request which shows nothing by itself. */}}
{{define "plain" -}}
(familiar AND NOT is_call AND (is_not_mcp OR
  outcome = 'ok' AND method NOT IN ('notifications/cancelled', 'GET', 'DELETE') AND request_id != {altered:String}
  AND (verb IN ('GET', 'DELETE') AND (intDiv(status, 100) = 2 AND reason = '' OR status = 405 AND reason = 'unsupported')
    OR verb IN ('', 'POST') AND (verb != '' OR method != '') AND intDiv(status, 100) = 2 AND reason = ''
      AND (status = 202 OR content IN ('', 'application/json', 'text/event-stream')
        OR startsWith(content, 'application/json;') OR startsWith(content, 'text/event-stream;')))))
{{- end}}

{{/* The store calls of one slice of the keys, from their own spans and from compact ones. */}}
{{define "calls" -}}
{{if .CallSpans -}}
SELECT * FROM ({{template "span" .}}
SELECT
  span_key AS key, trace, parent AS actor, has_parent, 1 AS has_span, instance, seq AS call_seq, start AS began, finish AS ended,
  attributes['mcpdiag.store'] AS store_name,
  toUInt16(multiIf(store_name IN ('', '0'), 0, toInt64OrZero(store_name) BETWEEN 1 AND 65535, toUInt64OrZero(store_name), xxh3(store_name) % 65535 + 1)) AS store,
  toUInt8(indexOf(['read', 'write', 'delete', 'exists'], op)) AS kind,
  {{isSet "mcpdiag.miss"}} AS miss,
  {{isSet "mcpdiag.buffered"}} AS buffered,
  {{isSet "mcpdiag.shadow"}} AS shadow,
  {{isSet "mcpdiag.append"}} AS appends,
  {{isSet "mcpdiag.opaque"}} AS opaque,
  {{isSet "mcpdiag.local_key"}} AS is_local,
  if(miss OR kind > 2, -1, toInt32OrDefault(attributes['mcpdiag.size'], toInt32(-1))) AS size,
  multiIf(miss OR kind > 2, 0, attributes['mcpdiag.fp'] != '', cityHash64(attributes['mcpdiag.fp']), toUInt64(size + 1)) AS value,
  toUInt32OrZero(attributes['mcpdiag.ttl_ms']) AS ttl,
  NOT familiar OR has_error_status OR attributes['error.type'] != '' AS irregular
FROM {{template "window"}} AND is_call AND {{inSlice "key"}})
{{- end}}
{{if and .CallSpans .Compact}}UNION ALL{{end}}
{{if .Compact -}}
SELECT
  entry_key AS key, trace, id AS actor, 1 AS has_parent, 0 AS has_span, instance,
  toUInt64(seq + toInt64OrZero({{flagValue "n"}})) AS call_seq,
  start + toInt64OrZero({{flagValue "t"}}) AS began,
  began + greatest(toInt64OrZero({{flagValue "d"}}), 0) AS ended,
  {{flagValue "s"}} AS store_name,
  toUInt16OrZero(store_name) AS store,
  toUInt8(indexOf(['read', 'write', 'delete', 'exists'], entry[1])) AS kind,
  has(flags, 'miss') AS miss, has(flags, 'buf') AS buffered, has(flags, 'shadow') AS shadow,
  has(flags, 'append') AS appends, has(flags, 'opaque') AS opaque, has(flags, 'local') AS is_local,
  toInt32OrDefault(entry[3], toInt32(-1)) AS size,
  if(has(flags, 'f'), cityHash64({{flagValue "f"}}), 0) AS value,
  toUInt32OrZero({{flagValue "ttl"}}) AS ttl,
  NOT familiar OR NOT hasAll(['k', 'f', 't', 'd', 'n', 's', 'ttl', 'wait', 'local', 'miss', 'buf', 'shadow', 'append', 'opaque'], flags) AS irregular
FROM (
  SELECT trace, id, instance, seq, start, familiar, entry, entry_key,
    splitByChar(',', entry[4]) AS pairs,
    arrayMap(p -> substringIndex(p, ':', 1), pairs) AS flags
  FROM (
    {{template "span" .}}, {{template "entries"}}
    SELECT trace, id, instance, seq, start, familiar, entries, entry_keys FROM {{template "window"}} AND NOT is_call AND compact != ''
      {{if .Sliced}}AND arrayExists(k -> {{inSlice "k"}}, entry_keys){{end}}
  )
  ARRAY JOIN entries AS entry, entry_keys AS entry_key
) WHERE has(flags, 't') AND {{inSlice "key"}}
{{- end}}
{{- end}}

{{/* The entries of a compact span, as [kind, alias, size, flags], and their keys. The first use of an alias names its key. */}}
{{define "entries" -}}
extractAllGroupsVertical(compact, '\\b(read|write|delete|exists) *\\(([^) ,("]+)\\)(?:=([0-9]+)B)? ?\\[([^\\](]*)\\]') AS entries,
arrayMap(e -> extract(e[4], '(?:^|,)k:([0-9a-fA-F]{16})(?:,|$)'), entries) AS entry_names,
arrayMap(e -> e[2], entries) AS aliases,
arrayMap((alias, own, named) -> multiIf(own != '', {{hexID "own"}}, named != '', {{hexID "named"}}, xxh3(alias)),
  aliases, entry_names, arrayMap(alias -> entry_names[indexOf(aliases, alias)], aliases)) AS entry_keys
{{- end}}
