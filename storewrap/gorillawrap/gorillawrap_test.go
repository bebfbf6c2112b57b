package gorillawrap_test

import (
	"context"
	"encoding/gob"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/sessions"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap/gorillawrap"
)

var signingKey = []byte("a signing key for the tests only")

// browser keeps the cookie between requests.
type browser struct {
	t      *testing.T
	store  sessions.Store
	cookie *http.Cookie
}

// visit loads the session and, unless change is nil, changes and saves it.
func (b *browser) visit(change func(*sessions.Session)) diag.Line {
	b.t.Helper()
	recorder := capture.NewRecorder(nil, false)
	r, w := httptest.NewRequestWithContext(capture.NewContext(context.Background(), recorder), http.MethodPost, "/", nil), httptest.NewRecorder()
	if b.cookie != nil {
		r.AddCookie(b.cookie)
	}
	session, _ := b.store.Get(r, "app")
	if again, _ := b.store.Get(r, "app"); again != session {
		b.t.Error("the session was loaded twice")
	}
	if change != nil {
		if change(session); session.Save(r, w) == nil && session.Options.MaxAge > 0 {
			b.cookie = w.Result().Cookies()[0]
		}
	}
	return recorder.Line(nil)
}

func (b *browser) expect(want string, change func(*sessions.Session)) diag.Line {
	b.t.Helper()
	line := b.visit(change)
	if line.String() != want {
		b.t.Fatalf("got %v, want %s", line, want)
	}
	return line
}

func set(value any) func(*sessions.Session) {
	return func(s *sessions.Session) { s.Values["v"] = value }
}

func TestLifeOfASession(t *testing.T) {
	dir := t.TempDir()
	b := &browser{t: t, store: gorillawrap.Wrap(sessions.NewFilesystemStore(dir, signingKey))}
	first := b.expect("write(k1)=7B", set(1))
	second := b.expect("read(k1)=7B write(k1)=7B", set(2))
	if first[0].Key != second[0].Key || first[0].Value != second[0].Value || second[0].Value == second[1].Value {
		t.Errorf("keys or fingerprints are wrong in %+v and %+v", first, second)
	}
	b.expect("read(k1)=7B delete(k1)", func(s *sessions.Session) { s.Options.MaxAge = -1 })
	b.expect("read(k1)[miss]", nil)
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	b.expect("read(k1)[miss] write(k1)=7B[err]", set(3))
	b.cookie.Value = "expired"
	b.expect("read(k1)[miss,opaque]", nil)
}

type profile struct {
	Name   string
	Tags   []string
	Scores map[string]int
	Count  *int
	Seen   time.Time
	cache  int
}

func TestFingerprintSurvivesTheStore(t *testing.T) {
	gob.Register(profile{})
	b := &browser{t: t, store: gorillawrap.Wrap(sessions.NewFilesystemStore(t.TempDir(), signingKey))}
	saved := b.visit(func(s *sessions.Session) {
		s.Values["v"] = &profile{Name: "ada", Tags: []string{}, Scores: map[string]int{"a": 1, "b": 2}, Count: new(int), Seen: time.Now(), cache: 1}
		for i := range 20 {
			s.Values[i] = []byte{}
		}
		s.AddFlash("hello")
	})
	for range 10 {
		if loaded := b.visit(nil); saved[0].Value == 0 || loaded[0].Value != saved[0].Value {
			t.Fatalf("saved %+v, loaded %+v", saved, loaded)
		}
	}
	b.visit(set(complex(1, 2)))
	b.expect("read(k1)[opaque]", nil)
}

func TestCookieStoreIsOpaque(t *testing.T) {
	b := &browser{t: t, store: gorillawrap.Wrap(sessions.NewCookieStore(signingKey))}
	b.expect("write(k1)=7B[opaque]", set(1))
	if line := b.expect("read(k1)=7B[opaque] write(k1)=7B[opaque]", set(2)); line[0].Value != line[1].Value {
		t.Error("the fingerprint depends on a value under a key that anyone can guess")
	}
	b.expect("read(k1)=7B[opaque] write(k1)=5008B[err,opaque]", set(strings.Repeat("x", 5000)))
}

func TestHiddenIDMakesLoadsOpaque(t *testing.T) {
	b := &browser{t: t, store: gorillawrap.Wrap(struct{ sessions.Store }{sessions.NewFilesystemStore(t.TempDir(), signingKey)})}
	b.visit(set(1))
	b.expect("read(k1)=7B[opaque] write(k1)=7B", set(2))
}

func TestSessionFromNewSavesThroughTheWrapper(t *testing.T) {
	store := gorillawrap.Wrap(sessions.NewCookieStore(signingKey))
	session, err := store.New(httptest.NewRequest(http.MethodGet, "/", nil), "app")
	if err != nil || session.Store() != store || session.Name() != "app" || !session.IsNew {
		t.Errorf("New = %+v, %v", session, err)
	}
}
