package storewrap

import (
	"context"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/fence"
)

const (
	// maxWait is how long one call waits for a store that lags.
	maxWait = 25 * time.Millisecond
	// stallRest is how long no write waits after a wait has run out, unless the store recovers.
	stallRest = time.Second
	// The pause between two looks at such a store grows from minPause to maxPause.
	minPause, maxPause = 100 * time.Microsecond, 2 * time.Millisecond
	// maxRereads is how often an old value is asked for again with no pause. Another
	// writer's value stays; a slow replica's is one of several.
	maxRereads = 8
)

// askPrimary is [wrapped.ask] from the store's primary, if the store grants that.
func (w *wrapped) askPrimary(ctx context.Context, key *capture.Key) (_ answer, granted bool, _ error) {
	var read fence.PrimaryRead
	a, err := w.ask(read.Context(ctx), key)
	if read.Granted() {
		w.hasPrimary.Store(true)
	}
	return a, read.Granted(), err
}

// poll asks for a key while it holds a value that own replaced: so many times at
// once, and then until the wait is over. It returns the last answer that it got.
func (w *wrapped) poll(ctx context.Context, key *capture.Key, own *ownWrite, last answer, rereads int, wait time.Duration) (_ answer, behind bool) {
	start := time.Now()
	for asked := 1; ; asked++ {
		a, fromPrimary, err := w.askPrimary(ctx, key)
		switch {
		case err != nil:
			return last, !fromPrimary
		case fromPrimary || !own.replaces(key, a.content):
			return a, false
		}
		last = a
		if asked < rereads {
			continue
		}
		waited := time.Since(start)
		if waited >= wait || ctx.Err() != nil || !time.Now().Before(own.until) {
			return last, true
		}
		time.Sleep(min(max(waited/8, minPause), maxPause))
	}
}

// readBack reports whether the store is still behind a write after a wait.
func (w *wrapped) readBack(ctx context.Context, key *capture.Key, own *ownWrite) (behind bool) {
	back, err := w.ask(ctx, key)
	if err != nil || !own.replaces(key, back.content) {
		w.noteShown(own, back)
		return false
	}
	wait, stalledAt := maxWait, w.stalledAt.Load()
	if stalledAt != nil && time.Since(*stalledAt) < stallRest {
		wait = 0
	}
	own.proof, own.lagged = back.content, true
	back, behind = w.poll(ctx, key, own, back, 1, wait)
	if behind && wait > 0 {
		now := time.Now()
		w.stalledAt.Store(&now)
	}
	w.noteShown(own, back)
	return behind
}

// noteShown ends a stall if the store's answer is a write that changed the key.
func (w *wrapped) noteShown(own *ownWrite, a answer) {
	if a.content == own.content && w.stalledAt.Load() != nil && !slices.Contains(own.replaced, a.content) {
		w.stalledAt.Store(nil)
	}
}

// watch looks for a write until the store shows it, or its window or its request ends.
func (w *wrapped) watch(ctx context.Context, request *capture.Recorder, b *buffer, key capture.Key, own *ownWrite) {
	slot := slotKey{w, key.Name}
	defer b.trust(slot, own)
	defer func() { _ = recover() }() // no server recovers this goroutine, and the request's next call meets the same panic
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), own.until)
	defer cancel()
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		time.Sleep(pause)
		if ctx.Err() != nil || request.Attachment(nil) == nil || !b.awaits(slot, own) {
			return
		}
		if a, err := w.ask(ctx, &key); err == nil && !own.replaces(&key, a.content) {
			w.noteShown(own, a)
			return
		}
	}
}

// askAgain returns the store's best answer to a read that the buffer may not overrule.
func (w *wrapped) askAgain(call *Call, own *ownWrite, stored answer) answer {
	doubtful := own.replaces(&call.key, stored.content) || stored.content != own.content && w.hasPrimary.Load()
	if !doubtful {
		return stored
	}
	var wait time.Duration
	if own.lagged {
		wait = maxWait
	}
	stored, _ = w.poll(capture.Mute(call.ctx), &call.key, own, stored, maxRereads, wait)
	return stored
}
