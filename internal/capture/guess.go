package capture

import "strings"

// minRandom is the length of the shortest id that counts as random.
const minRandom = 16

// base32Length is the length of the ids that go-sdk issues.
const base32Length = 26

// strongID reports whether a session id is long enough to be beyond guessing.
// It is for text that is known to be a session id, since a long word passes too.
func strongID(id string) bool {
	return len(id) >= minRandom && (tailLength(id, isWord) == len(id) || endsInRandomID(trimSeparators(id)))
}

// namesSession reports whether a prefix ends in a word for a session, as "app:sess:" does.
func namesSession(prefix string) bool {
	prefix = trimSeparators(prefix)
	switch strings.ToLower(prefix[len(prefix)-tailLength(prefix, isAlphanumeric):]) {
	case "session", "sessions", "sess":
		return true
	}
	return false
}

// isNamedSessionKey reports whether a key calls itself a session's, and ends in an id
// of the kind that MCP's SDKs issue: a version 4 UUID, with or without its dashes, or 26
// characters of base32.
func isNamedSessionKey(key string) bool {
	const uuid, bareUUID = 36, 32
	for _, length := range [...]int{uuid, bareUUID, base32Length} {
		start := len(key) - length
		if start <= 0 || !isSeparator(key[start-1]) || !namesSession(key[:start]) {
			continue
		}
		id := key[start:]
		if length == base32Length {
			return tailLength(id, isBase32) == length
		}
		digits := strings.ReplaceAll(id, "-", "")
		return len(digits) == bareUUID && endsInRandomHex(digits) && digits[12] == '4' && strings.ContainsAny(digits[16:17], "89abAB")
	}
	return false
}

// endsInCookieID reports whether a key ends in a token such as scs and gorilla make.
// A database's own id, which is shorter, does not count.
func endsInCookieID(key string) bool {
	const shortest = 32
	key = trimSeparators(key)
	return tailLength(key, isBase64) >= shortest && endsInRandomID(key)
}

func trimSeparators(key string) string { return key[:len(key)-tailLength(key, isSeparator)] }

func withoutLastField(key string) string {
	key = trimSeparators(key)
	return trimSeparators(key[:len(key)-tailLength(key, isAlphanumeric)])
}

// endsInRandomID judges by looks alone. A hash or an account number may pass, so
// it can refuse a session id, but cannot show that a key is beyond guessing.
func endsInRandomID(s string) bool {
	return len(s) >= minRandom && (endsInUUID(s) || endsInRandomHex(s) || endsInRandomText(s))
}

func endsInUUID(s string) bool {
	for _, digits := range [...]int{12, 4, 4, 4} {
		if tailLength(s, isHex) != digits || !strings.HasSuffix(s[:len(s)-digits], "-") {
			return false
		}
		s = s[:len(s)-digits-1]
	}
	return tailLength(s, isHex) >= 8
}

// endsInRandomHex refuses a decimal number, a padded counter, and a number that
// follows a word such as "invoice", whose last letters are hex digits too.
func endsInRandomHex(s string) bool {
	const (
		certainLength = 32
		minDistinct   = 6
	)
	n := tailLength(s, isHex)
	if n < minRandom || n < certainLength && tailLength(s, isAlphanumeric) > n {
		return false
	}
	var seen [256]bool
	distinct := 0
	for _, c := range []byte(s[len(s)-n:]) {
		if !seen[c] {
			seen[c] = true
			distinct++
		}
	}
	return distinct >= minDistinct && tailLength(s, isDigit) < n-1
}

// endsInRandomText tells base32, base62 and base64 from words and numbers. It
// adds up the surprise of each pair of characters from the end, until the sum
// settles the question.
func endsInRandomText(s string) bool {
	const (
		random, words = 14, -16
		// A short code between two words, as in "code_a1b2c3d4_sent", has fewer.
		minSurprises = 8
	)
	unbroken := tailLength(s, isAlphanumeric) >= minRandom
	s = s[len(s)-tailLength(s, isBase64):]
	sum, surprises := 0, 0
	for i := len(s) - 2; i >= 0 && sum >= words; i-- {
		score := surprise(s[i], s[i+1])
		sum += score
		if score > 0 {
			surprises++
		}
		if sum >= random && len(s)-i >= minRandom && (unbroken || surprises >= minSurprises) {
			return true
		}
	}
	return false
}

// The letters that follow each of a to z in English words, often or sometimes.
var (
	oftenNext = [26]string{
		"bcdilnprst", "l", "aehiklot", "ei", "acdflmnprstx", "i", "e", "ae", "acdefglmnostv", "", "e", "aeiloy", "aeip",
		"acdegiost", "cdlmnprstu", "aelor", "", "aeimost", "eipstu", "aehiors", "nrst", "e", "", "", "", "",
	}
	sometimesNext = [26]string{
		"fghkmuvy", "aeiorsu", "cru", "adlorsu", "egiqvw", "aeflortuy", "ahinorsu", "iort", "bprxz", "aeou", "aios", "dstuv", "bmosu",
		"fklnuv", "bfghikovw", "ipstu", "u", "cdfgklnruvy", "achloy", "clptuy", "abcefgilmp", "ai", "aehiors", "ceipt", "ainops", "ae",
	}
)

// surprise is positive where b follows a more often in a random id than in words
// and numbers. It is roughly the logarithm of the ratio.
func surprise(a, b byte) int {
	switch {
	case isSeparator(a) || isSeparator(b) || isDigit(a) && isDigit(b):
		return -1
	case isDigit(a):
		return 5
	case isDigit(b) || !isUpper(a) && isUpper(b):
		return 3
	case strings.IndexByte(oftenNext[lower(a)-'a'], lower(b)) >= 0:
		return -2
	case strings.IndexByte(sometimesNext[lower(a)-'a'], lower(b)) >= 0:
		return 0
	case isUpper(b):
		return 5
	}
	return 4
}

// tailLength counts the bytes at the end of s that are in class.
func tailLength(s string, class func(byte) bool) int {
	n := 0
	for n < len(s) && class(s[len(s)-1-n]) {
		n++
	}
	return n
}

func lower(c byte) byte          { return c | 0x20 }
func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isHex(c byte) bool          { return isDigit(c) || 'a' <= lower(c) && lower(c) <= 'f' }
func isAlphanumeric(c byte) bool { return isDigit(c) || 'a' <= lower(c) && lower(c) <= 'z' }
func isSeparator(c byte) bool    { return !isAlphanumeric(c) }
func isWord(c byte) bool         { return isAlphanumeric(c) || c == '-' || c == '_' }
func isBase64(c byte) bool       { return isWord(c) || c == '+' || c == '/' }
func isBase32(c byte) bool       { return isUpper(c) || '2' <= c && c <= '7' }
