package rediswatch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

// node is one Redis server, and the connection on which it is asked questions.
type node struct {
	options *redis.Options
	// name stands for the node in the evidence. It is random, so that the keys of two runs never share a number.
	name string
	// first is the reply to the first INFO.
	first info
	// stream is nil if MONITOR could not be started, and denied says why.
	stream *stream
	denied error

	mu       sync.Mutex
	control  *conn // nil after a failure, until the next command connects again
	last     info
	readings []diag.Reading
	failure  error // of the last INFO, if it failed
}

// connect makes the first reading.
func connect(ctx context.Context, options *redis.Options) (*node, error) {
	n := &node{options: options, name: random.Text()}
	_, err := n.read(ctx)
	switch {
	case err == nil:
		n.first = n.last
		return n, nil
	case errors.Is(err, refusal("NOAUTH")):
		err = errors.New("it needs a password; set " + PasswordVariable)
	case errors.Is(err, refusal("WRONGPASS")):
		err = errors.New("it refused the user or the password")
	case errors.Is(err, refusal("NOPERM")):
		err = errors.New("the user may not run INFO; allow +info")
	case options.TLSConfig != nil && (errors.Is(err, context.DeadlineExceeded) || errors.As(err, new(tls.RecordHeaderError))):
		err = fmt.Errorf("no TLS handshake came about; if the port has no TLS, write redis:// for rediss:// (%w)", err)
	}
	n.close()
	return nil, fmt.Errorf("--redis %s cannot be watched: %w", options.Addr, err)
}

func (n *node) close() {
	if n.control != nil {
		_ = n.control.Close()
		n.control = nil
	}
}

// do sends a command. It needs n.mu.
func (n *node) do(ctx context.Context, args ...string) (string, error) {
	if n.control == nil {
		control, err := dial(ctx, n.options)
		if err != nil {
			return "", err
		}
		n.control = control
	}
	reply, err := n.control.do(args...)
	if err != nil && !refused(err) {
		n.close()
	}
	return reply, err
}

// read asks for INFO, and adds a reading.
func (n *node) read(ctx context.Context) (info, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	reading := diag.Reading{Start: now(), Node: diag.ParseInstance([]byte(n.name))}
	text, err := n.do(ctx, "INFO")
	reading.End = now()
	fields := parseInfo(text)
	if err == nil && fields["role"] == "" {
		err = errNotRedis
	}
	n.failure = err
	if err != nil {
		return nil, err
	}
	if n.last == nil {
		n.last = fields
	}
	reading.NodeState = advance(n.state(), n.last, fields)
	n.last, n.readings = fields, append(n.readings, reading)
	return fields, nil
}

// state returns the latest state. It needs n.mu, unless the watch has stopped.
func (n *node) state() diag.NodeState {
	if len(n.readings) == 0 {
		return diag.NodeState{}
	}
	return n.readings[len(n.readings)-1].NodeState
}

// answers reports whether the last INFO worked. A request that failed does not wait for a node that is down.
func (n *node) answers() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure == nil
}

// inspection is the answer to whether a key exists.
type inspection struct {
	node       *node
	key        monitor.Key
	start, end diag.Time
	found      bool
}

// inspect asks whether a key exists. PTTL does not count as a use of the key, so it changes no eviction.
func (n *node) inspect(ctx context.Context, key monitor.Key) (inspection, error) {
	const noSuchKey = "-2"
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.control == nil && key.DB != 0 || n.control != nil && n.control.db != key.DB {
		if _, err := n.do(ctx, "SELECT", strconv.Itoa(int(key.DB))); err != nil {
			return inspection{}, err
		}
		n.control.db = key.DB
	}
	start := now()
	reply, err := n.do(ctx, "PTTL", key.Name)
	return inspection{n, key, start, now(), reply != noSuchKey}, err
}
