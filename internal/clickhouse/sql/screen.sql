{{/*
The screen. A key is clean if its calls, in order of start, are a plain serial
history whose value does not keep growing. It names no fault: every other key
is suspect, and the analyzer judges it.

Each stage has one row for each key, with one array element for each call. No
lambda may use an array that is not its argument, since ClickHouse would copy
that array for each element.
*/}}

{{/* Each call, with what its request shows. A stray call is no direct child of a request in progress. */}}
{{define "calls with requests" -}}
SELECT c.*, ifNull(r.request_end, 0) + {rounding:Int64} < began AS stray, ifNull(r.request_end, 0) != 0 AS has_request,
  ifNull(r.failed, 0) AS request_failed, ifNull(r.misrouted, 0) AS request_misrouted,
  toUInt32(cityHash64(ifNull(r.handler, 0), ifNull(r.session, 0) = key)) AS call_handler
FROM ({{template "calls" .}}) AS c
GLOBAL ANY LEFT JOIN (
  {{template "span" .}}
  SELECT id, session, finish AS request_end, outcome != 'ok' OR reason != '' AS failed, outcome = 'misrouted' AS misrouted,
    toUInt32(cityHash64(method, tool)) AS handler
  FROM {{template "window"}} AND familiar AND op = ''
  {{if .Sliced}}AND id GLOBAL IN (SELECT actor FROM ({{template "calls" .}})){{end}}
) AS r ON c.actor = r.id
{{- end}}

{{/* A blind key has a write of unknown value, so the order of its calls shows nothing. */}}
{{define "keys" -}}
SELECT key, count() AS total, countIf(has_span) AS call_spans,
  arrayCompact(arraySort(groupArray({{.MaxCalls}})((began, call_seq, ended, toUInt64(instance) * 65536 + store, kind,
    toUInt8(miss + 2 * buffered + 4 * shadow + 8 * appends + 16 * opaque + 32 * has_span), value, size, ttl, actor, call_handler, toUInt32(trace))))) AS calls,
  max(irregular OR key = 0 OR miss AND (stray OR request_failed OR kind = 2)) AS troubled,
  max(stray AND (has_request OR NOT has_parent OR store = 0)) AS lacks_actors,
  max(stray OR request_misrouted) AS doubtful_actors,
  max(kind IN (2, 3)) AS mutated,
  max(kind IN (2, 3) AND (opaque OR appends OR kind = 2 AND value = 0)) AS blind,
  max(miss) AS missed,
  min(store) != max(store) AS several_stores,
  groupArrayIf({{.MaxSpans}})((trace, if(has_parent, 0, {{moment "began"}})), stray) AS strays,
  minMapIf([toUInt64(instance) * 2 + (kind IN (2, 3))], [trace], is_local) AS local_uses
FROM ({{template "calls with requests" .}})
GROUP BY key
{{- end}}

{{define "columns" -}}
SELECT key, total, call_spans, troubled, lacks_actors, doubtful_actors, mutated, blind, missed, several_stores, strays, local_uses,
  calls.1 AS starts, calls.2 AS seqs, calls.3 AS ends, calls.4 AS wrappers, calls.5 AS kinds, calls.6 AS flags,
  calls.7 AS vals, calls.8 AS sizes, calls.9 AS ttls, calls.10 AS actors, calls.11 AS handlers, calls.12 AS traces,
  arrayMap(w -> intDiv(w, 65536), wrappers) AS instances,
  arrayMap(k -> k IN (2, 3), kinds) AS mutates,
  {{/* 1 if the call shows that the key is absent, 2 that it is present, and 0 if it shows neither. */}}
  arrayMap((k, f) -> multiIf(k = 2, 2, k = 3, 1, bitAnd(f, 10) != 0 OR k = 1 AND bitAnd(f, 17) = 17, 0, bitTest(f, 0), 1, 2), kinds, flags) AS presence,
  {{/* The value that the call wrote or got from the store, or 0. */}}
  arrayMap((k, f, v) -> if(k = 2 OR k = 1 AND bitAnd(f, 27) = 0, v, 0), kinds, flags, vals) AS shown,
  arrayMap((k, f) -> k = 1 AND bitAnd(f, 22) = 0, kinds, flags) AS loads
