package redistest

import (
	"context"
	"io"
	"sync"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/random"
)

// HeldReplica is a replica whose link a test can stall.
type HeldReplica struct {
	*Server
	primary *Server
	link    sync.Mutex
}

// StartHeldReplica runs a replica of primary, and returns once writes reach it.
func StartHeldReplica(t testing.TB, primary *Server) *HeldReplica {
	t.Helper()
	r := &HeldReplica{primary: primary}
	r.Server = StartReplica(t, Relay(t, primary, r.pass))
	return r
}

func (r *HeldReplica) pass(replica io.Writer, primary io.Reader) {
	var err error
	buffer := make([]byte, 64<<10)
	for err == nil {
		var n int
		n, err = primary.Read(buffer)
		r.link.Lock()
		_, _ = replica.Write(buffer[:n])
		r.link.Unlock()
	}
}

// Stall runs do while no write reaches the replica, and returns once it has caught up.
func (r *HeldReplica) Stall(t testing.TB, do func()) {
	t.Helper()
	r.link.Lock()
	do()
	r.link.Unlock()
	r.CatchUp(t)
}

// CatchUp returns once the replica has every write so far.
func (r *HeldReplica) CatchUp(t testing.TB) {
	t.Helper()
	ctx, channel := context.Background(), random.Text()
	subscription := r.Client(t).Subscribe(ctx, channel)
	defer subscription.Close()
	_, err := subscription.ReceiveTimeout(ctx, patience)
	if err == nil {
		r.primary.Client(t).Publish(ctx, channel, "")
		_, err = subscription.ReceiveTimeout(ctx, patience)
	}
	if err != nil {
		t.Fatal(err)
	}
}
