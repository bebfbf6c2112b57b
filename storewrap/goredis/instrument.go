package goredis

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/storewrap"
)

// Instrument records the commands of any go-redis client, as [NewHook] does.
// A ClusterClient or Ring runs Watch on the client of one node, so Instrument
// also hooks their present and future nodes. Each command is recorded once.
//
// It sends nothing to Redis. Call it before other goroutines use the client.
func Instrument(client redis.UniversalClient, opts ...storewrap.Option) {
	hook := NewHook(opts...)
	client.AddHook(hook)
	sharded, ok := client.(shardedClient)
	if !ok {
		return
	}
	sharded.OnNewNode(func(node *redis.Client) { node.AddHook(hook) })
	// Under a context that has ended, a cluster lists the nodes that it knows, and
	// asks no server. It fails if it knows none, and then all are still to come.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = sharded.ForEachShard(ended, func(_ context.Context, node *redis.Client) error {
		node.AddHook(hook)
		return nil
	})
}

// shardedClient is a ClusterClient or a Ring.
type shardedClient interface {
	OnNewNode(func(*redis.Client))
	ForEachShard(context.Context, func(context.Context, *redis.Client) error) error
}
