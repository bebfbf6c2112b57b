package rediswatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
)

// Redis keeps in its own memory what MONITOR has not yet delivered. These limits keep that small.
const (
	// maxDelay is how late a command may arrive.
	maxDelay = 500 * time.Millisecond
	// maxBuffered is how large any client's output buffer may be while commands arrive later than bufferDelay.
	maxBuffered, bufferDelay = 4 << 20, 50 * time.Millisecond
)

// clockMarks is how many round trips measure a node's clock. The quickest of them set the bounds.
const clockMarks = 16

var errBehind = errors.New("it fell behind")

// stream is a node's MONITOR connection.
//
// To learn how late it is, the watch sends a mark over its other connection and
// waits for that to show in the stream. A mark is INFO with the name of a
// section that does not exist, so it needs no further permission and does nothing.
type stream struct {
	node   *node
	conn   *conn
	stamps chan diag.Time // of marks
	ended  chan struct{}

	marking sync.Mutex // held from sending a mark until it shows

	mu       sync.Mutex
	clock    offset
	complete diag.Time // every command that the node ran before this time has arrived
	err      error     // why it ended
}

// openStream starts MONITOR. The sieve is given every command until the stream ends.
func openStream(ctx context.Context, n *node, into *sieve) (*stream, error) {
	c, err := dial(ctx, n.options)
	if err != nil {
		return nil, err
	}
	_, err = c.do("MONITOR")
	if err == nil {
		err = c.SetDeadline(time.Time{})
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	s := &stream{node: n, conn: c, stamps: make(chan diag.Time, 1), ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		s.stop(s.receive(into))
	}()
	first := s.measure(ctx)
	s.mu.Lock()
	s.clock = first
	s.mu.Unlock()
	return s, nil
}

func (s *stream) receive(into *sieve) error {
	var line monitor.Line
	for {
		_, text, err := s.conn.readLine()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("the node closed the connection")
		case err != nil:
			return err
		case !line.Parse(text):
			return errors.New("a line could not be read")
		case string(line.Argument("INFO")) == s.node.name:
			select {
			case s.stamps <- line.At():
			default:
			}
		}
		s.mu.Lock()
		at := s.clock.translate(line.At())
		s.mu.Unlock()
		for c := range line.Commands {
			named := c.Kind() == diag.Write && bytes.Contains(text, clientName)
			if err := into.add(held{Command: c, node: s.node, at: at, namesProbe: named}); err != nil {
				return err
			}
		}
	}
}

// stop ends MONITOR, which frees its buffer in Redis. The first reason stays.
func (s *stream) stop(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = reason
		_ = s.conn.Close()
	}
}

// catchUp waits until every command that the node has run so far has arrived,
// and stops a stream that takes too long. It reports whether the stream goes on.
func (s *stream) catchUp(ctx context.Context, limit time.Duration, o *offset) bool {
	s.marking.Lock()
	defer s.marking.Unlock()
	select {
	case <-s.ended:
		return false
	default:
	}
	s.node.mu.Lock()
	sent := now()
	_, err := s.node.do(ctx, "INFO", s.node.name)
	answered := now()
	s.node.mu.Unlock()
	if err != nil {
		s.stop(fmt.Errorf("INFO failed: %w", err))
		return false
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case stamped := <-s.stamps:
		o.narrow(sent, stamped, answered)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.complete = sent
		return true
	case <-timer.C:
		s.stop(errBehind)
	case <-s.ended:
	}
	<-s.ended
	return false
}

// keepUp is catchUp with the limit that the node's latest INFO allows.
func (s *stream) keepUp(ctx context.Context, latest info) {
	limit := maxDelay
	if latest.number("client_recent_max_output_buffer") > maxBuffered {
		limit = bufferDelay
	}
	s.catchUp(ctx, limit, new(offset))
}

// measure returns the offset of the node's clock, or nothing if the stream has ended.
func (s *stream) measure(ctx context.Context) (o offset) {
	for range clockMarks {
		if !s.catchUp(ctx, maxDelay, &o) {
			break
		}
	}
	return o
}

// errFinished is the reason of a stream that ran to the end.
var errFinished = errors.New("the run ended")

// finish takes in the last commands, and ends the stream.
func (s *stream) finish(ctx context.Context) {
	last := s.measure(ctx)
	s.stop(errFinished)
	<-s.ended
	s.clock.widen(last)
}
