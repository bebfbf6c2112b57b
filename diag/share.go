package diag

import (
	"sort"
	"strconv"
)

// Share is the part of all keys and sessions that an instance keeps when it
// samples by key. The zero value means all of them, and a greater value means
// fewer. It holds two digits down to 1%, and one digit from there to 0.01%.
type Share uint8

// SmallestShare is the least fraction that a Share can hold.
const SmallestShare = 0.0001

// tenThousandths lists the shares, the largest first.
var tenThousandths = func() (list []int) {
	for n := 10000; n > 0; {
		list = append(list, n)
		switch {
		case n > 1000:
			n -= 100
		case n > 10:
			n -= 10
		default:
			n--
		}
	}
	return list
}()

// ShareOf returns the share that is nearest to a fraction.
func ShareOf(fraction float64) Share {
	// Take the first that is nearer than the next.
	return Share(sort.Search(len(tenThousandths)-1, func(i int) bool {
		return fraction*10000 >= float64(tenThousandths[i]+tenThousandths[i+1])/2
	}))
}

// Fraction returns the share as a number above 0 and at most 1.
func (s Share) Fraction() float64 { return float64(s.parts()) / 10000 }

// String returns a percentage, such as "10%".
func (s Share) String() string { return strconv.FormatFloat(float64(s.parts())/100, 'f', -1, 64) + "%" }

func (s Share) parts() int { return tenThousandths[min(int(s), len(tenThousandths)-1)] }