FROM ({{template "keys" .}})
{{- end}}

{{/* What came before and after each call. */}}
{{define "context" -}}
SELECT *,
  arrayCumSum(mutates) AS writes_so_far,
  arrayEnumerateUniq(actors) AS nth,
  {{previous (carry "presence" "presence")}} AS presence_before,
  {{previous (carry "shown" "arrayMap((v, p) -> v != 0 OR p = 1, shown, presence)")}} AS value_before,
  arrayMap((m, p, ttl) -> m OR p = 2 AND ttl > 0, mutates, presence, ttls) AS renews,
  {{previous (carry "starts" "renews")}} AS renewed_at,
  {{previous (carry "arrayMap((r, p, ttl) -> if(r AND p = 2, toInt64(ttl) * 1000000, 0), renews, presence, ttls)" "renews")}} AS lifetime,
  {{previous (carry "arrayMap((m, e) -> m * e, mutates, ends)" "mutates")}} AS write_ended,
  {{previous (carry "wrappers" "mutates")}} AS last_writer,
  {{next (carryBack "arrayMap((m, s) -> m * s, mutates, starts)" "mutates")}} AS write_begins,
  {{next (carryBack "instances" "mutates")}} AS next_writer,
  arraySort(arrayZip(instances, seqs, starts, ends)) AS by_number,
  arrayFilter((a, m) -> m, actors, mutates) AS writers,
  arrayFilter((s, m) -> m, sizes, mutates) AS written_sizes,
  arrayFilter((s, own, following) -> s >= 0 AND own != following, written_sizes, writers, {{next "writers"}}) AS saves
FROM ({{template "columns" .}})
{{- end}}

{{define "rule" -}}
WITH
  {{/* The clocks agree with the sequence numbers. */}}
  arrayAll((i, e, earlier_i, earlier_s) -> i != earlier_i OR e >= earlier_s,
    by_number.1, by_number.4, {{previous "by_number.1"}}, {{previous "by_number.3"}}) AS steady,
  {{/* No call overlaps a write. Clocks that are known to differ must leave a margin. */}}
  arrayMap((s, e, i, before, before_by, after, after_by) ->
      s > before + if(intDiv(before_by, 65536) = i, 0, {margin:Int64}) AND (after = 0 OR e + if(after_by = i, 0, {margin:Int64}) < after),
    starts, ends, instances, write_ended, last_writer, write_begins, next_writer) AS apart,
  NOT has(apart, 0) AS serial,
  {{/* No request's write falls between two calls of another. */}}
  arrayUniq(actors) = arrayUniq(actors,
    arrayMap((so_far, m, n, alike) -> so_far - if(m, toInt64(alike), n - alike), writes_so_far, mutates, nth, arrayEnumerateUniq(actors, mutates))) AS uninterrupted,
  {{/* Where a parent span may not be all of a request, or a response went astray, each must have had the key to itself. */}}
  NOT lacks_actors AND (NOT doubtful_actors OR length(arrayCompact(actors)) = arrayUniq(traces)) AS attributable,
  {{/* Each read returns the value before it. */}}
  arrayMap((m, v, v_before, p, p_before) -> m OR (v = 0 OR v_before = 0 OR v = v_before) AND (p != 2 OR p_before != 1),
    mutates, shown, value_before, presence, presence_before) AS expected,
  NOT has(expected, 0) AS faithful,
  {{/* A write produces its value, unless it saves again what its request had loaded. So does a read that comes first. */}}
  arrayMap((k, v, v_before, n, unloaded, place) -> k = 2 AND NOT (n > unloaded AND v = v_before) OR place = 1 AND k = 1,
    kinds, vals, value_before, nth, arrayEnumerateUniq(actors, loads), arrayEnumerate(kinds)) AS produces,
  {{/* No value is read before the write that produces it. */}}
  NOT hasAny(arrayFilter((v, m, v_before, p) -> NOT m AND NOT p AND v != 0 AND v_before = 0, shown, mutates, value_before, produces),
    arrayFilter((v, m, p) -> m AND p, shown, mutates, produces)) AS causal,
  {{/* A key goes missing only when its TTL has run out, and only if it never outlived one. */}}
  arrayMap((m, p, p_before) -> NOT m AND p = 1 AND p_before = 2, mutates, presence, presence_before) AS vanishes,
  NOT has(vanishes, 1) OR arrayAll((gone, m, p, s, e, since, life) ->
      if(gone, life > 0 AND e - since > {ttlShare:Float64} * life + {margin:Int64}, m OR p != 2 OR life = 0 OR s - since + {margin:Int64} <= life),
    vanishes, mutates, presence, starts, ends, renewed_at, lifetime) AS lasting,
  length(saves) >= {growingSaves:Int64} AND saves[-1] - saves[1] >= greatest({growingBytes:Int64}, intDiv(saves[1], 2))
    AND arrayCount(d -> d > 0, arrayDifference(saves)) >= {growingShare:Float64} * (length(saves) - 1) AS growing
