package redistest

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// StartCluster runs a cluster of three primaries, and returns their addresses once it serves every slot.
func StartCluster(t testing.TB) []string {
	t.Helper()
	const nodes, slots = 3, 16384
	ctx := context.Background()
	var servers []*Server
	var addrs, buses []string
	for i := range nodes {
		bus := testenv.FreePort(t)
		server := Start(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		client := server.Client(t)
		commands := [][]any{{"cluster", "addslotsrange", i * slots / nodes, (i+1)*slots/nodes - 1}, {"cluster", "set-config-epoch", i + 1}}
		for j, addr := range addrs {
			host, port, _ := net.SplitHostPort(addr)
			commands = append(commands, []any{"cluster", "meet", host, port, buses[j]})
		}
		for _, command := range commands {
			if err := client.Do(ctx, command...).Err(); err != nil {
				t.Fatalf("%v: %v", command, err)
			}
		}
		servers, addrs, buses = append(servers, server), append(addrs, server.Addr), append(buses, bus)
	}
	for _, server := range servers {
		client := server.Client(t)
		testenv.Await(t, "the cluster", func() bool { return strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	}
	return addrs
}
