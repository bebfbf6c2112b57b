package span

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

// Field is an attribute that the model uses, under any of its names. Zero is any other attribute.
type Field uint8

// The fields of mcpdiag's own spans.
const (
	opKind Field = iota + 1
	key
	keyField
	size
	fingerprint
	ttl
	store
	buffered
	miss
	shadow
	appendOnly
	opaque
	localKey
	deduced
	unacknowledged
	fromReplica
	unreplicated
	inspection
	replicaLag
	nodeRole
	nodeLogged
	nodeClockError
	nodeReplicas
	nodeUnwatched
	nodeRefused
	nodeRefusedWith
	nodeEvicted
	nodeExpired
	nodeRestarts
	instance
	seq
	outcome
	Reason
	contentType
	compactOps
	view
	client
	step
	concurrency
	stream
	share
	outsideSample
	opsLeftOut
	firstShared
)

// The fields that also occur on the spans of other instrumentation.
const (
	session Field = firstShared + iota
	method
	tool
	requestID
	verb
	status
	bodySize
	errorType
	errorCode
	header
	instanceHeader
	contentTypeHeader
	url
	mcpSystem
	rpcMethod
	fastMCPComponent
	snoopStatus
	snoopToolError
	// Jaeger and Zipkin write a span's kind and status as attributes.
	kindTag
	statusTag
	errorTag
	fieldCount
)

var (
	ownFields = setBelow(firstShared)
	// requestSigns are the fields that make a span a request.
	requestSigns = setOf(method, mcpSystem, outcome, session, view)
)

// IsTag reports whether the field stands for a span's kind or status, and means nothing in a log.
func (f Field) IsTag() bool { return f >= kindTag }

// FieldOf returns the field that an attribute's name stands for.
func FieldOf(name []byte) Field {
	switch string(name) {
	case attr.Op:
		return opKind
	case attr.Key:
		return key
	case attr.Field:
		return keyField
	case attr.Size:
		return size
	case attr.Fingerprint:
		return fingerprint
	case attr.TTL:
		return ttl
	case attr.Store:
		return store
	case attr.Buffered:
		return buffered
	case attr.Miss:
		return miss
	case attr.Shadow:
		return shadow
	case attr.Append:
		return appendOnly
	case attr.Opaque:
		return opaque
	case attr.LocalKey:
		return localKey
	case attr.Deduced:
		return deduced
	case attr.Unacknowledged:
		return unacknowledged
	case attr.FromReplica:
		return fromReplica
	case attr.Unreplicated:
		return unreplicated
	case attr.Inspection:
		return inspection
	case attr.ReplicaLag:
		return replicaLag
	case attr.NodeRole:
		return nodeRole
	case attr.NodeLogged:
		return nodeLogged
	case attr.NodeClockError:
		return nodeClockError
	case attr.NodeReplicas:
		return nodeReplicas
	case attr.NodeUnwatched:
		return nodeUnwatched
	case attr.NodeRefused:
		return nodeRefused
	case attr.NodeRefusedWith:
		return nodeRefusedWith
	case attr.NodeEvicted:
		return nodeEvicted
	case attr.NodeExpired:
		return nodeExpired
	case attr.NodeRestarts:
		return nodeRestarts
	case attr.Instance:
		return instance
	case attr.Seq:
		return seq
	case attr.Outcome:
		return outcome
	case attr.Reason:
		return Reason
	case attr.ContentType:
		return contentType
	case attr.Ops:
		return compactOps
	case attr.View:
		return view
	case attr.Client:
		return client
	case attr.Step:
		return step
	case attr.Concurrency:
		return concurrency
	case attr.Stream:
		return stream
	case attr.Share:
		return share
	case attr.OutsideSample:
		return outsideSample
	case attr.OpsLeftOut:
		return opsLeftOut
	case attr.Session, "http.request.header.mcp-session-id", "http.request.header.mcp_session_id":
		return session
	case attr.Method, "mcp.method":
		return method
	case attr.Tool, "mcp.tool.name", "tool.name", "mcpsnoop.call.tool_name":
		return tool
	case attr.RequestID, "rpc.jsonrpc.request_id", "mcp.request.id", "mcpsnoop.call.id":
		return requestID
	case attr.Verb, "http.method":
		return verb
	case attr.Status, "http.status_code", "http.status":
		return status
	case attr.BodySize:
		return bodySize
	case attr.ErrorType:
		return errorType
	case attr.Code, "rpc.status_code", "rpc.jsonrpc.error_code", "mcp.error.code":
		return errorCode
	case attr.Header, "http.response.header.x_mcp_diag", diag.HeaderName:
		return header
	case attr.InstanceHeader, "http.response.header.x_mcp_diag_instance":
		return instanceHeader
	case "http.response.header.content-type", "http.response.header.content_type":
		return contentTypeHeader
	case "url.query", "url.full", "http.url", "http.target", "http.path":
		return url
	case "rpc.system", "rpc.system.name":
		return mcpSystem
	case "rpc.method":
		return rpcMethod
	case "fastmcp.component.key":
		return fastMCPComponent
	case "mcpsnoop.call.status":
		return snoopStatus
	case "mcpsnoop.call.tool_error":
		return snoopToolError
	case "span.kind":
		return kindTag
	case "otel.status_code":
		return statusTag
	case "error":
		return errorTag
	}
	return 0
}
