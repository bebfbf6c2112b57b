package dropins

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/redistest"
)

// diagnose probes a server, and returns what the probe saw and what the server's spans show.
func diagnose(t *testing.T, s stack, c setup) (seen, traced report) {
	t.Helper()
	spans := collect(t)
	c.collector = spans.url
	endpoint := s.start(t, c)
	seen = probe(t, endpoint)
	return seen, spans.analyze(t, connect(t, endpoint))
}

func TestLaggingReplica(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		primary := redistest.Start(t)
		// The lock keeps the race out, and does not cure the lag.
		c := setup{primary: primary, replica: laggingReplica(t, primary), lock: defaultLock}
		seen, traced := diagnose(t, s, c)
		seen.wantConfirmed(t, "the header", "stale-read")
		traced.wantConfirmed(t, "the spans", "stale-read")

		c.buffer = true
		seen, traced = diagnose(t, s, c)
		seen.wantHealthy(t, "the probe, with the buffer")
		traced.wantHealthy(t, "the spans, with the buffer")
	})
}

func TestRace(t *testing.T) {
	each(t, []stack{php, fastMCP, sdkJSON}, func(t *testing.T, s stack) {
		c := setup{primary: redistest.Start(t)}
		seen, traced := diagnose(t, s, c)
		races := []string{"concurrent-overwrite", "lost-update"}
		// A header shows that the value changed. Only spans show who changed it.
		if seen.Verdict != "fault" || !slices.Contains(races, seen.Diagnosis.Cause) {
			t.Errorf("the header: want one of %v, got %+v", races, seen)
		}
		traced.wantConfirmed(t, "the spans", races...)

		c.lock = defaultLock
		seen, traced = diagnose(t, s, c)
		seen.wantHealthy(t, "the probe, with the lock")
		traced.wantHealthy(t, "the spans, with the lock")
		if got := traced.Summary; got.Instances != 1 || got.Missing != 0 || got.StoreOps == 0 {
			t.Errorf("the spans are not whole: %+v", got)
		}
	})
}

func TestFullRedis(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		primary, spans := redistest.Start(t), collect(t)
		// The buffer must not pass off a refused write as saved.
		c := connect(t, s.start(t, setup{primary: primary, collector: spans.url, buffer: true}))
		c.want("add", "1")
		admin := primary.Client(t)
		admin.ConfigSet(t.Context(), "maxmemory", "1")
		r := c.call("add")
		admin.ConfigSet(t.Context(), "maxmemory", "0")
		if r.says("2") || !regexp.MustCompile(`write\(id\)=\d+B\[err\]`).MatchString(r.calls()) || strings.Contains(r.calls(), "stale") {
			t.Errorf("%+v", r)
		}
		spans.analyze(t, c).wantConfirmed(t, "the spans", "failed-write")
	})
}

func TestBufferShowsAValueThatAnotherWriterPutBack(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		c := connect(t, s.start(t, setup{primary: redistest.Start(t), buffer: true}))
		if r := c.want("add", "1"); !strings.Contains(r.calls(), "[buf]") {
			t.Errorf("the buffer is off: %s", r.calls())
		}
		c.want("restore", "restored")
	})
}

// A program that waits for its replica is correct without the buffer.
func TestBufferTrustsAReplicaThatHasCaughtUp(t *testing.T) {
	each(t, []stack{sdk}, func(t *testing.T, s stack) {
		primary := redistest.Start(t)
		replica := laggingReplica(t, primary)
		for _, hide := range []bool{false, true} {
			c := connect(t, s.start(t, setup{primary: primary, replica: replica, buffer: true, hidePrimary: hide}))
			c.want("add", "1")
			c.want("restore", "restored")
		}
	})
}

// The tool "shuffle" makes random calls with a few values, and checks each answer against the primary.
// With no replica, another writer joins in.
func TestBufferAgreesWithThePrimary(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		primary := redistest.Start(t)
		replica := laggingReplica(t, primary)
		setups := []setup{{}, {replica: replica}}
		if s != php {
			setups = append(setups, setup{replica: replica, hidePrimary: true})
		}
		for _, config := range setups {
			config.primary, config.buffer = primary, true
			c := connect(t, s.start(t, config))
			for seed := range 20 {
				if r := c.post(c.toolCall("shuffle", fmt.Sprintf(`{"seed":%d}`, seed))); !r.says("agreed") {
					t.Errorf("seed %d, %+v: %+v", seed, config, r)
				}
			}
		}
	})
}
