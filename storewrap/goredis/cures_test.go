package goredis_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStore(t *testing.T) {
	ctx, client := context.Background(), redistest.Start(t).Client(t)
	store := goredis.NewStore(client)
	expect := func(want string, wantFound bool) {
		t.Helper()
		value, found, err := store.Read(ctx, "k")
		exists, existsErr := store.Exists(ctx, "k")
		must(t, errors.Join(err, existsErr))
		if string(value) != want || found != wantFound || exists != wantFound {
			t.Fatalf("read %q, found %v, exists %v; want %q, %v", value, found, exists, want, wantFound)
		}
	}
	expect("", false)
	must(t, store.Write(ctx, "k", nil, 0))
	expect("", true)
	must(t, store.Delete(ctx, "k"))
	expect("", false)
	must(t, store.Write(ctx, "k", []byte("v"), time.Hour))
	expect("v", true)
	if ttl := client.TTL(ctx, "k").Val(); ttl <= 0 {
		t.Errorf("TTL = %v", ttl)
	}
	must(t, store.Write(ctx, "k", []byte("late"), -1)) // go-redis reads -1 as KEEPTTL
	expect("", false)
}

func TestStoreReadsFromReplica(t *testing.T) {
	ctx, primary := context.Background(), redistest.Start(t)
	replica := redistest.StartReplica(t, primary).Client(t)
	store := goredis.NewStore(primary.Client(t), goredis.ReadFrom(replica))
	must(t, store.Write(ctx, "k", []byte("old"), 0))
	testenv.Await(t, "the write", func() bool { return replica.Get(ctx, "k").Val() == "old" })
	must(t, replica.Do(ctx, "replicaof", "no", "one").Err())
	must(t, store.Write(ctx, "k", []byte("new"), 0))
	if value, _, err := store.Read(ctx, "k"); string(value) != "old" {
		t.Errorf("read %q, %v; want the replica's value", value, err)
	}
}

func TestLockerExcludesAcrossInstances(t *testing.T) {
	const contenders, rounds = 48, 4
	server := redistest.Start(t)
	store := goredis.NewStore(server.Client(t))
	limits := storewrap.LockLimits{Lease: time.Minute, Wait: time.Minute}
	instances := []storewrap.Locker{goredis.NewLocker(server.Client(t), "", limits), goredis.NewLocker(server.Client(t), "", limits)}
	var group sync.WaitGroup
	for i := range contenders {
		group.Add(1)
		go func() {
			defer group.Done()
			for range rounds {
				err := storewrap.Update(context.Background(), store, instances[i%2], "k", 0, func(order []byte, _ bool) ([]byte, error) {
					return strconv.AppendInt(order, int64(i%2), 10), nil
				})
				if err != nil {
					t.Error(err)
				}
			}
		}()
	}
	group.Wait()
	order, _, err := store.Read(context.Background(), "k")
	if len(order) != contenders*rounds {
		t.Fatalf("%d of %d updates survived, %v", len(order), contenders*rounds, err)
	}
	t.Logf("order of the instances: %s", order)
}

func TestLockerDoesNotStarveAnInstance(t *testing.T) {
	server := redistest.Start(t)
	limits := storewrap.LockLimits{Lease: time.Minute, Wait: time.Minute}
	busy, quiet := goredis.NewLocker(server.Client(t), "", limits), goredis.NewLocker(server.Client(t), "", limits)
	ctx, stop := context.WithCancel(context.Background())
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	var turns atomic.Int64
	for range 24 {
		group.Add(1)
		go func() {
			defer group.Done()
			for ctx.Err() == nil {
				if lease, err := busy.Lock(ctx, "k"); err == nil {
					turns.Add(1)
					time.Sleep(5 * time.Millisecond)
					lease.Release(context.Background())
				}
			}
		}()
	}
	testenv.Await(t, "the busy instance", func() bool { return turns.Load() > 0 })
	for range 10 {
		lease, err := quiet.Lock(ctx, "k")
		must(t, err)
		lease.Release(ctx)
	}
	t.Logf("the busy instance had %d turns", turns.Load())
}

func TestLockerWaitIsBounded(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	limits := storewrap.LockLimits{Lease: time.Hour, Wait: 20 * time.Millisecond}
	here, there := goredis.NewLocker(server.Client(t), "", limits), goredis.NewLocker(server.Client(t), "", limits)
	lease, err := here.Lock(ctx, "k")
	must(t, err)
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	for _, locker := range []storewrap.Locker{here, there} {
		if _, err := locker.Lock(ctx, "k"); !errors.Is(err, storewrap.ErrLockTimeout) {
			t.Errorf("Lock = %v, want a timeout", err)
		}
		if _, err := locker.Lock(canceled, "k"); !errors.Is(err, context.Canceled) {
			t.Errorf("Lock = %v, want the cancellation", err)
		}
	}
	_, err = there.Lock(ctx, "another")
	must(t, err)
	must(t, lease.Renew(ctx))
	lease.Release(ctx)
	_, err = there.Lock(ctx, "k")
	must(t, err)
}

func TestLockerOutlivesDeadHolder(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	dead, err := goredis.NewLocker(server.Client(t), "", storewrap.LockLimits{Lease: 200 * time.Millisecond}).Lock(ctx, "k")
	must(t, err)
	heir, err := goredis.NewLocker(server.Client(t), "", storewrap.LockLimits{Lease: time.Hour}).Lock(ctx, "k")
	must(t, err)
	if err := dead.Renew(ctx); !errors.Is(err, storewrap.ErrLockLost) {
		t.Errorf("Renew = %v, want ErrLockLost", err)
	}
	dead.Release(ctx)
	must(t, heir.Renew(ctx))
}

func TestLockerReportsRefusal(t *testing.T) {
	client := redistest.Start(t, "--maxmemory", "1").Client(t)
	_, err := goredis.NewLocker(client, "", storewrap.LockLimits{}).Lock(context.Background(), "k")
	if err == nil || errors.Is(err, storewrap.ErrLockTimeout) {
		t.Errorf("Lock = %v, want the server's error", err)
	}
}

func TestOutboxHandsEachReplyToOneTaker(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	boxes := []storewrap.Outbox{goredis.NewOutbox(server.Client(t), "", 0), goredis.NewOutbox(server.Client(t), "", 0)}
	addresses := [][2]string{{"a:b", "c"}, {"a", "b:c"}, {"a", "1"}, {"b", "1"}}
	for i, to := range addresses {
		must(t, boxes[0].Put(ctx, to[0], to[1], []byte{byte(i)}))
	}
	var group sync.WaitGroup
	var taken atomic.Int64
	for n := range 48 {
		group.Add(1)
		go func() {
			defer group.Done()
			i := n / 2 % len(addresses)
			reply, found, err := boxes[n%2].Take(ctx, addresses[i][0], addresses[i][1])
			if err != nil || found && int(reply[0]) != i {
				t.Errorf("%v took %v, %v", addresses[i], reply, err)
			}
			if found {
				taken.Add(1)
			}
		}()
	}
	group.Wait()
	if int(taken.Load()) != len(addresses) {
		t.Errorf("%d replies were taken, want %d", taken.Load(), len(addresses))
	}
}

func TestOutboxExpires(t *testing.T) {
	ctx, client := context.Background(), redistest.Start(t).Client(t)
	must(t, goredis.NewOutbox(client, "", 10*time.Millisecond).Put(ctx, "s", "1", []byte("reply")))
	testenv.Await(t, "the reply to expire", func() bool { return client.DBSize(ctx).Val() == 0 })
}
