package goredis

import (
	"strconv"
	"strings"
)

// sibling names a key that starts with prefix and belongs to key. Redis Cluster
// keeps the two in one hash slot, so that a script may use both. If prefix has
// a hash tag, key must start with the same one.
func sibling(prefix, key string) string {
	tag := hashedPart(key)
	if tag == "" || strings.Contains(tag, "}") { // it cannot stand between braces
		tag = tagOfSlot(slotOf(tag))
	}
	return prefix + "{" + tag + "}" + key
}

// hashedPart returns the hash tag of key, or all of a key that has none.
func hashedPart(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, closed := strings.Cut(rest, "}")
	if closed && tag != "" {
		return tag
	}
	return key
}

// tagOfSlot returns the first number that hashes to slot. Every slot has one below 110,000.
func tagOfSlot(slot uint16) string {
	for n := 0; ; n++ {
		tag := strconv.Itoa(n)
		if slotOf(tag) == slot {
			return tag
		}
	}
}

// slotOf is CRC-16/XMODEM modulo the number of slots. go-redis keeps its own internal.
func slotOf(text string) uint16 {
	const slots, polynomial = 16384, 0x1021
	var crc uint16
	for i := range len(text) {
		crc ^= uint16(text[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*polynomial
		}
	}
	return crc % slots
}
