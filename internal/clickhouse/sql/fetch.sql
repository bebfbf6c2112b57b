{{/* The traces that hold a suspect key, a request that is not plain, or a span that the screen asked for. */}}
{{define "suspect traces" -}}
{{template "span" .}}{{if .Compact}}, {{template "entries"}}{{end}}
SELECT DISTINCT trace, if(is_call AND NOT has_parent, session, 0) AS owner
FROM {{template "window"}} AND (trace IN {{.Sets.traces}}
  OR is_call AND span_key IN {{.Sets.keys}}
  {{if .Compact}}OR arrayExists(k -> k IN {{.Sets.keys}}, entry_keys){{end}}
  OR NOT is_call AND NOT {{template "plain"}} AND (hasAny(mapKeys(attributes), {signs:Array(String)})
    {{if .Systems}}OR hasAny(mapKeys(attributes), {systems:Array(String)}) AND has(mapValues(attributes), 'mcp'){{end}})
  {{/* A call that names no request may belong to any that was in progress. */}}
  {{if .Moments}}OR NOT is_call AND verb != 'GET' AND arrayExists(t -> {{moment "t"}} IN {{.Sets.moments}},
    range(start, least(finish, start + 600000000000) + {{.Moment}}, {{.Moment}})){{end}})
LIMIT {{.MaxRows}}
{{- end}}

{{/* The traces of some sessions, and of each session that has a request in some traces. */}}
{{define "traces of sessions" -}}
{{template "span" .}}
SELECT DISTINCT trace FROM {{template "window"}} AND session != 0 AND (session IN {{.Sets.sessions}} OR session GLOBAL IN (
  {{template "span" .}}
  SELECT session FROM {{template "window"}} AND NOT is_call AND trace IN {{.Sets.traces}}))
LIMIT {{.MaxRows}}
{{- end}}

{{/* The rows as the span decoder reads them from a file. */}}
{{define "fetch" -}}
SELECT TraceId, SpanId, ParentSpanId, SpanKind, StatusCode, utc AS Timestamp, Duration, SpanAttributes
FROM (
  SELECT TraceId, SpanId, ParentSpanId, SpanKind, StatusCode, toString(Timestamp, 'UTC') AS utc, Duration, SpanAttributes
  FROM {{template "window"}} AND cityHash64(TraceId) IN {{.Sets.traces}}
  LIMIT {{.MaxRows}}
)
{{- end}}

{{/* The census of the requests that were not fetched. Its rows are of the four kinds that census.go describes. */}}
{{define "census" -}}
SELECT multiIf(grouping(tool) = 0, 1, grouping(home) = 0, 2, grouping(stretch) = 0, 3, 4) AS kind,
  standing, instance, method, tool, verb, status, has_id AS hasID, overlapped, opens, first, home, has_session AS hasSession, took,
  count() AS count, countIf(closes) AS closed, sum(copies - 1) AS repeats, min(start) AS earliest, max(start) AS latest,
  minIf(session_start, accepted AND has_session AND NOT opens) AS oldest
FROM (
  SELECT *, session != 0 AS has_session, method = 'initialize' AS opens,
    roundDown(start, {{.Sets.cuts}}) AS stretch,
    if(verb = 'GET', 0, round(finish - start, 3 - length(toString(finish - start)))) AS took,
    argMin(instance, (start, seq)) OVER whole AS first,
    argMinIf(instance, (start, seq), accepted AND verb != 'GET') OVER whole AS home,
    id = argMinIf(id, (start, seq), verb = 'DELETE' AND status < 300) OVER whole AS closes,
    min(start) OVER whole AS session_start,
    transform(instance, {clocks:Array(UInt32)}, {offsets:Array(Int64)}, toInt64(0)) AS ahead,
    posted AND (start - ahead < argMaxIf(finish - ahead, finish, posted) OVER earlier
      OR leadInFrame(start - ahead, 1, finish - ahead) OVER whole < finish - ahead) AS overlapped
  FROM (
    {{template "span" .}}
    SELECT id, session, instance, seq, start, finish, method, tool, verb, status,
      multiIf(is_not_mcp, 1, outside, 2, 0) AS standing, request_id != '' AS has_id, count() AS copies,
      verb IN ('', 'POST') AS posted, intDiv(status, 100) = 2 AND verb != 'DELETE' AS accepted, if(session = 0, id, session) AS conversation
    FROM {{template "window"}} AND {{template "plain"}} AND trace NOT IN {{.Sets.traces}} AND {{inSlice "conversation"}}
    GROUP BY id, session, instance, seq, start, finish, method, tool, verb, status, standing, has_id
  )
  WINDOW whole AS (PARTITION BY conversation ORDER BY posted, start, seq ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING),
    earlier AS (PARTITION BY conversation ORDER BY posted, start, seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
GROUP BY GROUPING SETS (
  (standing, instance, method, tool, verb, status, has_id, has_session, overlapped),
  (standing, instance, verb, status, opens, has_session, first, home),
  (standing, instance, stretch),
  (standing, method, verb, took))
{{- end}}
