package httpmw_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/report"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

var (
	tenth        = []httpmw.Option{httpmw.WithKeySampling(0.1)}
	usualSampler = sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.1))
)

// underEachHost runs a test with the samplers, incoming traces and modes that servers have.
func underEachHost(t *testing.T, test func(*testing.T, *shop)) {
	for name, host := range map[string]struct {
		sampler sdktrace.Sampler
		flags   string // of the incoming traceparent, if there is one
		compact bool
	}{
		"parent-based ratio":         {sampler: usualSampler},
		"compact":                    {sampler: usualSampler, compact: true},
		"plain ratio, sampled trace": {sampler: sdktrace.TraceIDRatioBased(0.1), flags: "01"},
		"unsampled trace":            {sampler: usualSampler, flags: "00"},
		"no roots":                   {sampler: sdktrace.ParentBased(sdktrace.NeverSample())},
	} {
		t.Run(name, func(t *testing.T) {
			opts := slices.Clone(tenth)
			if host.compact {
				opts = append(opts, httpmw.WithCompactSpans())
			}
			s := newShop(t, host.sampler, opts, opts)
			if host.flags != "" {
				s.traceparent = func() string { return "00-" + s.hex(2) + "-" + s.hex(1) + "-" + host.flags }
			}
			test(t, s)
		})
	}
}

func finding(t *testing.T, r *analyzer.Report, kind analyzer.Kind) analyzer.Finding {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f analyzer.Finding) bool { return f.Kind == kind && f.Confidence == analyzer.Confirmed })
	if i < 0 || r.Findings[i].Severity != analyzer.Error {
		t.Fatalf("no confirmed %s in %s", kind, listFindings(r))
	}
	return r.Findings[i]
}

func listFindings(r *analyzer.Report) string {
	text := r.Headline
	for _, f := range r.Findings {
		text += fmt.Sprintf("\n%s %s %s %d", f.Severity, f.Confidence, f.Kind, f.Count)
	}
	return text
}

func onlyKinds(t *testing.T, r *analyzer.Report, kinds ...analyzer.Kind) {
	t.Helper()
	if slices.ContainsFunc(r.Findings, func(f analyzer.Finding) bool { return !slices.Contains(kinds, f.Kind) }) {
		t.Errorf("want only %v in %s", kinds, listFindings(r))
	}
}

func TestSampleConfirmsAStaleRead(t *testing.T) {
	underEachHost(t, func(t *testing.T, s *shop) {
		s.visits(func(session, _ string) { s.call(0, session, "queue and lag") })
		r := s.analyze()
		equal(t, "diagnosis", *r.Diagnosis, analyzer.Diagnosis{Cause: analyzer.StaleRead, Confidence: analyzer.Confirmed})
		onlyKinds(t, r, analyzer.StaleRead, analyzer.DroppedResponse)
		equal(t, "failed requests kept", r.Count(analyzer.DroppedResponse), 200)
		equal(t, "missing spans", r.Summary.Missing, 0)
		equal(t, "share", r.Summary.Sample.Share, 0.1)
		// One of each session's 11 requests fails, and 10 of them call the tool.
		equal(t, "requests per failure", r.Overall.Failed.Total, 11*r.Overall.Failed.Count)
		for _, f := range r.Findings {
			for _, rate := range f.Rates {
				equal(t, "calls per "+string(f.Kind), rate.Total, 10*rate.Count)
			}
		}
		if n := finding(t, r, analyzer.StaleRead).Count; n < 10 || n > 30 {
			t.Errorf("%d of 200 sessions are in the sample", n)
		}
	})
}

func TestSampleConfirmsALostUpdate(t *testing.T) {
	underEachHost(t, func(t *testing.T, s *shop) {
		s.visits(s.race) // on a guessable key that is not the session's
		r := s.analyze()
		onlyKinds(t, r, analyzer.LostUpdate)
		if n := finding(t, r, analyzer.LostUpdate).Count; n < 10 || n > 30 {
			t.Errorf("%d of 200 lost updates are in the sample", n)
		}
	})
}

func TestSampleOfAHealthyServerIsClean(t *testing.T) {
	t.Setenv("MCPDIAG_SECRET", "shared by the instances")
	underEachHost(t, func(t *testing.T, s *shop) {
		s.visits(func(session, _ string) { s.call(0, session, "await cancellation") })
		r := s.analyze()
		equal(t, "verdict", r.Verdict, analyzer.OK)
		onlyKinds(t, r)
		equal(t, "failures", r.Overall.Failed.Count, 0)
	})
}

