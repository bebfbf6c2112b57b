package curl

// memo remembers what recent short texts have turned out to be.
type memo[T any] map[string]T

const maxMemoText, maxMemoEntries = 256, 1024

func (m *memo[T]) add(text []byte, meaning T) {
	switch {
	case len(text) > maxMemoText:
		return
	case *m == nil:
		*m = memo[T]{}
	case len(*m) == maxMemoEntries:
		clear(*m)
	}
	(*m)[string(text)] = meaning
}
