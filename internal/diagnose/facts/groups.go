package facts

// groups is a union-find. A member that was never joined is a group of its own.
type groups[T comparable] struct{ parent map[T]T }

// find returns the member that stands for a's group.
func (g *groups[T]) find(a T) T {
	for {
		parent, joined := g.parent[a]
		if !joined {
			return a
		}
		grandparent, deeper := g.parent[parent]
		if deeper {
			g.parent[a] = grandparent
		}
		a = parent
	}
}

func (g *groups[T]) join(a, b T) {
	a, b = g.find(a), g.find(b)
	if a == b {
		return
	}
	if g.parent == nil {
		g.parent = map[T]T{}
	}
	g.parent[a] = b
}

func (g *groups[T]) same(a, b T) bool { return g.find(a) == g.find(b) }

// appendMany appends to a list that may grow long. It doubles the room, where append would add a quarter.
func appendMany[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = append(make([]T, 0, 2*len(list)+1), list...)
	}
	return append(list, item)
}

// entry returns the value under a key, which it makes if there is none.
func entry[K comparable, V any](m map[K]*V, key K) *V {
	v := m[key]
	if v == nil {
		v = new(V)
		m[key] = v
	}
	return v
}

// valueAt returns the value under a key, or the zero value.
func valueAt[K comparable, V any](m map[K]*V, key K) (v V) {
	if m[key] != nil {
		v = *m[key]
	}
	return v
}
