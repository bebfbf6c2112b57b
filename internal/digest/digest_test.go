package digest

import (
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type tagged struct {
	Name    string          `json:"name"`
	Extra   any             `json:"extra,omitempty"`
	Raw     json.RawMessage `json:"raw"`
	Unsaved int             `json:"-"`
	dirty   bool
}

type private struct {
	mu    sync.Mutex
	items []string
	at    time.Time
}

func of(t *testing.T, value any) [2]uint64 {
	t.Helper()
	sum, size, err := Of(value)
	if err != nil {
		t.Fatal(err)
	}
	return [2]uint64{sum, uint64(size)}
}

func TestWhatAStoreMayChangeDoesNotCount(t *testing.T) {
	at, locked := time.UnixMilli(1e12), &private{items: []string{"a"}}
	locked.mu.Lock()
	for _, pair := range [][2]any{
		{tagged{Name: "a", Unsaved: 1, dirty: true}, &tagged{Name: "a"}},
		{tagged{Raw: []byte(`{"b":1.0,"a":[2]}`)}, tagged{Raw: []byte(`{"a": [2], "b": 1}`)}},
		{tagged{Extra: tagged{Name: "a"}}, tagged{Extra: map[string]any{"name": "a", "raw": nil}}},
		{private{items: []string{}}, private{}},
		{private{at: at.Add(999)}, private{at: at.In(time.FixedZone("", 3600))}},
		{locked, &private{items: []string{"a"}}},
		{float32(0.1), 0.1},
		{json.Number("7"), uint8(7)},
	} {
		if of(t, pair[0]) != of(t, pair[1]) {
			t.Errorf("%+v and %+v differ", pair[0], pair[1])
		}
	}
}

func TestContentCounts(t *testing.T) {
	seen := map[uint64]any{}
	for _, value := range []any{
		nil, 1, -1, 1.5, "1", []int{0}, []int{0, 0}, []int{1, 2}, []int{2, 1}, []string{"ab", "c"}, []string{"a", "bc"},
		map[string]int{"a": 1, "b": 2}, map[string]int{"a": 2, "b": 1}, map[string]struct{}{"a": {}}, map[string]struct{}{"b": {}},
		private{items: []string{"a"}}, private{items: []string{"b"}}, private{at: time.Unix(1, 0)}, private{at: time.Unix(2, 0)},
		big.NewInt(5), big.NewInt(6), []byte("x"),
	} {
		sum := of(t, value)[0]
		if other, taken := seen[sum]; taken {
			t.Errorf("%+v and %+v are alike", value, other)
		}
		seen[sum] = value
	}
}

func randomTree(rng *rand.Rand, depth int) any {
	switch n := rng.IntN(4 + 2*min(depth, 1)); n {
	case 0:
		return rng.IntN(3) - 1
	case 1:
		return rng.Float32()
	case 2:
		return []any{nil, true, false, "", "é<"}[rng.IntN(5)]
	case 3:
		return time.Unix(rng.Int64N(2e9), rng.Int64N(1e9))
	case 4:
		return []any{randomTree(rng, depth-1), randomTree(rng, depth-1)}
	}
	return map[string]any{"a": randomTree(rng, depth-1), "b": randomTree(rng, depth-1)}
}

func TestARoundTripThroughJSONKeepsTheDigest(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var loaded tagged
		saved := tagged{Extra: randomTree(rng, 4)}
		text, _ := json.Marshal(saved)
		if err := json.Unmarshal(text, &loaded); err != nil || of(t, saved) != of(t, loaded) {
			t.Fatalf("%s: %v", text, err)
		}
	}
}

func TestUnreadableValues(t *testing.T) {
	cycle := map[string]any{}
	cycle["a"], cycle["b"] = cycle, cycle
	for i, value := range []any{cycle, &struct{ N atomic.Int32 }{}, json.RawMessage("{")} {
		if _, _, err := Of(value); err == nil {
			t.Errorf("value %d was hashed", i)
		}
	}
}
