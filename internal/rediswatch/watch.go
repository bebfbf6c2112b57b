// Package rediswatch watches a server's Redis during a probe.
//
// It sends only AUTH, INFO, MONITOR, SELECT and PTTL, and only to the nodes
// that it was given. Its evidence holds no value, no key's name, and nothing
// of other users' keys.
package rediswatch

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
)

// PasswordVariable names the environment variable from which redis-cli, too, takes its password.
const PasswordVariable = "REDISCLI_AUTH"

const (
	// interval is how often each node is asked for INFO, and its MONITOR is checked for delay.
	interval = 100 * time.Millisecond
	// aftermath is how long the watch goes on after a run with failures. It shows how the counters move without the probe.
	aftermath = 4 * interval
	// maxFailures is how many failed requests get a reading of their own.
	maxFailures = 500
	// maxRefusals is after how many refusals of one session its keys are inspected, and maxRefused is for how many sessions.
	maxRefusals, maxRefused = 8, 200
)

// Config says what to watch.
type Config struct {
	// URLs has one URL for each node.
	URLs []string
	// Password is for the URLs that have none.
	Password string
	// Roots replaces the system's certificate authorities, unless it is nil.
	Roots *x509.CertPool
	// Timeout is the time limit of one request of the probe.
	Timeout time.Duration
}

// Watcher watches the nodes during one run. It implements probe.Watcher.
type Watcher struct {
	addresses []*redis.Options
	sieve     *sieve
	nodes     []*node
	stopPolls context.CancelFunc
	polls     sync.WaitGroup

	mu          sync.Mutex
	failures    int
	refusals    map[diag.ID]int // by session
	inspections []inspection
	denied      error // why a key could not be inspected

	// saved is the evidence as packed OTLP JSON Lines, once the watch has stopped.
	saved   []byte
	saveErr error
}

// New checks the URLs. Its errors never quote one.
func New(config Config) (*Watcher, error) {
	w := &Watcher{sieve: newSieve(config.Timeout + time.Second), refusals: map[diag.ID]int{}}
	for i, url := range config.URLs {
		address, err := parseAddress(url, config.Password, config.Roots)
		if err != nil {
			return nil, fmt.Errorf("--redis number %d: %w", i+1, err)
		}
		w.addresses = append(w.addresses, address)
	}
	return w, nil
}

// Start connects to every node. It fails if one does not answer INFO.
func (w *Watcher) Start(ctx context.Context) error {
	for _, address := range w.addresses {
		n, err := connect(ctx, address)
		if err != nil {
			w.disconnect()
			return err
		}
		id := n.first["run_id"]
		if id != "" && slices.ContainsFunc(w.nodes, func(other *node) bool { return other.first["run_id"] == id }) {
			n.close() // another URL of the same node
			continue
		}
		w.nodes = append(w.nodes, n)
	}
	ctx = context.WithoutCancel(ctx)
	polling, stop := context.WithCancel(ctx)
	w.stopPolls = stop
	for _, n := range w.nodes {
		n.stream, n.denied = openStream(ctx, n, w.sieve)
		w.polls.Add(1)
		go func() {
			defer w.polls.Done()
			n.poll(ctx, polling.Done())
		}()
	}
	return nil
}

func (w *Watcher) disconnect() {
	for _, n := range w.nodes {
		n.close()
	}
}

func (n *node) poll(ctx context.Context, done <-chan struct{}) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		latest, err := n.read(ctx)
		switch {
		case n.stream == nil:
		case err != nil:
			n.stream.stop(fmt.Errorf("INFO failed: %w", err))
		default:
			n.stream.keepUp(ctx, latest)
		}
	}
}

// Session makes the keys that hold a session's id the probe's own.
func (w *Watcher) Session(id string) { w.sieve.own(id, diag.Pseudonym(id)) }

// Handle makes the keys that hold a handle the probe's own.
func (w *Watcher) Handle(value string) { w.sieve.own(value, 0) }

// Failed reads the counters straight after a failure, so that a rise can be
// tied to it. For a session that was refused, it looks whether its keys exist.
func (w *Watcher) Failed(ctx context.Context, request diag.Request, id string) {
	if request.Concurrency > 1 { // waiting for Redis would slow the workers of a load run
		return
	}
	ctx = context.WithoutCancel(ctx)
	if request.Outcome == diag.SessionNotFound && id != "" && w.countRefusal(diag.Pseudonym(id)) {
		w.inspect(ctx, id)
	}
	if !w.countFailure() {
		return
	}
	if request.Method == "initialize" && id == "" {
		w.sieve.lostInitialize(request)
	}
	for _, n := range w.nodes {
		if n.answers() {
			_, _ = n.read(ctx) // the node keeps the error
		}
	}
}

// countFailure reports whether a failure is within the limit.
func (w *Watcher) countFailure() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures++
	return w.failures <= maxFailures
}

// countRefusal reports whether a refusal is within the limits.
func (w *Watcher) countRefusal(session diag.ID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refusals[session] == 0 && len(w.refusals) == maxRefused {
		return false
	}
	w.refusals[session]++
	return w.refusals[session] <= maxRefusals
}

func (w *Watcher) inspect(ctx context.Context, id string) {
	const maxKeys = 8
	for _, n := range w.nodes {
		if n.stream != nil && !n.first.isReplica() {
			n.stream.keepUp(ctx, nil)
		}
	}
	places := w.sieve.written(id)
	for _, p := range places[:min(len(places), maxKeys)] {
		if !p.node.answers() {
			continue
		}
		answer, err := p.node.inspect(ctx, p.key)
		w.mu.Lock()
		if err == nil {
			w.inspections = append(w.inspections, answer)
		} else {
			w.denied = err
		}
		w.mu.Unlock()
	}
}

// Stop ends the watch, and returns what it saw and what it could not see.
func (w *Watcher) Stop(ctx context.Context) []string {
	if w.failures > 0 {
		time.Sleep(aftermath)
	}
	w.stopPolls()
	w.polls.Wait()
	for _, n := range w.nodes {
		_, _ = n.read(ctx) // the node keeps the error
	}
	for _, n := range w.nodes {
		if n.stream != nil {
			n.stream.finish(ctx)
		}
	}
	w.disconnect()
	e := w.gather()
	w.saved, w.saveErr = e.encode(ctx)
	return w.notices(e)
}

// AddTo adds the evidence to the history of the run. It reads what Save
// writes, so that a saved run gives the same findings.
func (w *Watcher) AddTo(history *diag.History) {
	var reader decode.Reader
	reader.Read("the watch of Redis", bytes.NewReader(w.saved))
	history.Take(&reader.Records)
	monitor.JoinWatched(history)
}

// Save writes the evidence as OTLP JSON Lines.
func (w *Watcher) Save(out io.Writer) error {
	if w.saveErr != nil {
		return w.saveErr
	}
	plain, err := zstd.NewReader(bytes.NewReader(w.saved), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer plain.Close()
	_, err = plain.WriteTo(out)
	return err
}
