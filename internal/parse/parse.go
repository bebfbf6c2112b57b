// Package parse reads the kinds of setting that several flags and variables take.
// The caller words the error, since it knows the setting's name.
package parse

import (
	"net/url"
	"strconv"
	"strings"
)

// HTTPURL reads an http or https URL that names a host. It returns no error,
// because that of url.Parse would quote any password.
func HTTPURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, false
	}
	return u, true
}

// Share reads a fraction such as 0.1, or a percentage such as 10%. The caller checks its range.
func Share(text string) (float64, bool) {
	number, isPercentage := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if isPercentage {
		share /= 100
	}
	return share, err == nil
}
