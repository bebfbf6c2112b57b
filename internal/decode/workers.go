package decode

import (
	"runtime"
	"sync"
)

// workers decodes blocks on every core, and recycles their memory.
type workers struct {
	jobs chan func(*decoder)
	free chan []byte
	done sync.WaitGroup
}

func (in *input) startWorkers() *workers {
	n := min(runtime.GOMAXPROCS(0), 16)
	w := &workers{jobs: make(chan func(*decoder)), free: make(chan []byte, n+2)}
	for range n {
		w.done.Add(1)
		go func() {
			defer w.done.Done()
			d := in.newDecoder()
			for job := range w.jobs {
				job(d)
				in.keep(d)
			}
		}()
	}
	return w
}

// buffer returns an empty buffer with room for at least size bytes.
func (w *workers) buffer(size int) []byte {
	select {
	case b := <-w.free:
		if cap(b) >= size {
			return b[:0]
		}
	default:
	}
	return make([]byte, 0, size)
}

func (w *workers) recycle(b []byte) {
	select {
	case w.free <- b:
	default:
	}
}

func (w *workers) wait() {
	close(w.jobs)
	w.done.Wait()
}
