package goredis_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

// network stands between a client and Redis, and mistreats one command.
type network struct {
	*redis.Client
	next atomic.Pointer[mishap]
}

// mishap befalls the first command that holds marker. It gets a function that
// delivers the command and awaits the answer. The client's connection then breaks.
type mishap struct {
	marker string
	befall func(deliver func())
}

func newNetwork(t *testing.T, server *redistest.Server) *network {
	n := new(network)
	n.Client = redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: func(_ context.Context, kind, addr string) (net.Conn, error) {
		conn, err := net.Dial(kind, addr)
		return &faultyConn{conn, n}, err
	}})
	t.Cleanup(func() { _ = n.Close() })
	return n
}

func (n *network) on(marker string, befall func(deliver func())) {
	n.next.Store(&mishap{marker, befall})
}

type faultyConn struct {
	net.Conn
	network *network
}

func (c *faultyConn) Write(p []byte) (int, error) {
	m := c.network.next.Load()
	if m == nil || !bytes.Contains(p, []byte(m.marker)) || !c.network.next.CompareAndSwap(m, nil) {
		return c.Conn.Write(p)
	}
	command := bytes.Clone(p)
	m.befall(func() {
		conn, err := net.Dial("tcp", c.RemoteAddr().String())
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		_, _ = conn.Write(command)
		answer := make([]byte, 64)
		if _, err := conn.Read(answer); err != nil || answer[0] == '-' {
			panic(fmt.Sprintf("the command did not run: %q, %v", answer, err))
		}
	})
	return len(p), c.Conn.(*net.TCPConn).CloseWrite() // Redis hangs up, and go-redis retries
}

func set(value string) func([]byte, bool) ([]byte, error) {
	return func([]byte, bool) ([]byte, error) { return []byte(value), nil }
}

func add(text string) func([]byte, bool) ([]byte, error) {
	return func(old []byte, _ bool) ([]byte, error) { return append(old, text...), nil }
}

// rekeyed is a user's own store on top of goredis.Store.
func rekeyed(store *goredis.Store) storewrap.Store {
	return storewrap.Funcs{
		ReadFunc: func(ctx context.Context, key string) ([]byte, bool, error) { return store.Read(ctx, "app:"+key) },
		WriteFunc: func(ctx context.Context, key string, value []byte, ttl time.Duration) error {
			return store.Write(ctx, "app:"+key, value, ttl)
		},
	}
}

func expectValue(t *testing.T, store storewrap.Store, key, want string) {
	t.Helper()
	if got, _, err := store.Read(context.Background(), key); string(got) != want {
		t.Errorf("%q holds %q, want %q (%v)", key, got, want, err)
	}
}

func TestLateCopyOfASaveIsRefused(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	link := newNetwork(t, server)
	for lockerName, locks := range map[string]storewrap.Locker{
		"in process":    storewrap.NewLocker(storewrap.LockLimits{}),
		"same Redis":    goredis.NewLocker(link, "", storewrap.LockLimits{}),
		"another Redis": goredis.NewLocker(redistest.Start(t).Client(t), "", storewrap.LockLimits{}),
	} {
		for storeName, store := range map[string]storewrap.Store{
			"wrapped": storewrap.Wrap(goredis.NewStore(link), storewrap.WithReadYourWrites()),
			"rekeyed": storewrap.Wrap(rekeyed(goredis.NewStore(link))),
		} {
			key := lockerName + storeName
			must(t, storewrap.Update(ctx, store, locks, key, 0, set("empty")))
			var late func()
			link.on("queued", func(deliver func()) { late = deliver })
			must(t, storewrap.Update(ctx, store, locks, key, 0, set("queued")))
			for range 20 { // the value is again the one that the late copy was built on
				must(t, storewrap.Update(ctx, store, locks, key, 0, set("empty")))
			}
			late()
			expectValue(t, store, key, "empty")
		}
	}
}

func TestSaveThatLostItsLock(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	link, direct := newNetwork(t, server), server.Client(t)
	here, there := goredis.NewStore(link), goredis.NewStore(direct)
	locks := goredis.NewLocker(link, "", storewrap.LockLimits{})
	overtake := func() { // as after a failover that forgot the lock
		must(t, direct.Del(ctx, "lock:k").Err())
		must(t, storewrap.Update(ctx, there, goredis.NewLocker(direct, "", storewrap.LockLimits{}), "k", 0, add("B")))
	}
	must(t, storewrap.Update(ctx, here, locks, "k", 0, set("")))

	link.on("<A>", func(deliver func()) { overtake(); deliver() })
	if err := storewrap.Update(ctx, here, locks, "k", 0, add("<A>")); !errors.Is(err, storewrap.ErrLockLost) {
		t.Errorf("a save that came too late returned %v", err)
	}
	expectValue(t, there, "k", "B")

	link.on("<A>", func(deliver func()) { deliver(); overtake() })
	must(t, storewrap.Update(ctx, here, locks, "k", 0, add("<A>")))
	expectValue(t, there, "k", "B<A>B")
}

