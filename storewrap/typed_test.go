package storewrap_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

type cart struct {
	Items   []string
	Version int
}

type about = storewrap.Typed[*cart]

var (
	byContent = about{Content: func(c *cart) any { return c.Items }}
	byVersion = about{Version: func(c *cart) any { return c.Version }}
)

type serverError string

func (e serverError) Error() string    { return "relation does not exist, or a conflict" }
func (e serverError) SQLState() string { return string(e) }

func TestTypedErrors(t *testing.T) {
	own := errors.New("nope")
	for _, tc := range []struct {
		err   error
		about about
		want  string // for a load, a save and a delete that all return err
	}{
		{nil, about{}, "read(id)[miss] write(id)[opaque] delete(id)"},
		{fmt.Errorf("cart: %w", sql.ErrNoRows), about{NotFound: own}, "read(id)[miss] delete(id)"},
		{own, about{NotFound: own}, "read(id)[miss] delete(id)"},
		{own, about{Conflict: own}, "read(id)[miss,opaque] delete(id)[err]"},
		{own, about{}, "read(id)[miss,opaque] write(id)[opaque] delete(id)[err]"},
		{own, byVersion, "read(id)[miss,opaque] write(id)[err] delete(id)[err]"},
		{errors.New("no such table: carts"), about{}, "read(id)[err] write(id)[err,opaque] delete(id)[err]"},
		{redis.Nil, byVersion, "read(id)[miss] write(id)[err] delete(id)"},
		{redis.TxFailedErr, byVersion, "read(id)[miss,opaque] delete(id)[err]"},
		{errors.New("Cart Not Found"), about{}, "read(id)[miss] write(id)[opaque] delete(id)"},
		{errors.New("table not found"), about{NotFound: own}, "read(id)[err] write(id)[opaque] delete(id)[err]"},
		{errors.New("version conflict"), about{}, "read(id)[miss,opaque] delete(id)[err]"},
		{errors.New("dial tcp: no such host"), about{}, "read(id)[err] write(id)[err,opaque] delete(id)[err]"},
		{syscall.ECONNRESET, about{}, "read(id)[err] write(id)[err,opaque] delete(id)[err]"},
		{serverError("42P01"), about{}, "read(id)[err] write(id)[err,opaque] delete(id)[err]"},
		{serverError("40001"), about{}, "read(id)[err] delete(id)[err]"},
	} {
		r := newRequest(t)
		store := storewrap.WrapTyped(storewrap.TypedFuncs[*cart]{
			LoadFunc:   func(context.Context, string) (*cart, error) { return nil, tc.err },
			SaveFunc:   func(context.Context, string, *cart) error { return tc.err },
			DeleteFunc: func(context.Context, string) error { return tc.err },
		}, tc.about)
		_, loaded := store.Load(r.ctx, session)
		for _, err := range []error{loaded, store.Save(r.ctx, session, new(cart)), store.Delete(r.ctx, session)} {
			if !errors.Is(err, tc.err) {
				t.Errorf("%v came back as %v", tc.err, err)
			}
		}
		if got := r.Line(nil).String(); got != tc.want {
			t.Errorf("%v:\n got %s\nwant %s", tc.err, got, tc.want)
		}
	}
}

// With no function, the wrapper must not touch a value, which others may be changing.
func TestTypedDefaultLeavesASharedValueAlone(t *testing.T) {
	shared := map[int]int{}
	store := storewrap.WrapTyped(storewrap.TypedFuncs[map[int]int]{
		LoadFunc: func(context.Context, string) (map[int]int, error) { return shared, nil },
		SaveFunc: func(context.Context, string, map[int]int) error { return nil },
	}, storewrap.Typed[map[int]int]{})
	var writer sync.WaitGroup
	writer.Add(1)
	go func() {
		defer writer.Done()
		for i := range 10_000 {
			shared[i%100]++
		}
	}()
	r := newRequest(t)
	value, _ := store.Load(r.ctx, session)
	_ = store.Save(r.ctx, session, value)
	writer.Wait()
	r.expectHeader("read(id)[opaque] write(id)[opaque]")
}

func TestTypedSurvivesAFunctionThatPanics(t *testing.T) {
	r := newRequest(t)
	if err := storewrap.WrapTyped(newCarts(0), about{Content: func(c *cart) any { return c.Items[1] }}).Save(r.ctx, session, new(cart)); err != nil {
		t.Fatal(err)
	}
	r.expectHeader("write(id)[opaque]")
}

// bump is who gives a saved cart its next version.
type bump int

const (
	inPlace    bump = iota // Save adds one to the caller's value
	returned               // the store counts, and puts the result in the caller's value
	inDatabase             // the store counts, and keeps the result to itself
)

// carts keeps every version, so that it can lag.
type carts struct {
	bump    bump
	history map[string][]cart
	lag     int
}

