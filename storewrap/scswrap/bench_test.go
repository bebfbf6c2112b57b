package scswrap_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/alexedwards/scs/v2/memstore"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap/scswrap"
)

// BenchmarkLoadAndSave times one request's session in scs's memory store.
func BenchmarkLoadAndSave(b *testing.B) {
	bare := memstore.NewWithCleanupInterval(0)
	for _, size := range []int{142, 42533} {
		for name, store := range map[string]scs.Store{"bare": bare, "wrapped": scswrap.Wrap(bare)} {
			b.Run(fmt.Sprint(size, "B/", name), func(b *testing.B) {
				manager := &scs.SessionManager{Store: store, Codec: scs.GobCodec{}, Lifetime: time.Hour}
				value, token := make([]byte, size), ""
				b.ResetTimer()
				for range b.N {
					ctx, err := manager.Load(capture.NewContext(context.Background(), capture.NewRecorder(capture.Process(), false)), token)
					if err == nil {
						manager.Put(ctx, "state", value)
						token, _, err = manager.Commit(ctx)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
