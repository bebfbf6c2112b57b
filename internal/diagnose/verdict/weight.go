package verdict

// Standing is where the evidence leaves a rival. The zero value is open.
type Standing int8

const (
	irrelevant Standing = iota - 3
	ruledOut
	unlikely
	open
	likely
)

// Weight is a rival's standing, with the reason.
type Weight struct {
	Standing Standing
	// Because is the evidence that rules the rival out, as a sentence.
	Because string
	// Assumes is what that evidence takes for granted, if anything.
	Assumes string
	// Settle is what would decide a rival that is still open.
	Settle string
}

// Irrelevant is the weight of a rival that cannot arise here, such as a wrong
// clock where there is only one. The proof does not mention it.
var Irrelevant = Weight{Standing: irrelevant}

// RuledOut is the weight of a rival that the evidence contradicts.
func RuledOut(because string) Weight { return Weight{Standing: ruledOut, Because: because} }

// Assuming names what an exclusion takes for granted.
func (w Weight) Assuming(assumption string) Weight {
	w.Assumes = assumption
	return w
}

// Open is the weight of a rival that the evidence neither contradicts nor favours.
func Open(settle string) Weight { return Weight{Standing: open, Settle: settle} }

// Unlikely ranks an open rival last. Like [Likely], it may rest on a heuristic,
// because it removes nothing.
func Unlikely(settle string) Weight { return Weight{Standing: unlikely, Settle: settle} }

// Likely ranks an open rival first.
func Likely(settle string) Weight { return Weight{Standing: likely, Settle: settle} }

// LikelyIf is [Likely] if the hint holds, and else [Open].
func LikelyIf(hint bool, settle string) Weight {
	if hint {
		return Likely(settle)
	}
	return Open(settle)
}

// OpenIf is [Open] if the hint holds, and else [Unlikely].
func OpenIf(hint bool, settle string) Weight {
	if hint {
		return Open(settle)
	}
	return Unlikely(settle)
}

// IsOpen reports whether the rival is still in the running.
func (w Weight) IsOpen() bool { return w.Standing > ruledOut }
