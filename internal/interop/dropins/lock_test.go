package dropins

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// A lock that is left behind outlasts the test.
const longLease = `{"lease":3600}`

func locked(t *testing.T, s stack, lock string) (client, *redis.Client) {
	primary := redistest.Start(t)
	return connect(t, s.start(t, setup{primary: primary, lock: lock})), primary.Client(t)
}

// hold returns once the tool "hold" has loaded the session. That tool saves when release is called.
func hold(t *testing.T, c client, admin *redis.Client) (release func() reply) {
	done := make(chan reply, 1)
	go func() { done <- c.call("hold") }()
	if err := admin.BLPop(t.Context(), patience, "entered").Err(); err != nil {
		t.Fatal(err)
	}
	return func() reply {
		admin.RPush(t.Context(), "gate", "")
		return <-done
	}
}

func awaitNoLock(t *testing.T, admin *redis.Client) {
	t.Helper()
	testenv.Await(t, "the lock's release", func() bool { return len(admin.Keys(t.Context(), "mcpdiag:lock:*").Val()) == 0 })
}

func TestLockLetsElicitationThrough(t *testing.T) {
	each(t, []stack{php, fastMCP, sdk}, func(t *testing.T, s stack) {
		c, admin := locked(t, s, longLease)
		response, err := c.open(c.toolCall("ask", "{}"))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		stream := bufio.NewReader(response.Body)
		question := awaitQuestion(t, stream)

		// The client may make other calls before it answers. A stream that polls the session must not undo them.
		const workers, calls = 4, 25
		var wg sync.WaitGroup
		for range workers {
			wg.Go(func() {
				for range calls {
					if r := c.call("add"); r.status != http.StatusOK {
						t.Errorf("%+v", r)
					}
				}
			})
		}
		wg.Wait()

		if r := c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"decline"}}`, question)); r.status != http.StatusAccepted {
			t.Errorf("the answer got %+v", r)
		}
		if rest, err := io.ReadAll(stream); err != nil || !(reply{body: string(rest)}).says("decline") {
			t.Errorf("%v: %s", err, rest)
		}
		c.want("add", strconv.Itoa(workers*calls+1))
		awaitNoLock(t, admin)
	})
}

func TestLockWaitIsBounded(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		c, admin := locked(t, s, `{"wait":0.3,"lease":3600}`)
		release := hold(t, c, admin)
		r := c.post(`{"jsonrpc":"2.0","id":"waiter","method":"tools/list"}`)
		if r.status != http.StatusServiceUnavailable || !strings.Contains(r.body, `"waiter"`) || !strings.Contains(r.body, "still running") {
			t.Errorf("%+v", r)
		}
		if keys := admin.Keys(t.Context(), "mcpdiag:lock:*").Val(); len(keys) != 1 || strings.Contains(keys[0], c.session()) {
			t.Errorf("the locks are %v", keys)
		}
		connect(t, c.endpoint).want("add", "1")
		if s != php { // the PHP SDK saves the session for these too
			for _, body := range []string{c.request("ping", "{}"), `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`, `{"jsonrpc":"2.0","id":99,"result":{}}`} {
				if r := c.post(body); r.status/100 != 2 {
					t.Errorf("%s: %+v", body, r)
				}
			}
		}
		if r := release(); !r.says("1") {
			t.Errorf("the holder got %+v", r)
		}
		awaitNoLock(t, admin)
	})
}

func TestLockIsReleasedAfterAFailure(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		c, admin := locked(t, s, longLease)
		for i, tool := range map[stack][]string{php: {"throw", "exit", "exhaust"}, sdk: {"throw"}}[s] {
			if r := c.call(tool); r.status != http.StatusInternalServerError && !strings.Contains(r.body, `"isError":true`) {
				t.Errorf("%s did not fail: %+v", tool, r)
			}
			c.want("add", strconv.Itoa(i+1))
		}

		// A full Redis refuses the lock.
		admin.ConfigSet(t.Context(), "maxmemory", "1")
		if r := c.call("add"); r.status != http.StatusServiceUnavailable || !strings.Contains(r.body, "lock is unavailable") {
			t.Errorf("%+v", r)
		}
		awaitNoLock(t, admin)
	})
}

func TestHolderThatOutlastsItsLease(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		c, admin := locked(t, s, `{"lease":0.2}`)
		release := hold(t, c, admin)
		awaitNoLock(t, admin)
		if r := release(); !r.says("1") {
			t.Errorf("nobody overtook it, and it got %+v", r)
		}

		release = hold(t, c, admin)
		c.want("add", "2")
		c.want("add", "3")
		if r := release(); !strings.Contains(r.body, "session lock") {
			t.Errorf("it was overtaken, and it got %+v", r)
		}
		c.want("add", "4")
	})
}

func TestToolThatOutlivesItsClient(t *testing.T) {
	each(t, []stack{sdk}, func(t *testing.T, s stack) {
		c, admin := locked(t, s, longLease)
		impatient := c
		var leave context.CancelFunc
		impatient.ctx, leave = context.WithCancel(c.ctx)
		release := hold(t, impatient, admin)
		leave()
		c.want("add", "1")
		c.want("add", "2")
		release()
		if err := admin.BLPop(t.Context(), patience, "left").Err(); err != nil {
			t.Fatal(err)
		}
		c.want("add", "3")
		awaitNoLock(t, admin)
	})
}
