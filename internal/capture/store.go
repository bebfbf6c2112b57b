package capture

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// StoreConfig is what storewrap's options set. Its last two fields are for the adapters.
type StoreConfig struct {
	Tracers         trace.TracerProvider
	Meters          metric.MeterProvider
	Namespace       string // with its colon; empty for none
	SessionPrefixes []string
	Public          func(key string) bool // admits a key to every client's header
	BufferWindow    time.Duration
	ShadowReads     bool

	// Canonical gives equal bytes for the different encodings of one value.
	Canonical func(value []byte) []byte
	// Cookies marks a store of cookie sessions. A client knows its own key there,
	// and could pass that off as an MCP session id.
	Cookies bool
}

// Store is one wrapped or observed store.
type Store struct {
	*identity
	namespace string
	prefixes  []string
	public    func(key string) bool
	canonical func(value []byte) []byte
	cookies   bool
	secret    *secret
	sample    Sample // for calls in a process that has no handler
}

// NewStore numbers a store, and reads the secret and the sample from the environment.
func NewStore(c *StoreConfig) *Store {
	return &Store{
		identity: identify(c), namespace: c.Namespace, prefixes: c.SessionPrefixes, public: c.Public,
		canonical: c.Canonical, cookies: c.Cookies, secret: secretFromEnvironment(), sample: SampleFromEnvironment(),
	}
}

// identity is shared by the stores of one namespace.
type identity struct {
	number  diag.Store
	written atomic.Bool // it has been sent a write, which a replica never is
	sources sync.Map    // the numbers of the stores whose values it has returned
}

var identities struct {
	sync.Mutex
	last    diag.Store
	named   map[string]*identity
	several atomic.Bool
}

// identify numbers the stores from 1. The analyzer takes calls with one number for calls on one store.
func identify(c *StoreConfig) *identity {
	identities.Lock()
	defer identities.Unlock()
	known := identities.named[c.Namespace]
	if known != nil {
		return known
	}
	id := new(identity)
	if identities.last == math.MaxUint16 {
		identities.last = 1
	}
	identities.last++
	id.number = identities.last
	if identities.last > 1 {
		identities.several.Store(true)
	}
	if c.Namespace != "" {
		if identities.named == nil {
			identities.named = map[string]*identity{}
		}
		identities.named[c.Namespace] = id
	}
	return id
}

// firstSeen maps a fingerprint to the number of the store that had it first.
var firstSeen Recent

// copied is in place of that number once the program has put the value in a
// second store, as it does to fill a cache. Such a value proves nothing.
const copied = math.MaxUint32

// witness learns from a call which stores hold the same data.
func (id *identity) witness(e *diag.Entry) {
	if e.Mutates() && !id.written.Load() {
		id.written.Store(true)
	}
	if e.Value == 0 || e.Is(diag.Failed|diag.Opaque|diag.Append) || !identities.several.Load() {
		return
	}
	first, seen := firstSeen.Get(uint64(e.Value))
	switch {
	case !seen:
		firstSeen.Put(uint64(e.Value), uint32(id.number))
	case first == uint32(id.number) || first == copied:
	case e.Mutates():
		firstSeen.Put(uint64(e.Value), copied)
	case !id.hasSource(diag.Store(first)):
		id.sources.Store(diag.Store(first), true)
	}
}

func (id *identity) hasSource(number diag.Store) bool {
	_, ok := id.sources.Load(number)
	return ok
}

// replicates reports whether one of the two is a replica of the other.
func (id *identity) replicates(other *identity) bool {
	if id.written.Load() && other.written.Load() {
		return false
	}
	return id.hasSource(other.number) || other.hasSource(id.number)
}
