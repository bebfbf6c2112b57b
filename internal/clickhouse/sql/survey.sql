{{/* The user's settings that limit a query, or that would cut a result short without an error. */}}
{{define "settings" -}}
SELECT name, value FROM system.settings
WHERE name IN ('readonly', 'max_execution_time', 'max_memory_usage', 'skip_unavailable_shards', 'limit', 'offset') OR endsWith(name, 'overflow_mode')
{{- end}}

{{define "attribute type" -}}
SELECT toTypeName(SpanAttributes) AS type FROM {database:Identifier}.{table:Identifier} LIMIT 1
{{- end}}

{{/* For an empty window: the service's latest span, if it has any. */}}
{{define "latest" -}}
SELECT toUnixTimestamp64Nano(max(Timestamp)) AS latest FROM {database:Identifier}.{table:Identifier} WHERE ServiceName = {service:String}
{{- end}}

{{/* What the window holds of each instance. */}}
{{define "survey" -}}
{{template "span" .}},
  NOT is_call AND (method != '' OR session_name != '') AS is_request,
  is_request AND verb != 'GET' AND finish > start AS timed
SELECT
  count() AS spans, min(start) AS firstStart, max(start) AS lastStart,
  groupUniqArrayArray(10000)(mapKeys(attributes)) AS names,
  maxIf(start, has_error_status OR outcome NOT IN ('', 'ok')) AS lastFailure,
  maxIf(start, is_request) AS lastRequest,
  instance_name != '' AS named,
  argMin(trace, (NOT timed, is_call, start)) AS firstTrace,
  argMaxIf(trace, finish, timed) AS lastTrace, maxIf(finish, timed) AS lastEnd
FROM {{template "window"}}
GROUP BY instance_name
{{- end}}

{{/* The runs of consecutive sequence numbers, cut at every multiple of 65536. A number is (seq, start, end, when it was given). */}}
{{define "runs" -}}
SELECT instance, run[1] AS first, run[-1] AS last,
  arrayMin(arrayMap(n -> n.4, run)) AS earliest, arrayMax(arrayMap(n -> n.4, run)) AS latest
FROM (
  {{template "span" .}},
    mapContains(attributes, 'mcpdiag.sample.share') AND (verb != 'GET' OR outside) AS numbered_late,
    extractAll(compact, '\\[(?:[^\\](]*,)?t:[^\\](]*\\]') AS timed,
    (toInt64(seq), start, if(is_call OR numbered_late, finish, start), if(is_call, finish, start)) AS own,
    {{if .Compact -}}
    arrayJoin(arrayPushBack(arrayMap((t, d, n) -> (toInt64(seq) + n, start + t, start + t + d, start + t + d),
      {{numbersOf "t"}}, {{numbersOf "d"}}, {{numbersOf "n"}}), own))
    {{- else}}own{{end}} AS number
  SELECT instance, arraySort(groupArray(number)) AS numbers
  FROM {{template "window"}} AND instance_name != '' AND seq > 0 AND (is_call OR op = '')
    AND intDiv(number.1, 65536) % {slices:Int64} = {slice:Int64}
  GROUP BY instance, intDiv(number.1, 65536)
)
ARRAY JOIN arraySplit((n, step) -> step > 1, numbers, arrayDifference(arrayMap(n -> n.1, numbers))) AS run
{{- end}}
