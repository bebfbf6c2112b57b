-- Traffic on 8 instances that ends about now, with four spans for each request.
-- A session has 20 requests. Each loads it, saves it and loads it again.
-- Now and then a request gets the older value back, and loses its response.
INSERT INTO otel_traces (Timestamp, TraceId, SpanId, ParentSpanId, SpanName, SpanKind, ServiceName, SpanAttributes, Duration, StatusCode)
WITH
  intDiv(number, 4) AS request, number % 4 AS part,
  intDiv(request % 2020, 101) AS step,
  lower(hex(reinterpretAsFixedString(bitOr(cityHash64(intDiv(request, 2020), request % 101), 0x8000000000000000)))) AS session,
  step > 0 AND intHash64(request) % {rarity:UInt64} = 0 AS stale,
  step = 0 AND part = 1 AS miss,
  step - (part = 1 OR part = 3 AND stale) AS version,
  if(step = 0, 'initialize', 'tools/call') AS method,
  ['read', 'write', 'read'][part] AS op
SELECT
  fromUnixTimestamp64Nano(toInt64(now()) * 1000000000 - toInt64(intDiv({spans:UInt64}, 4) - request + 10000 - part) * 500000),
  lower(hex(sipHash128(request))), lower(hex(0x1000000000000000 + number)), if(part = 0, '', lower(hex(0x1000000000000000 + number - part))),
  if(part = 0, method, 'store ' || op), if(part = 0, 'Server', 'Client'), 'generated',
  mapConcat(
    map('mcpdiag.instance', 'a000000' || toString(request % 8), 'mcpdiag.seq', toString(intDiv(request, 8) * 4 + part + 1), 'mcp.session.id', session),
    multiIf(
      part = 0, map('mcp.method.name', method, 'jsonrpc.request.id', toString(step), 'http.request.method', 'POST',
        'http.response.status_code', if(stale, '202', '200'), 'mcpdiag.outcome', if(stale, 'dropped', 'ok'), 'mcpdiag.content_type', 'application/json'),
      miss, map('mcpdiag.op', op, 'mcpdiag.key', session, 'mcpdiag.store', '1', 'mcpdiag.miss', 'true'),
      map('mcpdiag.op', op, 'mcpdiag.key', session, 'mcpdiag.store', '1', 'mcpdiag.size', '200', 'mcpdiag.fp', lower(hex(cityHash64(session, version)))))),
  if(part = 0, 2000000 + intHash32(request) % 9000000, 300000), 'Unset'
FROM numbers({spans:UInt64})
