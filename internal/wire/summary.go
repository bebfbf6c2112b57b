package wire

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Summary is what another tool recorded about the end of an exchange, as on a
// span. It stands in for the messages, which were not kept.
type Summary struct {
	// Failed is set by any sign of failure that says no more, such as a span's status.
	Failed bool
	// Error is the kind of failure, where the source names one.
	Error ErrorKind
	// Code is the JSON-RPC error code, or zero.
	Code int64
	// Unsettled says that the source cannot tell whether a reply came.
	Unsettled bool
	// OldTransport marks HTTP+SSE, which answers every call with 202.
	OldTransport bool
}

// ErrorKind classifies the name of a failure.
type ErrorKind uint8

// The kinds. Zero means that the source names none.
const (
	ToolFailed ErrorKind = iota + 1 // the result had isError set
	CallerLeft                      // the caller cancelled
	OtherError
)

// SetErrorType takes the value of the attribute error.type, which is a JSON-RPC
// code, a word of the conventions, or the name of an exception.
func (s *Summary) SetErrorType(name string) {
	name = strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])
	switch name {
	case "tool_error", "toolerror":
		s.Error = ToolFailed
	case "canceled", "cancelled", "cancellederror", "operationcanceledexception":
		s.Error = CallerLeft
	default:
		s.Error = OtherError
	}
	if strings.HasPrefix(name, "-") {
		s.Code, _ = strconv.ParseInt(name, 10, 64)
	}
}

// Judge returns the outcome of r, whose other fields are filled in. It follows
// [Exchange.Judge] as far as a summary allows.
func (s *Summary) Judge(r *diag.Request) (diag.Outcome, diag.Reason) {
	switch {
	case r.Status == http.StatusAccepted && r.Method != "" && r.ID != "" && !s.OldTransport:
		return diag.Dropped, 0
	case r.Status == http.StatusMethodNotAllowed && r.Verb > diag.POST:
		return diag.OK, diag.Unsupported
	case s.Code == CodeMethodNotFound:
		return diag.Error, diag.Unsupported
	case s.Code == codeInvalidParams || s.Code == codeNoResource:
		return diag.Error, 0
	case r.Status == http.StatusNotFound && r.Session != 0 && r.Verb <= diag.POST:
		return diag.SessionNotFound, 0
	case s.Error == CallerLeft && r.Status >= http.StatusInternalServerError:
		return diag.Error, diag.ClientLeft
	case r.Status >= http.StatusBadRequest:
		return diag.Error, 0
	case s.Error == CallerLeft:
		return 0, diag.ClientLeft
	case s.Error == ToolFailed:
		return diag.OK, diag.ToolError
	case s.Code == CodeInternal:
		return diag.Error, diag.Internal
	case s.Error == OtherError || s.Code != 0:
		return diag.Error, 0
	case s.Failed && r.Method == CallTool: // FastMCP gives no other sign of a failed tool
		return diag.OK, diag.ToolError
	case s.Failed:
		return diag.Error, 0
	case s.Unsettled || r.Method == "":
		return 0, 0
	}
	return diag.OK, 0
}
