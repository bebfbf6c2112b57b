package httpmw

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

// sendLate shows the calls again if some came after the header was set.
func (x *exchange) sendLate(r *http.Request) {
	var room [4]diag.Entry
	calls := x.visibleCalls(room[:0])
	if len(calls) == 0 || calls[len(calls)-1].Seq <= x.shownUpTo {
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