// sessionOutsideSample opens sessions until one leaves no span.
func (s *shop) sessionOutsideSample() string {
	for {
		before, session := len(s.exported.GetSpans()), s.open()
		if len(s.exported.GetSpans()) == before {
			return session
		}
	}
}

func TestFailuresOutsideTheSample(t *testing.T) {
	t.Setenv("MCPDIAG_SECRET", "shared by the instances")
	for name, c := range map[string]struct {
		fail    func(s *shop, session string)
		kind    analyzer.Kind
		verdict analyzer.Verdict
	}{
		"a deleted session is refused": {func(s *shop, session string) {
			s.send(0, session, "")
			s.call(1, session, "")
		}, analyzer.SessionNotFound, analyzer.OK},
		"a retry succeeds": {func(s *shop, session string) {
			message := s.message("tools/call")
			s.send(0, session, message, "Act", "busy")
			s.send(1, session, message)
		}, analyzer.ErrorResponse, analyzer.OK},
		"a tool rejects its input": {func(s *shop, session string) { s.call(0, session, "reject") }, analyzer.ToolError, analyzer.OK},
		"the server crashes":       {func(s *shop, session string) { s.call(0, session, "crash") }, analyzer.ErrorResponse, analyzer.Fault},
		"a reply is lost":          {func(s *shop, session string) { s.call(0, session, "queue and lag") }, analyzer.DroppedResponse, analyzer.Fault},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, usualSampler, tenth, tenth)
			s.visits(func(string, string) {})
			for range 20 {
				c.fail(s, s.sessionOutsideSample())
			}
			r := s.analyze()
			equal(t, "verdict of "+listFindings(r), r.Verdict, c.verdict)
			equal(t, "count", r.Count(c.kind), 20)
			equal(t, "failures in the rate", r.Overall.Failed.Count, 0)
			for _, f := range r.Findings {
				if len(f.Rates) > 0 || f.Kind != c.kind && (f.Kind != analyzer.StaleRead || f.Confidence == analyzer.Confirmed) {
					t.Errorf("rates %v in %s", f.Rates, listFindings(r))
				}
			}
		})
	}
}

func TestManyFailuresThatMissTheSampleAreNotOK(t *testing.T) {
	s := newShop(t, usualSampler, tenth, tenth)
	session := s.sessionOutsideSample()
	for len(s.exported.GetSpans()) == 0 {
		s.open()
	}
	for range 100 {
		s.call(0, session, "reject")
	}
	if r := s.analyze(); r.Verdict != analyzer.Unknown || !strings.Contains(r.Headline, "100 requests failed outside") {
		t.Errorf("%s: %s", r.Verdict, r.Headline)
	}
}

func TestEveryFormatNamesTheSample(t *testing.T) {
	s := newShop(t, usualSampler, tenth, tenth)
	s.visits(func(session, _ string) { s.call(0, session, "queue and lag") })
	r := s.analyze()
	var terminal report.Terminal
	var text, page, junit bytes.Buffer
	terminal.Report(r)
	for _, err := range []error{terminal.Flush(&text), report.HTML(&page, r), report.JUnit(&junit, r, func(analyzer.Finding) bool { return true })} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, output := range []string{text.String(), page.String(), junit.String(), report.OneLine(r)} {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), "10% sample") {
			t.Errorf("no word of the sample in %.2000s", output)
		}
	}
}

func TestSampleLeavesTheHostsTracesAlone(t *testing.T) {
	var hostSpans [2][]string
	for i, opts := range [][]httpmw.Option{nil, tenth} {
		s := newShop(t, sdktrace.TraceIDRatioBased(0.1), opts, opts)
		s.traceparent = func() string { return "00-" + s.hex(2) + "-" + s.hex(1) + "-01" }
		for range 300 {
			s.call(0, s.open(), "trace")
		}
		exported := map[string]bool{}
		for _, span := range s.exported.GetSpans() {
			exported[span.SpanContext.SpanID().String()] = true
		}
		for _, span := range s.exported.GetSpans() {
			if span.Name == "host's work" {
				hostSpans[i] = append(hostSpans[i], fmt.Sprint(span.SpanContext.TraceID(), span.SpanContext.TraceState(), exported[span.Parent.SpanID().String()]))
			}
		}
	}
	if len(hostSpans[0]) == 0 || !slices.Equal(hostSpans[0], hostSpans[1]) {
		t.Errorf("without sampling by key %v, and with it %v", hostSpans[0], hostSpans[1])
	}
}