func newCarts(b bump) *carts { return &carts{bump: b, history: map[string][]cart{}} }

func (s *carts) Load(_ context.Context, id string) (*cart, error) {
	c := s.history[id][len(s.history[id])-1-s.lag]
	c.Items = slices.Clone(c.Items)
	return &c, nil
}

func (s *carts) Save(_ context.Context, id string, c *cart) error {
	next := 7_000_001 + len(s.history[id])
	switch s.bump {
	case inPlace:
		next = max(c.Version, 7_000_000) + 1
		c.Version = next
	case returned:
		c.Version = next
	case inDatabase:
	}
	s.history[id] = append(s.history[id], cart{slices.Clone(c.Items), next})
	return nil
}

// shop runs requests on one cart.
type shop struct {
	inner *carts
	store storewrap.TypedStore[*cart]
	serve func(func(context.Context))
	id    string
}

// add runs meanwhile between its load and its save.
func (s shop) add(item string, meanwhile func()) {
	s.serve(func(ctx context.Context) {
		c, _ := s.store.Load(ctx, s.id)
		meanwhile()
		c.Items = append(c.Items, "secret-"+item)
		_ = s.store.Save(ctx, s.id, c)
	})
}

func (s shop) look() { s.serve(func(ctx context.Context) { _, _ = s.store.Load(ctx, s.id) }) }

func TestTypedVerdicts(t *testing.T) {
	nothing := func() {}
	runs := []func(shop){
		func(s shop) { s.add("a", nothing) },
		func(s shop) {
			s.add("a", nothing)
			s.inner.lag = 1
			s.look()
			s.inner.lag = 0
		},
		func(s shop) { s.add("a", func() { s.add("b", nothing) }) },
	}
	seen, unseen := [3]string{"ok", "confirmed stale-read", "confirmed lost-update"}, [3]string{"unknown", "unknown", "unknown"}
	for _, tc := range []struct {
		name  string
		about about
		bump  bump
		carts int
		want  [3]string // when healthy, lagging and racing
	}{
		{"content, in place", byContent, inPlace, 2, seen},
		{"content, in the database", byContent, inDatabase, 2, seen},
		{"version, returned", byVersion, returned, 2, seen},
		{"version, in place", byVersion, inPlace, 2, [3]string{seen[0], seen[1], "suspected lost-update"}},
		{"version, in the database", byVersion, inDatabase, 4, unseen},
		{"all of it, in the database", about{Content: func(c *cart) any { return c }}, inDatabase, 4, [3]string{"unknown", "suspected stale-read", "suspected lost-update"}},
		{"no function", about{}, inPlace, 4, unseen},
		{"no function, one cart", about{}, inPlace, 1, unseen},
	} {
		for i, run := range runs {
			spans, inner := spantest.New(t), newCarts(tc.bump)
			s := shop{inner: inner, store: storewrap.WrapTyped(inner, tc.about, storewrap.WithTracerProvider(spans.Provider))}
			s.serve = func(do func(context.Context)) {
				httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					do(r.Context())
					w.Header().Set("Content-Type", "application/json")
					fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
				}), httpmw.WithTracerProvider(spans.Provider)).ServeHTTP(httptest.NewRecorder(),
					httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)))
			}
			for n := range tc.carts {
				s.id = fmt.Sprint("secret-cart-", n)
				s.serve(func(ctx context.Context) { _ = s.store.Save(ctx, s.id, new(cart)) })
				for range 2 {
					run(s)
					s.look()
				}
			}
			if got := gist(spans.Analyze(t)); got != tc.want[i] {
				t.Errorf("%s, run %d: got %s, want %s", tc.name, i, got, tc.want[i])
			}
			if text := string(spans.OTLP(t)); strings.Contains(text, "secret-") || strings.Contains(text, `"700000`) {
				t.Errorf("%s: a value or a version is in a span", tc.name)
			}
		}
	}
}

// gist lists a report's findings, or else gives its verdict.
func gist(r *analyzer.Report) string {
	var found []string
	for _, f := range r.Findings {
		found = append(found, fmt.Sprint(f.Confidence, " ", f.Kind))
	}
	if found == nil {
		return fmt.Sprint(r.Verdict)
	}
	return strings.Join(found, ", ")
}

func BenchmarkTyped(b *testing.B) {
	value := &cart{Items: slices.Repeat([]string{strings.Repeat("x", 420)}, 100)}
	for name, about := range map[string]about{"none": {}, "version": byVersion, "content": byContent} {
		b.Run(name, func(b *testing.B) {
			store := storewrap.WrapTyped(storewrap.TypedFuncs[*cart]{SaveFunc: func(context.Context, string, *cart) error { return nil }}, about)
			for range b.N {
				_ = store.Save(context.Background(), session, value)
			}
		})
	}
}
