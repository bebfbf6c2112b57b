package httpmw

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

// countCalls counts the calls of a line, with those that it leaves out.
func countCalls(line diag.Line) int {
	n := len(line)
	for i := range line {
		n += line[i].Omitted
	}
	return n
}

// sendLate shows the calls again if some came after the header was set.
func (x *exchange) sendLate(r *http.Request) {
	if x.recorder.Calls() == x.made {
		return
	}
	var few [4]diag.Entry
	calls := x.visibleCalls(few[:0])
	if countCalls(calls) <= x.shown {
		return
	}
	line, header, status := calls.String(), x.w.Header(), x.seen.Response.Status()
	fixedLength := header["Content-Length"] != nil
	switch {
	case around[guard](x.outer).holding():
		header[diag.HeaderName] = []string{line}
	case x.comment && x.seen.Response.BetweenEvents() && !fixedLength && x.seen.Blind == 0:
		_, _ = x.w.next.Write([]byte(": " + diag.HeaderName + ": " + line + "\n\n")) // the client may have gone
	case r.Method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified:
	case r.ProtoMajor > 1:
		header[http.TrailerPrefix+diag.HeaderName] = []string{line}
	case !fixedLength && r.ProtoAtLeast(1, 1):
		// HTTP/1.1 has trailers only after a chunked body, which a flush brings
		// about. Without one, as under http.TimeoutHandler, the line is lost.
		if http.NewResponseController(x.w.next).Flush() == nil {
			header[http.TrailerPrefix+diag.HeaderName] = []string{line}
		}
	}
}
