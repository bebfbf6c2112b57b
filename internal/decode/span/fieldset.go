package span

// fieldSet has a bit for each Field, and grows with their number.
type fieldSet [(int(fieldCount) + 63) / 64]uint64

func setOf(fields ...Field) fieldSet {
	var s fieldSet
	for _, f := range fields {
		s.add(f)
	}
	return s
}

// setBelow returns the fields that come before end.
func setBelow(end Field) fieldSet {
	var s fieldSet
	for f := range end {
		s.add(f)
	}
	return s
}

func (s *fieldSet) add(f Field) { s[f/64] |= 1 << (f % 64) }

func (s *fieldSet) has(f Field) bool { return s[f/64]&(1<<(f%64)) != 0 }

func (s *fieldSet) hasAny(other *fieldSet) bool {
	var common uint64
	for i := range s {
		common |= s[i] & other[i]
	}
	return common != 0
}
