package storewrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/fence"
)

// renewalsPerLease is how often a lock is renewed during a save. A save that
// needs a renewal counts as stalled.
const renewalsPerLease = 3

// hold is one update's hold on its lock.
type hold struct {
	lease Lease
	ctx   context.Context // never canceled, so that the lock is always released
	fence fence.Fence

	released atomic.Bool
	renewal  atomic.Pointer[time.Timer]
	linger   time.Duration // how long the lock is kept after the update
}

// save runs write, and keeps the lock for as long as the write may take effect.
func (h *hold) save(ctx context.Context, write func(context.Context) error) error {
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
	err = write(saveCtx)
	took := time.Since(start)
	if h.fence.Enforced() || took < interval && !unanswered(err) {
		return err
	}

	// The store's client may have given up on a copy of the write that has yet to land.
	h.linger = max(fence.SaveLeases*term-took, term)
	if err != nil {
		return err
	}
	if err := h.lease.Renew(h.ctx); err != nil {
		// It is not wrapped, because ErrLockLost promises that nothing was saved.
		return fmt.Errorf("storewrap: the save stalled and another update may have replaced it: %s", err.Error())
	}
	return nil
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

func (h *hold) release() {
	if h.linger > 0 {
		time.AfterFunc(h.linger, h.releaseNow)
		return
	}
	h.releaseNow()
}

func (h *hold) releaseNow() {
	h.released.Store(true)
	if renewal := h.renewal.Load(); renewal != nil {
		renewal.Stop()
	}
	h.lease.Release(h.ctx)
}
