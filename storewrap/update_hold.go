package storewrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/mcpdiag/mcpdiag/internal/fence"
)

// renewalsPerLease is how often a lock is renewed during a save. A save that
// needs a renewal counts as stalled.
const renewalsPerLease = 3

// doubtLeases is how many leases a copy of a save may stay on its way. With the
// default limits that is two minutes, the lifetime that TCP allows a segment.
const doubtLeases = 40

// hold is one update's hold on its lock.
type hold struct {
	lease Lease
	ctx   context.Context // never canceled, so that the lock is always released
	fence fence.Fence

	released atomic.Bool
	renewal  atomic.Pointer[time.Timer]
	linger   func() // if set, it returns once the lock may be released
}

// save runs write, and keeps the lock for as long as the write may take effect.
// Landed reports whether the store shows that it has.
func (h *hold) save(ctx context.Context, write func(context.Context) error, landed func(context.Context) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	term, err := h.pin(ctx)
	if err != nil {
		return err
	}
	interval := term / renewalsPerLease
	h.keepRenewing(interval)

	// A canceled write may still land, so a client that leaves must not cancel it.
	saveCtx := h.fence.Saving(h.ctx)
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		saveCtx, cancel = context.WithDeadline(saveCtx, deadline)
		defer cancel()
	}
	start := time.Now()
	attempts := &attemptWatch{Context: saveCtx, stall: start.Add(interval)}
	err = write(attempts)
	took := time.Since(start)
	if h.fence.Enforced() || took < interval && !unanswered(err) {
		return err
	}

	// The store's client may have given up on a copy of the write that has yet to land.
	rest, doubtEnds := max(fence.SaveLeases*term-took, term), time.Now().Add(doubtLeases*term)
	resent := attempts.late.Load()
	inDoubt := resent || unanswered(err) && !neverSent(err)
	h.linger = func() {
		time.Sleep(rest)
		ctx, cancel := context.WithDeadline(h.ctx, doubtEnds)
		defer cancel()
		// A second copy writes the same value, so nothing shows that it has landed.
		for inDoubt && ctx.Err() == nil && (resent || !landed(ctx)) {
			time.Sleep(interval)
		}
	}
	renew := h.lease.Renew
	if inDoubt {
		otel.Handle(fmt.Errorf("storewrap: a copy of a save may still be on its way, so its key stays locked for up to %v; "+
			"a store that calls goredis.Store has no such wait", doubtLeases*term))
		if keeper, ok := h.lease.(fence.Keeper); ok {
			renew = func(ctx context.Context) error { return keeper.Keep(ctx, doubtEnds) }
		}
	}
	if err != nil {
		go func() { _ = renew(h.ctx) }() // the caller's deadline may have passed, and the renewals go on anyway
		return err
	}
	if err := renew(h.ctx); err != nil {
		// It is not wrapped, because ErrLockLost promises that nothing was saved.
		return fmt.Errorf("storewrap: the save stalled and another update may have replaced it: %s", err.Error())
	}
	return nil
}

// attemptWatch is the context of a save. A client checks its context before each
// attempt, so a check after the save has stalled is taken for a second attempt.
type attemptWatch struct {
	context.Context
	stall time.Time
	late  atomic.Bool
}

func (a *attemptWatch) Done() <-chan struct{} {
	a.checked()
	return a.Context.Done()
}

func (a *attemptWatch) Err() error {
	a.checked()
	return a.Context.Err()
}

func (a *attemptWatch) checked() {
	if !time.Now().Before(a.stall) {
		a.late.Store(true)
	}
}

// pin readies the lock for the save, and returns the length of its lease.
// The lease of another package's Locker is taken to have the default length.
func (h *hold) pin(ctx context.Context) (time.Duration, error) {
	if pinner, ok := h.lease.(fence.Pinner); ok {
		return pinner.Pin(ctx)
	}
	return LockLimits{}.OrDefault().Lease, h.lease.Renew(ctx)
}

// keepRenewing renews the lease until it is released or lost.
func (h *hold) keepRenewing(interval time.Duration) {
	h.renewal.Store(time.AfterFunc(interval, func() {
		if !h.released.Load() && !errors.Is(h.lease.Renew(h.ctx), ErrLockLost) {
			h.keepRenewing(interval)
		}
	}))
}

// unanswered reports whether err leaves open what became of a write.
func unanswered(err error) bool {
	if err == nil {
		return false
	}
	var network net.Error // a missed deadline is one too
	return errors.As(err, &network) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// neverSent reports whether err is a failure to connect.
func neverSent(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "dial"
}

func (h *hold) release() {
	if h.linger == nil {
		h.releaseNow()
		return
	}
	go func() {
		defer h.releaseNow()
		defer func() { _ = recover() }() // no server recovers a store's panic in this goroutine
		h.linger()
	}()
}

func (h *hold) releaseNow() {
	h.released.Store(true)
	renewal := h.renewal.Load()
	if renewal != nil {
		renewal.Stop()
	}
	h.lease.Release(h.ctx)
}
