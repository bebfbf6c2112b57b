package storewrap_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

func ExampleWithReadYourWrites() {
	sessions := lagging(newMemory()) // its replica keeps answering "old"
	for _, store := range []storewrap.Store{
		storewrap.Wrap(sessions),
		storewrap.Wrap(sessions, storewrap.WithReadYourWrites()),
	} {
		handler := httpmw.NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			ctx, id := r.Context(), r.Header.Get("Mcp-Session-Id")
			_, _, _ = store.Read(ctx, id)
			_ = store.Write(ctx, id, make([]byte, 42533), time.Hour)
			_, _, _ = store.Read(ctx, id)
		}))
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", nil)
		r.Header.Set("Mcp-Session-Id", "abc")
		handler.ServeHTTP(w, r)
		fmt.Println(w.Header().Get("X-Mcp-Diag"))
	}
	// Output:
	// read(id)=3B write(id)=42533B read(id)=3B[stale]
	// read(id)=3B write(id)=42533B read(id)=42533B[buf]
}

func ExampleFuncs() {
	var sessions sync.Map
	store := storewrap.Wrap(storewrap.Funcs{
		ReadFunc: func(_ context.Context, key string) ([]byte, bool, error) {
			value, _ := sessions.Load(key)
			text, found := value.(string)
			return []byte(text), found, nil
		},
		WriteFunc: func(_ context.Context, key string, value []byte, _ time.Duration) error {
			sessions.Store(key, string(value))
			return nil
		},
	})
	_ = store.Write(context.Background(), "abc", []byte("hello"), 0)
	value, found, err := store.Read(context.Background(), "abc")
	fmt.Println(string(value), found, err)
	// Output: hello true <nil>
}

func ExampleUpdate() {
	ctx, store, locks := context.Background(), storewrap.Wrap(newMemory()), storewrap.NewLocker(storewrap.LockLimits{})
	var requests sync.WaitGroup
	for range 5 {
		requests.Add(1)
		go func() {
			defer requests.Done()
			err := storewrap.Update(ctx, store, locks, "abc", time.Hour, func(value []byte, _ bool) ([]byte, error) {
				return append(value, '*'), nil
			})
			if err != nil {
				log.Print(err)
			}
		}()
	}
	requests.Wait()
	value, _, _ := store.Read(ctx, "abc")
	fmt.Println(string(value))
	// Output: *****
}

func ExampleNewOutbox() {
	ctx, outbox := context.Background(), storewrap.NewOutbox(time.Minute)
	_ = outbox.Put(ctx, "abc", "1", []byte("first reply"))
	_ = outbox.Put(ctx, "abc", "2", []byte("second reply"))
	reply, _, _ := outbox.Take(ctx, "abc", "2")
	fmt.Println(string(reply))
	// Output: second reply
}

func ExampleWrapTyped() {
	type Cart struct{ Items []string }
	rows := map[string]Cart{}
	errNoCart := errors.New("no cart")
	inner := storewrap.TypedFuncs[Cart]{ // or any type with Load and Save
		LoadFunc: func(_ context.Context, id string) (Cart, error) {
			if cart, found := rows[id]; found {
				return cart, nil
			}
			return Cart{}, errNoCart
		},
		SaveFunc: func(_ context.Context, id string, cart Cart) error {
			rows[id] = cart
			return nil
		},
	}

	carts := storewrap.WrapTyped(inner, storewrap.Typed[Cart]{
		Content:  func(c Cart) any { return c.Items },
		NotFound: errNoCart,
	})

	_ = carts.Save(context.Background(), "ann", Cart{Items: []string{"pear"}})
	fmt.Println(carts.Load(context.Background(), "ann"))
	// Output: {[pear]} <nil>
}