func TestLockOutlastsTheSaveOfAStoreWithoutAFence(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	client, limits := server.Client(t), storewrap.LockLimits{Lease: 300 * time.Millisecond, Wait: time.Minute}
	store, second := goredis.NewStore(client), make(chan error, 1)
	own := storewrap.Funcs{ReadFunc: store.Read, WriteFunc: func(_ context.Context, key string, value []byte, ttl time.Duration) error {
		go func() {
			second <- storewrap.Update(ctx, store, goredis.NewLocker(client, "", limits), key, 0, add("B"))
		}()
		time.Sleep(4 * limits.Lease)
		return client.Set(ctx, key, value, ttl).Err()
	}}
	must(t, storewrap.Update(ctx, own, goredis.NewLocker(client, "", limits), "k", 0, add("A")))
	must(t, <-second)
	expectValue(t, store, "k", "AB")
}

func TestUpdateLoadsFromThePrimaryAndKeepsTheTTL(t *testing.T) {
	ctx, primary := context.Background(), redistest.Start(t).Client(t)
	store := goredis.NewStore(primary, goredis.ReadFrom(redistest.Start(t).Client(t))) // a replica that never catches up
	locks := storewrap.NewLocker(storewrap.LockLimits{})
	for ttl, want := range map[time.Duration]time.Duration{0: -1, time.Hour: time.Hour, -1: -2} {
		key := ttl.String()
		must(t, storewrap.Update(ctx, store, locks, key, 0, add("A")))
		must(t, storewrap.Update(ctx, store, locks, key, ttl, add("B")))
		if got := primary.TTL(ctx, key).Val(); got != want && got.Round(time.Hour) != want {
			t.Errorf("a TTL of %v became %v", ttl, got)
		}
	}
	expectValue(t, goredis.NewStore(primary), "0s", "AB")
}

func TestDeleteEndsAnUpdateAndLeavesNothing(t *testing.T) {
	ctx, client := context.Background(), redistest.Start(t).Client(t)
	store := goredis.NewStore(client)
	err := storewrap.Update(ctx, store, goredis.NewLocker(client, "", storewrap.LockLimits{}), "k", 0, func([]byte, bool) ([]byte, error) {
		return []byte("revived"), store.Delete(ctx, "k")
	})
	if keys := client.Keys(ctx, "*").Val(); !errors.Is(err, storewrap.ErrLockLost) || len(keys) > 0 {
		t.Errorf("Update returned %v and left %q", err, keys)
	}
}

func TestCuresOnACluster(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", testenv.FreePort(t), "--cluster-announce-ip", "127.0.0.1")
	node := server.Client(t)
	must(t, node.ClusterAddSlotsRange(ctx, 0, 16383).Err())
	testenv.Await(t, "the cluster", func() bool { return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}})
	defer client.Close()
	store, random := goredis.NewStore(client), rand.New(rand.NewPCG(1, 2))
	for range 150 {
		name := make([]byte, random.IntN(6))
		for i := range name {
			name[i] = "{}ab"[random.IntN(4)]
		}
		key, prefix := string(name), []string{"", "app:", "{app}:"}[random.IntN(3)]
		must(t, storewrap.Update(ctx, store, goredis.NewLocker(client, prefix, storewrap.LockLimits{}), key, 0, set(key)))
		expectValue(t, store, key, key)
		must(t, store.Delete(ctx, key))
		outbox := goredis.NewOutbox(client, prefix, 0)
		must(t, outbox.Put(ctx, "s"+key, key, name))
		expectTake(t, outbox, "s"+key, key, true)
	}
}

func expectTake(t *testing.T, outbox storewrap.Outbox, session, id string, want bool) {
	t.Helper()
	if _, found, err := outbox.Take(context.Background(), session, id); found != want || err != nil {
		t.Errorf("Take(%q, %q) found %v, want %v (%v)", session, id, found, want, err)
	}
}

func TestOutboxSurvivesRetries(t *testing.T) {
	ctx, server := context.Background(), redistest.Start(t)
	link := newNetwork(t, server)
	outbox, other := goredis.NewOutbox(link, "", 0), goredis.NewOutbox(server.Client(t), "", 0)
	put := func(id string) { must(t, outbox.Put(ctx, "s", id, []byte("reply"))) }
	put("warm") // Redis now knows the scripts
	expectTake(t, outbox, "s", "warm", true)

	for _, marker := range []string{"outbox:", "reply"} { // Take's first command, and its last
		put("lost answer")
		link.on(marker, func(deliver func()) { deliver() })
		expectTake(t, outbox, "s", "lost answer", true)
		expectTake(t, outbox, "s", "lost answer", false)
	}

	var late func()
	link.on("outbox:", func(deliver func()) { late = deliver })
	expectTake(t, outbox, "s", "late poll", false)
	put("late poll")
	late()
	expectTake(t, outbox, "s", "late poll", true)

	link.on("reply", func(deliver func()) { deliver(); expectTake(t, other, "s", "repeated put", true) })
	put("repeated put")
	expectTake(t, outbox, "s", "repeated put", false)
}

func TestOutboxRefusesAnEmptySession(t *testing.T) {
	ctx := context.Background()
	for _, outbox := range []storewrap.Outbox{storewrap.NewOutbox(0), goredis.NewOutbox(redistest.Start(t).Client(t), "", 0)} {
		putErr := outbox.Put(ctx, "", "1", []byte("reply"))
		_, found, takeErr := outbox.Take(ctx, "", "1")
		if found || !errors.Is(putErr, storewrap.ErrNoSession) || !errors.Is(takeErr, storewrap.ErrNoSession) {
			t.Errorf("%T: found %v, %v, %v", outbox, found, putErr, takeErr)
		}
	}
}
