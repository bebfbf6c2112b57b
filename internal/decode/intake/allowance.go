package intake

// allowance limits what a compressed file may cost for each of its bytes. It
// judges the present stretch of the file, which began when the cost was last
// within the limit. So a bomb is refused as soon behind padding as without it.
type allowance struct {
	perByte int64
	free    int64 // what a stretch may cost, however short it is
	start   int64 // how much of the file had been read when the stretch began
	cost    int64
}

// spend adds a cost, and reports whether it is allowed. Size is how much of the file has been read.
func (a *allowance) spend(cost, size int64) bool {
	a.cost += cost
	return a.cost <= max(a.free, a.perByte*(size-a.start))
}

// settle begins a new stretch, if the bytes of the present one have paid for it.
func (a *allowance) settle(size int64) {
	if a.cost <= a.perByte*(size-a.start) {
		a.start, a.cost = size, 0
	}
}
