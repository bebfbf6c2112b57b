package scswrap

import "github.com/zeebo/xxh3"

// scanBasic hashes a gob-encoded session without decoding it, whatever the order
// of its values. It reports false unless all are numbers, booleans, strings or
// byte slices, which gob always writes in the same way.
func scanBasic(data []byte) (sum uint64, ok bool) {
	const lastBasicType = 7
	stream := &gobReader{rest: data}
	var message *gobReader
	for defines := true; defines; { // the definitions of types come first, and have negative numbers
		message = &gobReader{rest: stream.bytes()}
		defines = message.uint()&1 == 1
	}
	// What follows is the struct: each field after its distance from the last, and then a zero.
	if len(stream.rest) > 0 || message.uint() != 1 {
		return 0, false
	}
	sum = xxh3.Hash(message.bytes()) // the deadline
	if message.uint() != 1 {
		return 0, false
	}
	for n := message.uint(); n > 0; n-- {
		entry := message.rest
		message.bytes() // the key
		typeName, typeNumber := message.bytes(), message.uint()
		if len(typeName) == 0 || typeNumber&1 == 1 || typeNumber>>1 > lastBasicType {
			return 0, false
		}
		message.bytes() // the value
		sum += xxh3.Hash(entry[:len(entry)-len(message.rest)])
	}
	return sum, string(message.rest) == "\x00"
}

// gobReader reads the wire format of encoding/gob. After a fault it is empty, and gives zeros.
type gobReader struct{ rest []byte }

func (r *gobReader) take(n uint64) (taken []byte) {
	if n > uint64(len(r.rest)) {
		r.rest = nil
		return nil
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

// uint reads a byte below 128, or else as many bytes as that byte's negative says.
func (r *gobReader) uint() (n uint64) {
	digits := r.take(1)
	if len(digits) == 1 && digits[0] >= 0x80 {
		digits = r.take(uint64(-digits[0]))
	}
	for _, digit := range digits {
		n = n<<8 | uint64(digit)
	}
	return n
}

func (r *gobReader) bytes() []byte { return r.take(r.uint()) }
