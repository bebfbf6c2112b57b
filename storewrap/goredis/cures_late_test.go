package goredis_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

// The second server stands for a replica that never shows the request's write,
// so only the primary tells lag from a value that came back.
func TestBufferAsksThePrimary(t *testing.T) {
	primary, replica := redistest.Start(t).Client(t), redistest.Start(t).Client(t)
	store := storewrap.Wrap(goredis.NewStore(primary, goredis.ReadFrom(replica)), storewrap.WithBufferWindow(time.Hour))
	recorder := capture.NewRecorder(nil, false)
	defer recorder.Close()
	ctx := capture.NewContext(context.Background(), recorder)
	must(t, errors.Join(primary.Set(ctx, "k", "5", 0).Err(), replica.Set(ctx, "k", "5", 0).Err()))

	must(t, store.Write(ctx, "k", []byte("6"), 0))
	first, _, _ := store.Read(ctx, "k")
	must(t, primary.Set(ctx, "k", "5", 0).Err()) // as another instance would
	second, _, _ := store.Read(ctx, "k")
	if string(first) != "6" || string(second) != "5" {
		t.Errorf("read %q and then %q: %s", first, second, recorder.Line(nil))
	}
}

func TestSaveThatWasSentTwiceKeepsItsKeyLocked(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	link, direct := newNetwork(t, server), server.Client(t)
	limits := storewrap.LockLimits{Lease: time.Second}
	unfenced := storewrap.Funcs{
		ReadFunc: func(context.Context, string) ([]byte, bool, error) { return nil, false, nil },
		WriteFunc: func(ctx context.Context, key string, value []byte, ttl time.Duration) error {
			return link.Set(ctx, key, value, ttl).Err()
		},
	}
	link.on("<A>", func(func()) { time.Sleep(limits.Lease / 2) })
	must(t, storewrap.Update(ctx, unfenced, goredis.NewLocker(direct, "", limits), "k", 0, set("<A>")))
	if left := direct.PTTL(ctx, "lock:k").Val(); left < 10*limits.Lease {
		t.Errorf("the lock lasts only %v more", left)
	}
}
