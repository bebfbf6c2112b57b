package goredis_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

// BenchmarkLoadAndSave times one request's GET and SET on a real server.
func BenchmarkLoadAndSave(b *testing.B) {
	const key = "session"
	server := redistest.Start(b)
	bare, hooked := server.Client(b), server.Client(b)
	hooked.AddHook(goredis.NewHook())
	store, locks := storewrap.Wrap(goredis.NewStore(bare)), goredis.NewLocker(bare, "bench:", storewrap.LockLimits{})
	for _, size := range []int{142, 42533} {
		value := make([]byte, size)
		through := func(client *redis.Client) func(context.Context) error {
			return func(ctx context.Context) error {
				client.Get(ctx, key)
				return client.Set(ctx, key, value, time.Hour).Err()
			}
		}
		for name, request := range map[string]func(context.Context) error{
			"bare": through(bare), "hook": through(hooked),
			"locked": func(ctx context.Context) error {
				return storewrap.Update(ctx, store, locks, key, time.Hour, func([]byte, bool) ([]byte, error) { return value, nil })
			},
		} {
			b.Run(fmt.Sprint(size, "B/", name), func(b *testing.B) {
				b.ReportAllocs()
				b.ResetTimer()
				for range b.N {
					if err := request(capture.NewContext(context.Background(), capture.NewRecorder(capture.Process(), false))); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
