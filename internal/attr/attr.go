// Package attr names the span attributes, and turns the model into them.
package attr

import (
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Scope is the instrumentation scope of spans and metrics.
const Scope = "mcpdiag"

// Attributes of both kinds of span.
const (
	Instance  = "mcpdiag.instance"
	Seq       = "mcpdiag.seq"
	Session   = "mcp.session.id"
	ErrorType = "error.type"
)

// Attributes of a request span.
const (
	Method         = "mcp.method.name"
	Tool           = "gen_ai.tool.name"
	Prompt         = "gen_ai.prompt.name"
	Operation      = "gen_ai.operation.name"
	Version        = "mcp.protocol.version"
	RequestID      = "jsonrpc.request.id"
	Verb           = "http.request.method"
	Status         = "http.response.status_code"
	Code           = "rpc.response.status_code"
	BodySize       = "http.response.body.size"
	ContentType    = "mcpdiag.content_type"
	Outcome        = "mcpdiag.outcome"
	Reason         = "mcpdiag.reason"
	Ops            = "mcpdiag.ops"
	View           = "mcpdiag.view"
	Client         = "mcpdiag.client"
	Step           = "mcpdiag.probe.step"
	Concurrency    = "mcpdiag.probe.concurrency"
	Stream         = "mcpdiag.probe.stream"
	Header         = "http.response.header.x-mcp-diag"
	InstanceHeader = "http.response.header.x-mcp-diag-instance"
)

// Attributes of an operation span.
const (
	Op          = "mcpdiag.op"
	Key         = "mcpdiag.key"
	Field       = "mcpdiag.field"
	Size        = "mcpdiag.size"
	Fingerprint = "mcpdiag.fp"
	TTL         = "mcpdiag.ttl_ms"
	Wait        = "mcpdiag.lock_wait_ms"
	Buffered    = "mcpdiag.buffered"
	Miss        = "mcpdiag.miss"
	Shadow      = "mcpdiag.shadow"
	Append      = "mcpdiag.append"
	Opaque      = "mcpdiag.opaque"
	Store       = "mcpdiag.store"
	LocalKey    = "mcpdiag.local_key"
)

// Attributes of an operation that a probe saw in the store's log.
const (
	Deduced        = "mcpdiag.deduced"
	Unacknowledged = "mcpdiag.unacknowledged"
	FromReplica    = "mcpdiag.from_replica"
	Unreplicated   = "mcpdiag.unreplicated"
	Inspection     = "mcpdiag.inspection"
	ReplicaLag     = "mcpdiag.replica_lag_us"
)

// Attributes of a reading of a store's node.
const (
	NodeRole        = "mcpdiag.node.role"
	NodeLogged      = "mcpdiag.node.logged"
	NodeClockError  = "mcpdiag.node.clock_error_ns"
	NodeReplicas    = "mcpdiag.node.replicas"
	NodeUnwatched   = "mcpdiag.node.unwatched_replicas"
	NodeRefused     = "mcpdiag.node.refused_writes"
	NodeRefusedWith = "mcpdiag.node.refused_with"
	NodeEvicted     = "mcpdiag.node.evicted_keys"
	NodeExpired     = "mcpdiag.node.expired_keys"
	NodeRestarts    = "mcpdiag.node.restarts"
)

// Fields of a log record, beside the request's attributes.
const (
	LogTrace = "trace_id"
	LogSpan  = "span_id"
)

// Values with a meaning of their own.
const (
	ClientView = "client"     // of View
	StoreView  = "store"      // of View
	Primary    = "primary"    // of NodeRole
	Replica    = "replica"    // of NodeRole
	Canceled   = "canceled"   // of ErrorType
	Timeout    = "timeout"    // of ErrorType
	ToolError  = "tool_error" // of ErrorType
)

// OpFlags lists the boolean attributes of an operation.
var OpFlags = []struct {
	Name attribute.Key
	Flag diag.OpFlags
}{
	{Buffered, diag.Buffered}, {Miss, diag.Miss}, {Shadow, diag.Shadow}, {Append, diag.Append}, {Opaque, diag.Opaque},
	{LocalKey, diag.LocalKey},
}

// List is attributes under construction.
type List []attribute.KeyValue

// Text adds a string unless it is empty.
func (l List) Text(key attribute.Key, value string) List {
	if value == "" {
		return l
	}
	return append(l, key.String(value))
}

// Count adds a number unless it is zero.
func (l List) Count(key attribute.Key, value int64) List {
	if value == 0 {
		return l
	}
	return append(l, key.Int64(value))
}

// Flag adds a boolean unless it is false.
func (l List) Flag(key attribute.Key, value bool) List {
	if !value {
		return l
	}
	return append(l, key.Bool(true))
}

// ID adds a pseudonym or fingerprint unless it is zero.
func (l List) ID(key attribute.Key, id diag.ID) List {
	if id == 0 {
		return l
	}
	return append(l, key.String(id.String()))
}

// Size adds a size if there is one.
func (l List) Size(key attribute.Key, size diag.Size) List {
	if size < 0 {
		return l
	}
	return append(l, key.Int64(int64(size)))
}

// Request adds what the model holds about r, with its exact content type.
func (l List) Request(r *diag.Request, contentType string) List {
	if r.Is(diag.ClientView) {
		l = l.Text(View, ClientView).Text(InstanceHeader, r.Instance.String()).Count(Client, int64(r.Client))
	} else {
		l = l.Text(Instance, r.Instance.String()).Count(Seq, int64(r.Seq))
	}
	if r.Code != 0 {
		l = l.Text(Code, strconv.Itoa(int(r.Code)))
	}
	return l.Text(Method, r.Method).Text(Tool, r.Tool).Text(RequestID, r.ID).ID(Session, r.Session).
		Text(Verb, r.Verb.String()).Count(Status, int64(r.Status)).Size(BodySize, r.BodySize).
		Text(ContentType, contentType).Text(Outcome, r.Outcome.String()).Text(Reason, r.Reason.String()).
		Text(Step, r.Step.String()).Count(Concurrency, int64(r.Concurrency)).Text(Stream, r.Stream.String())
}
