package intake

// ByteSet is a set of bytes. The functions of package bytes build theirs anew
// at each call, which costs more than the search of a short line.
type ByteSet [256]bool

// NewByteSet returns the set of the bytes in members.
func NewByteSet(members string) *ByteSet {
	var set ByteSet
	for _, c := range []byte(members) {
		set[c] = true
	}
	return &set
}

// Index returns the place of the first member in text, or the length of text.
func (s *ByteSet) Index(text []byte) int {
	for i, c := range text {
		if s[c] {
			return i
		}
	}
	return len(text)
}

// LastIndex returns the place of the last member in text, or -1.
func (s *ByteSet) LastIndex(text []byte) int {
	i := len(text) - 1
	for i >= 0 && !s[text[i]] {
		i--
	}
	return i
}

// TrimRight removes members from the end of text.
func (s *ByteSet) TrimRight(text []byte) []byte {
	for len(text) > 0 && s[text[len(text)-1]] {
		text = text[:len(text)-1]
	}
	return text
}
