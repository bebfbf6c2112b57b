package gorillawrap_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gorilla/securecookie"
	"github.com/gorilla/sessions"

	"github.com/mcpdiag/mcpdiag/storewrap/gorillawrap"
)

// BenchmarkLoadAndSave times one request's session in gorilla's file store.
func BenchmarkLoadAndSave(b *testing.B) {
	bare := sessions.NewFilesystemStore(b.TempDir(), securecookie.GenerateRandomKey(32))
	bare.MaxLength(0)
	for _, size := range []int{142, 42533} {
		for name, store := range map[string]sessions.Store{"bare": bare, "wrapped": gorillawrap.Wrap(bare)} {
			b.Run(fmt.Sprint(size, "B/", name), func(b *testing.B) {
				value, cookie := strings.Repeat("x", size), ""
				b.ResetTimer()
				for range b.N {
					r, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
					r.Header.Set("Cookie", cookie)
					session, err := store.Get(r, "app")
					if err == nil {
						session.Values["state"] = value
						err = session.Save(r, w)
					}
					if cookie, _, _ = strings.Cut(w.Header().Get("Set-Cookie"), ";"); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