func TestSpansApartLinkToTheHostAndTellLaterSamplers(t *testing.T) {
	const hostTrace = "0af7651916cd43dd8448eb211c80319c"
	all := []httpmw.Option{httpmw.WithKeySampling(1)}
	s := newShop(t, usualSampler, all, all)
	s.traceparent = func() string { return "00-" + hostTrace + "-b7ad6b7169203331-00" }
	s.open()
	spans := s.exported.GetSpans()
	equal(t, "spans", len(spans), 2)
	write, request := spans[0], spans[1]
	equal(t, "parent of the call", write.Parent.SpanID(), request.SpanContext.SpanID())
	equal(t, "the request has a parent", request.Parent.IsValid(), false)
	equal(t, "link", request.Links[0].SpanContext.TraceID().String(), hostTrace)
	equal(t, "tracestate", write.SpanContext.TraceState().Get("ot"), "rv:ffffffffffffff")
	equal(t, "it is called a sample", s.analyze().Summary.Sample != nil, false)
}

func TestCallsWithNoRequestFollowTheSample(t *testing.T) {
	t.Setenv("MCPDIAG_SECRET", "shared by the instances")
	s := newShop(t, usualSampler, tenth, tenth)
	s.visits(func(_, cart string) { _, _, _ = s.store.Read(context.Background(), cart) })
	inside, outside := map[string]bool{}, map[string]bool{}
	for _, span := range s.exported.GetSpans().Snapshots() {
		switch all := spantest.Attributes(span); {
		case all["mcpdiag.op"] == "read" && !span.Parent().IsValid():
			outside[all["mcpdiag.key"]] = true
		case all["mcpdiag.op"] == "write" && all["mcpdiag.ttl_ms"] == "":
			inside[all["mcpdiag.key"]] = true
		}
	}
	if len(inside) == 0 || !maps.Equal(inside, outside) {
		t.Errorf("requests keep the carts %v, and other calls %v", inside, outside)
	}
	equal(t, "verdict", s.analyze().Verdict, analyzer.OK)
}

// dropsSome stands for a sampler with a rate limit.
type dropsSome struct {
	sdktrace.Sampler
	asked *int
}

func (d dropsSome) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if *d.asked++; *d.asked%20 < 10 {
		return sdktrace.NeverSample().ShouldSample(p)
	}
	return d.Sampler.ShouldSample(p)
}

func TestABrokenSampleIsNeverOK(t *testing.T) {
	t.Setenv("MCPDIAG_SECRET", "shared by the instances")
	tiny := []httpmw.Option{httpmw.WithKeySampling(0.0001)}
	for name, c := range map[string]struct {
		sampler       sdktrace.Sampler
		first, second []httpmw.Option
		reason        string
	}{
		"always off":      {sdktrace.NeverSample(), tenth, tenth, "no MCP request"},
		"a rate limit":    {dropsSome{sdktrace.AlwaysSample(), new(int)}, tenth, tenth, "sampled out or lost"},
		"one keeps all":   {sdktrace.AlwaysSample(), nil, tenth, "MCPDIAG_SAMPLE"},
		"two shares":      {usualSampler, tenth, []httpmw.Option{httpmw.WithKeySampling(0.5)}, "MCPDIAG_SAMPLE"},
		"an empty sample": {sdktrace.AlwaysSample(), tiny, tiny, "MCPDIAG_SAMPLE"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, c.sampler, c.first, c.second)
			s.visits(func(session, _ string) { s.call(0, session, "trace") })
			r := s.analyze()
			if r.Verdict != analyzer.Unknown || !strings.Contains(r.Headline, c.reason) {
				t.Errorf("%s: %s", r.Verdict, listFindings(r))
			}
		})
	}
}

func TestSampleVariable(t *testing.T) {
	var complaints bytes.Buffer
	log.SetOutput(&complaints)
	defer log.SetOutput(os.Stderr)
	for text, want := range map[string]string{"0.5": "0.5", "25%": "0.25", "": "0.9", "10": "0.9", "0": "0.9", "NaN": "0.9", "half": "0.9"} {
		t.Setenv("MCPDIAG_SAMPLE", text)
		complaints.Reset()
		opts := []httpmw.Option{httpmw.WithKeySampling(0.9)}
		s := newShop(t, usualSampler, opts, opts)
		s.call(0, "unknown-session", "")
		spans := s.exported.GetSpans().Snapshots()
		equal(t, "share under "+text, spantest.Attributes(spans[len(spans)-1])["mcpdiag.sample.share"], want)
		equal(t, "complaint about "+text, strings.Contains(complaints.String(), "MCPDIAG_SAMPLE"), want == "0.9" && text != "")
	}
}
