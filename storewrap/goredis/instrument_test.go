package goredis_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

// expectEachCallOnce sends every kind of batch, on enough keys to reach each node.
func expectEachCallOnce(t *testing.T, client redis.UniversalClient) {
	t.Helper()
	for i := range 24 {
		key := fmt.Sprint("cart:", i)
		save := func(ctx context.Context, value string) func(redis.Pipeliner) error {
			return func(p redis.Pipeliner) error { return p.Set(ctx, key, value, 0).Err() }
		}
		got := record(func(ctx context.Context) {
			must(t, client.Set(ctx, key, "1", 0).Err())
			must(t, client.Watch(ctx, func(tx *redis.Tx) error {
				tx.Get(ctx, key)
				_, err := tx.TxPipelined(ctx, save(ctx, "22"))
				return err
			}, key))
			_, plain := client.Pipelined(ctx, save(ctx, "333"))
			_, multi := client.TxPipelined(ctx, save(ctx, "4444"))
			must(t, errors.Join(plain, multi, client.Get(ctx, key).Err()))
		})
		if want := "write(k1)=1B read(k1)=1B write(k1)=2B write(k1)=3B write(k1)=4B read(k1)=4B"; got.String() != want {
			t.Fatalf("%s:\n got %v\nwant %s", key, got, want)
		}
	}
}

func TestInstrumentCluster(t *testing.T) {
	addrs := redistest.StartCluster(t)
	newClient := func(t *testing.T) *redis.ClusterClient {
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs[:1]})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	t.Run("new", func(t *testing.T) {
		var dials atomic.Int32
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}})
		defer client.Close()
		goredis.Instrument(client)
		if n := dials.Load(); n != 0 {
			t.Errorf("Instrument opened %d connections", n)
		}
		expectEachCallOnce(t, client)
	})
	t.Run("already connected", func(t *testing.T) {
		client := newClient(t)
		must(t, client.Ping(context.Background()).Err())
		goredis.Instrument(client)
		expectEachCallOnce(t, client)
	})
	t.Run("beside a hook on each node", func(t *testing.T) {
		client, hook := newClient(t), goredis.NewHook()
		client.OnNewNode(func(node *redis.Client) { node.AddHook(hook) })
		goredis.Instrument(client)
		expectEachCallOnce(t, client)
	})
	t.Run("redirected", func(t *testing.T) {
		client := redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: addrs[0]}}}}, nil
		}})
		defer client.Close()
		goredis.Instrument(client)
		expectEachCallOnce(t, client)
	})
}

func TestInstrumentRing(t *testing.T) {
	addrs := map[string]string{"a": redistest.Start(t).Addr, "b": redistest.Start(t).Addr}
	ring := redis.NewRing(&redis.RingOptions{Addrs: addrs})
	defer ring.Close()
	goredis.Instrument(ring)
	expectEachCallOnce(t, ring)
	ring.SetAddrs(map[string]string{"a": addrs["a"], "c": redistest.Start(t).Addr})
	expectEachCallOnce(t, ring)
}

func TestInstrumentClient(t *testing.T) {
	client := redistest.Start(t).Client(t)
	goredis.Instrument(client)
	expectEachCallOnce(t, client)
}