SELECT *,
  NOT troubled AND steady AND multiIf(
    {{/* Corrected clocks may reorder a blind key, which changes its counts. That matters less than fetching a hot one. */}}
    blind, {margin:Int64} = 0 OR serial OR total > 1000,
    total > {{.MaxCalls}}, NOT mutated AND NOT missed,
    mutated, attributable AND serial AND uninterrupted AND faithful AND causal AND lasting AND NOT growing,
    lasting AND ({margin:Int64} = 0 OR NOT missed OR NOT has(presence, 2))) AS clean,
  {{/* When the key last looked wrong, or else when it was last used. */}}
  if(serial AND faithful, starts[-1], arrayFilter((s, a, e) -> NOT (a AND e), starts, apart, expected)[-1]) AS suspect_at,
  produces,
  arrayMap((h, n) -> toUInt64(h) + n, handlers, nth) AS sites
FROM ({{template "context" .}})
{{- end}}

{{/*
What a clean key adds to the census. The counts are in the order of keyCounts in screen.go.
A passage is (writer, reader, their places in the program, delay, sequence number), and its delay is 0 unless one write produced the value.
*/}}
{{define "census of a key" -}}
WITH
  arrayExists((k, f) -> k = 2 AND NOT bitTest(f, 3), kinds, flags) AS written,
  arrayMap((m, v, n) -> clean AND NOT blind AND NOT m AND v != 0 AND n > 0, mutates, shown, writes_so_far) AS matches,
  {{carry "arrayMap((k, up, down) -> k = 2 AND up + down = 2, kinds, arrayEnumerateUniq(vals, produces), arrayReverse(arrayEnumerateUniq(arrayReverse(vals), arrayReverse(produces))))" "produces"}} AS one_off,
  arrayMap((n, unwritten) -> n > unwritten, arrayEnumerateUniq(vals, wrappers), arrayEnumerateUniq(vals, wrappers, mutates)) AS wrote_too
