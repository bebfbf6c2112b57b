package storewrap

import (
	"context"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/fence"
)

const (
	// maxWait is how long one call waits for a store that lags.
	maxWait = 25 * time.Millisecond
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
// A request does not wait again for a store that is behind an earlier write.
func (w *wrapped) readBack(ctx context.Context, b *buffer, key *capture.Key, own *ownWrite) (behind bool) {
	back, err := w.ask(ctx, key)
	if err != nil || !own.replaces(key, back.content) {
		return false
	}
	wait := maxWait
	if own.lagged || b.stalled(w) {
		wait = 0
	}
	own.proof, own.lagged = back.content, true
	_, behind = w.poll(ctx, key, own, back, 1, wait)
	return behind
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
