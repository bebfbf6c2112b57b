// Package decode turns whatever users' tooling exports into a [diag.History].
// It tells formats apart by content, and their quirks end here.
//
// Each format has a folder, and a row in a table of formats.go. The other
// folders serve them all: limit has the limits, intake gathers records and
// damage, span maps attributes to the model, and jsontext and jsonval read JSON.
package decode

import (
	"bytes"
	"context"
	"io"
	"os"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jaeger"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
	"github.com/mcpdiag/mcpdiag/internal/decode/saved"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// Reader gathers inputs into one history. The zero value is ready.
type Reader struct {
	// Skew is how far the clocks of two Redis nodes may differ.
	Skew time.Duration
	// Progress, if set, is given a copy of the bytes read from files.
	Progress io.Writer

	intake.Evidence
	// Saved holds the inputs that were JSON reports.
	Saved []*saved.Report

	redis monitor.Logs
}

// History returns all that has been read. Call it after the last input.
func (r *Reader) History() *diag.History {
	span.JoinSides(&r.Records)
	monitor.JoinWatched(&r.Records)
	r.redis.Replay(&r.Evidence, r.Skew)
	return &r.Records
}

// ReadFile reads one file. It fails only if the file cannot be opened; what is
// wrong inside it goes to Damage.
func (r *Reader) ReadFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	r.Read(path, f)
	return nil
}

// Read reads one input of any format, and keeps all of it that can be read.
func (r *Reader) Read(name string, src io.Reader) {
	if r.Progress != nil {
		src = io.TeeReader(src, r.Progress)
	}
	if r.Full() { // the input that filled it has said so
		return
	}
	in := r.Open(name)
	defer in.Close()
	if err := r.unwrap(in, io.TeeReader(src, in), 0); err != nil {
		in.Problem(intake.Place{Last: true}, err)
	}
}

// ReadJaeger reads a service's traces from one time to another through the query API at base.
func (r *Reader) ReadJaeger(ctx context.Context, base, service string, from, to time.Time) error {
	return jaeger.Fetch(ctx, &r.Evidence, base, service, from, to, func(reply []byte) { r.Read("jaeger", bytes.NewReader(reply)) })
}