SELECT key, total, clean, suspect_at, strays, local_uses, wrappers[1] AS first_wrapper,
  if(several_stores, arrayDistinct(arrayMap((w, m) -> cityHash64(w, m), wrappers, mutates)), []) AS store_uses,
  CAST([
    if(total > {{.MaxCalls}}, total, length(kinds)), if(total > {{.MaxCalls}}, 0, toUInt64(call_spans - arrayCount(f -> bitTest(f, 5), flags))),
    written, written AND blind, written AND NOT mutates[1] AND NOT bitTest(flags[1], 0),
    written AND NOT (blind AND has(kinds, 1)) AND arrayExists((m, f, n) -> NOT m AND (bitTest(f, 1) OR NOT bitTest(f, 3) AND n > 0), mutates, flags, writes_so_far),
    has(matches, 1), has(kinds, 3), arrayCount((m, p, n) -> NOT m AND p = 2 AND n > 0, mutates, presence, writes_so_far)
  ], 'Array(UInt64)') AS key_counts,
  arrayFilter((passage, matched, once, own) -> matched AND (once OR passage.1 = passage.2 OR NOT own),
    arrayMap((once, origin, origin_site, origin_start, last, last_site, reader, site, e, n) ->
        (if(once, origin, last), reader, cityHash64(if(once, origin_site, last_site), site), if(once, e - origin_start, 0), n),
      one_off, {{carry "wrappers" "produces"}}, {{carry "sites" "produces"}}, {{carry "starts" "produces"}},
      last_writer, {{carry "sites" "mutates"}}, wrappers, sites, ends, seqs),
    matches, one_off, wrote_too) AS passages
FROM ({{template "rule" .}})
{{- end}}

{{/*
The result has rows of several kinds, which screen.go describes. Of the delays
it keeps those that no shorter one both precedes and follows, since the rest bound no clock.
*/}}
{{define "screen" -}}
SELECT kind, a, b, took, firstSeq, lastSeq, counts, example.1 AS exampleKey, example.2 AS exampleWrapper, example.3 AS exampleCounts
FROM (
  SELECT *, min(firstSeq) OVER shorter AS earliest, max(lastSeq) OVER shorter AS latest
  FROM (
    SELECT item.1 AS kind, item.2 AS a, item.3 AS b, item.4 AS took, min(item.5) AS firstSeq, max(item.5) AS lastSeq,
      sumForEachIf(key_counts, kind IN (1, 2)) AS counts, argMinIf((key, first_wrapper, key_counts), (total, key), kind = 5) AS example
    FROM (
      SELECT key, total, first_wrapper, key_counts, arrayConcat(
        [(toUInt8(if(clean, 2, 1)), toUInt64(if(clean, first_wrapper, key)), toUInt64(0), toInt64(0), toUInt64(if(clean, 0, suspect_at)))],
        arrayDistinct(arrayMap(p -> {{item "3" "p.1" "p.2"}}, arrayFilter(p -> p.1 != p.2, passages))),
        arrayMap(p -> (toUInt8(4), intDiv(p.1, 65536), intDiv(p.2, 65536), intDiv(p.4 + {grain:Int64} - 1, {grain:Int64}) * {grain:Int64}, p.5),
          arrayFilter(p -> p.4 != 0 AND intDiv(p.1, 65536) != intDiv(p.2, 65536), passages)),
        arrayDistinct(arrayMap(p -> {{item "5" "p.3" "p.1 != p.2"}}, arrayFilter(p -> p.1 % 65536 = 0 OR p.2 % 65536 = 0, passages))),
        if(clean, arrayConcat(
          arrayMap(u -> {{item "5" "u" "2"}}, store_uses),
          arrayMap((u, t) -> (toUInt8(8), u, toUInt64(0), toInt64(0), t), local_uses.1, local_uses.2),
          arrayMap(s -> {{item "6" "s.1" "0"}}, strays)), []),
        arrayMap(s -> {{item "7" "s.2" "0"}}, arrayFilter(s -> s.2 != 0, strays))
      ) AS items
      FROM ({{template "census of a key" .}})
    ) ARRAY JOIN items AS item
    GROUP BY kind, a, b, took
  )
  WINDOW shorter AS (PARTITION BY kind, a, b ORDER BY took ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
)
WHERE firstSeq = earliest OR lastSeq = latest
{{- end}}
