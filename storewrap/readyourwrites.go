package storewrap

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// The buffer must tell these two histories apart, in which the request gets the
// same answers:
//
//	a replica lags      read 0, write 1,                        read 0
//	the value recurs    read 0, write 1, another saves 0 again, read 0
//
// They differ only in whether the store showed the write in between. So the
// buffer reads each write back, and goes on looking until it appears: at first
// before Write returns, while a program still holds its own lock, and then in
// the background. Once it has appeared, the request gets only what the store
// answers. A store that can read from its primary settles the question itself.

// bufferOf returns nil without the option, and outside a request.
func (w *wrapped) bufferOf(call *Call) *buffer {
	if w.window <= 0 {
		return nil
	}
	b, _ := call.recorder.Attachment(func() any { return &buffer{slots: map[slotKey]*slot{}} }).(*buffer)
	return b
}

// ask reads a key from the store, and leaves no record.
func (w *wrapped) ask(ctx context.Context, key *capture.Key) (a answer, err error) {
	a.value, a.found, err = w.store.Read(ctx, key.Name)
	var fingerprint diag.ID
	if a.found && err == nil {
		fingerprint = key.Fingerprint(a.value)
	}
	a.content = contentOf(key, fingerprint)
	return a, err
}

func (w *wrapped) readThrough(b *buffer, call *Call) ([]byte, bool, error) {
	stored, err := w.ask(call.ctx, &call.key)
	if err != nil {
		call.End(err)
		return stored.value, stored.found, err
	}
	behind := *call
	result, buffered := w.resolve(b, call, stored)
	if buffered {
		call.Mark(diag.Buffered)
	}
	call.endWith(result)
	if buffered && w.shadow {
		behind.Mark(diag.Shadow)
		behind.endWith(stored)
	}
	return result.value, result.found, nil
}

func (c *Call) endWith(a answer) {
	if a.found {
		c.entry.Size, c.entry.Value = diag.SizeOf(int64(len(a.value))), diag.ID(a.content)
	}
	c.EndLookup(a.found, nil)
}

// existsThrough returns what a lookup should answer, given what the store did.
func (w *wrapped) existsThrough(b *buffer, call *Call, found bool) bool {
	own, _ := b.latest(slotKey{w, call.key.Name}, call.start)
	if own == nil {
		return found
	}
	buffered := found == own.found
	if !buffered {
		// Only the value shows whether the answer is old or new.
		stored, err := w.ask(capture.Mute(call.ctx), &call.key)
		if err != nil {
			return found
		}
		stored, buffered = w.resolve(b, call, stored)
		found = stored.found
	}
	if buffered {
		call.Mark(diag.Buffered)
	}
	return found
}

// resolve returns what a read should answer, given what the store did, and
// whether that is the request's own write.
func (w *wrapped) resolve(b *buffer, call *Call, stored answer) (_ answer, buffered bool) {
	key := slotKey{w, call.key.Name}
	own, lagging := b.latest(key, call.recorder.Now())
	// The load of Update holds the key's lock, and must get what the store holds.
	if own == nil || call.ctx.Value(waitKey{}) != nil {
		b.saw(key, stored.content)
		return stored, false
	}
	if lagging && !own.disproved(&call.key) && own.replaces(&call.key, stored.content) {
		return answer{bytes.Clone(own.value), own.found, own.content}, true
	}
	stored = w.askAgain(call, own, stored)
	b.saw(key, stored.content)
	return stored, stored.content == own.content
}

func (w *wrapped) writeThrough(b *buffer, call *Call, value []byte, do func() error) error {
	key := slotKey{w, call.key.Name}
	turn, ok := b.begin(key)
	if !ok {
		err := do()
		call.End(err)
		return err
	}
	quiet := capture.Mute(call.ctx)
	if len(turn.seen) == 0 {
		// The request has not read the key, so it cannot yet know an old value when it meets one.
		if old, err := w.ask(quiet, &call.key); err == nil {
			turn.seen = append(turn.seen, old.content)
		}
		call.start = call.recorder.Now()
	}
	own := &ownWrite{replaced: turn.seen, tick: writeClock.Load()}
	own.found, own.content = call.entry.Kind == diag.Write, contentOf(&call.key, call.entry.Value)
	err := do()
	call.End(err)
	if err != nil {
		b.finish(key, turn, own, false)
		return err
	}

	own.until = call.recorder.Now().Add(w.window)
	ttl := call.entry.TTL
	if ttl > 0 {
		expiry := call.start.Add((ttl - 1).Duration()) // it was rounded up
		own.until = slices.MinFunc([]time.Time{own.until, expiry}, time.Time.Compare)
	}
	own.lagged = turn.lagging
	turn.lagging = w.readBack(quiet, &call.key, own)
	fits := !turn.lagging || len(value) <= maxBufferedBytes
	if turn.lagging && fits {
		own.value = bytes.Clone(value)
	}
	b.finish(key, turn, own, fits)
	if turn.lagging {
		go w.watch(quiet, call.recorder, b, call.key, own)
	}
	return nil
}
