package diag_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

func TestParseLine(t *testing.T) {
	const stale = "read(id)=142B write(id)=42533B read(id)=142B[stale]"
	for text, want := range map[string]string{
		stale:                             stale,
		"< X-Mcp-Diag: " + stale + "\r\n": stale,
		`{"X-Mcp-Diag":"` + stale + `"}`:  stale,
		"read (id)=142B write (id)=42533B read (id)=0B":   "read(id)=142B write(id)=42533B read(id)=0B",
		"read(id)=1B[novel, buf,x:y] exists(id) [miss]":   "read(id)=1B[buf] exists(id)[miss]",
		"read(user)=1B, delete(cart); read(user)[err]":    "read(k1)=1B delete(k2) read(k1)[err]",
		"+7-more read(id)=1B[wait:12ms] +2-more read(a)":  "+7-more read(id)=1B[wait:12ms] +2-more read(k1)",
		"read(id)=99999999999999999999B":                  "read(id)=2147483647B",
		"read(id)=12 write(id)=B read(id)[stale":          "read(id) write(id) read(id)",
		`thread(id) file.read(n) read() read(a, b) read(`: "",
	} {
		if got := diag.ParseLine([]byte(text)).String(); got != want {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

// randomLine has only what the compact form can hold.
func randomLine(rng *rand.Rand, n int, r *diag.Request) diag.Line {
	line := make(diag.Line, n)
	for i := range line {
		e := &line[i]
		e.Kind, e.Key, e.Size = diag.OpKind(1+rng.IntN(4)), diag.ID(1+rng.IntN(12)), diag.Size(rng.IntN(1<<rng.IntN(31))-1)
		e.Flags = diag.OpFlags(rng.Uint32()&rng.Uint32()) & (diag.Overlap<<1 - 1)
		if rng.IntN(n) > 3 {
			e.Flags &^= diag.Stale | diag.Changed | diag.Failed
		}
		e.Store, e.Flags = diag.Store(e.Key%3), e.Flags|diag.OpFlags(rng.Uint32())&(diag.TimedOut|diag.LocalKey)
		if e.Key == 1 {
			e.Flags |= diag.Own
		}
		if rng.IntN(8) == 0 {
			e.Omitted, e.Wait, e.TTL = rng.IntN(1000), time.Duration(rng.IntN(9999))*time.Millisecond, diag.Millis(rng.Uint32())
		}
		e.Value, e.Seq = diag.ID(rng.Uint64()), r.Seq+rng.Uint64N(999)
		e.Start = r.Start + diag.Time(rng.Int64N(1e12))
		e.End = e.Start + diag.Time(rng.Int64N(1e9))
	}
	return line
}

func TestCompactRoundTrips(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		r := diag.Request{Start: diag.Time(rng.Int64N(2e18)), Seq: rng.Uint64N(1e12)}
		line := randomLine(rng, 1+rng.IntN(64), &r)
		got := diag.ParseLine([]byte(line.Compact(&r)))
		for i := range got {
			got[i].Start, got[i].End, got[i].Seq = got[i].Start+r.Start, got[i].End+r.Start, got[i].Seq+r.Seq
		}
		if !slices.Equal(got, line) {
			t.Fatalf("%s\ncame back as\n%s", line.Compact(&r), got.Compact(&r))
		}
	}
}

// tally counts the calls that a line stands for, and describes the suspicious ones.
func tally(line diag.Line) (calls int, suspicious []string) {
	for _, e := range line {
		if calls += e.Omitted + 1; e.Suspicious() {
			suspicious = append(suspicious, fmt.Sprint(calls, e.Kind, e.Size, e.Flags&^(diag.Untimed|diag.LocalKey), e.Wait))
		}
	}
	return calls, suspicious
}

func TestHeaderRoundTripsAndCutKeepsSuspiciousCalls(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 1000 {
		line := randomLine(rng, 1+rng.IntN(1<<rng.IntN(10)), &diag.Request{})
		header := line.String()
		got := diag.ParseLine([]byte(header))
		calls, suspicious := tally(line)
		gotCalls, gotSuspicious := tally(got)
		switch {
		case len(diag.HeaderName+": "+header+"\r\n") >= 1024:
			t.Fatalf("%d bytes: %s", len(header), header)
		case got.String() != header:
			t.Fatalf("%s\ncame back as\n%s", header, got)
		case gotCalls != calls:
			t.Fatalf("accounts for %d calls of %d: %s", gotCalls, calls, header)
		case !slices.Equal(gotSuspicious, suspicious):
			t.Fatalf("has %q of %q", gotSuspicious, suspicious)
		}
	}
}

func TestCutKeepsTheWriteThatAStaleReadMissed(t *testing.T) {
	noise := strings.Repeat("read(other)=7B ", 100)
	header := diag.ParseLine([]byte(noise + "read(id)=142B " + noise + "write(id)=42533B " + noise + "read(id)=142B[stale] " + noise)).String()
	if want := "read(id)=142B +100-more write(id)=42533B +100-more read(id)=142B[stale]"; !strings.Contains(header, want) {
		t.Errorf("%q lacks %q", header, want)
	}
}

func FuzzParseLine(f *testing.F) {
	f.Add("read(id)=142B write (id)=42533B +3-more read(k1)=142B[stale,wait:2ms]")
	f.Add("write(id)=5B[k:00000000000000aa,f:00000000000000bb,ttl:9,t:1,d:2,n:3] read(id)[miss,t:4,d:1,n:4]")
	f.Add("+9223372036854775807-more read(a)[wait:9223372036854775807ms,ttl:-1]")
	f.Fuzz(func(t *testing.T, text string) {
		header := diag.ParseLine([]byte(text)).String()
		if len(header) > 1000 || strings.ContainsFunc(header, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("unfit for a header: %q", header)
		}
		if again := diag.ParseLine([]byte(header)).String(); again != header && !strings.Contains(header, "-more") {
			t.Fatalf("%q came back as %q", header, again)
		}
	})
}

func BenchmarkParseLine(b *testing.B) {
	for name, text := range map[string]string{
		"header": "read(id)=142B write(id)=42533B read(id)=142B[stale]",
		"compact": "read(id)=142B[k:5e884898da280471,f:9f86d081884c7d65,t:10450,d:181200,n:1] " +
			"write(id)=42533B[f:60303ae22b998861,ttl:3600000,t:250100,d:391800,n:2] read(id)=142B[stale,f:9f86d081884c7d65,t:700300,d:172000,n:3]",
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			p := []byte(text)
			for range b.N {
				diag.ParseLine(p)
			}
		})
	}
}
