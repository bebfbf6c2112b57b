package intake

import (
	"runtime"
	"sync"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// maxRecycled is the largest buffer that a pool keeps.
const maxRecycled = 8 << 20

// Flusher is a decoder that embeds a [Batch].
type Flusher interface{ Flush() error }

// Pool decodes blocks of input on several cores, and recycles their memory.
type Pool[D Flusher] struct {
	jobs chan func(D)
	free chan []byte
	done sync.WaitGroup
}

// NewPool starts the workers, each with a decoder of its own.
func NewPool[D Flusher](newDecoder func() D) *Pool[D] {
	n := min(runtime.GOMAXPROCS(0), limit.Workers)
	p := &Pool[D]{jobs: make(chan func(D)), free: make(chan []byte, n+2)}
	p.done.Add(n)
	for range n {
		go func() {
			defer p.done.Done()
			decoder := newDecoder()
			for job := range p.jobs {
				job(decoder)
				_ = decoder.Flush() // the sender of the jobs sees that the input has stopped
			}
		}()
	}
	return p
}

// Go hands a job to the next free worker.
func (p *Pool[D]) Go(job func(D)) { p.jobs <- job }

// Buffer returns an empty buffer with room for at least size bytes.
func (p *Pool[D]) Buffer(size int) []byte {
	select {
	case b := <-p.free:
		if cap(b) >= size {
			return b[:0]
		}
	default:
	}
	return make([]byte, 0, size)
}

// Recycle takes back a buffer that is no longer in use.
func (p *Pool[D]) Recycle(b []byte) {
	if cap(b) > maxRecycled {
		return
	}
	select {
	case p.free <- b:
	default:
	}
}

// Close waits for the jobs and ends the workers.
func (p *Pool[D]) Close() {
	close(p.jobs)
	p.done.Wait()
}
