package rediswatch

import (
	"cmp"
	"crypto/x509"
	"errors"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// errBadURL quotes nothing, since any part of a malformed URL may be the password.
var errBadURL = errors.New("it must look like redis://host:6379 or rediss://user@host:6380, with any password percent-encoded")

// parseAddress reads a node's URL. The password is for a URL that has none.
func parseAddress(text, password string, roots *x509.CertPool) (*redis.Options, error) {
	u, err := url.Parse(text)
	// A password with an unescaped /, ? or # ends the host early, and a part of it would be dialled and printed.
	if err != nil || u.Opaque != "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errBadURL
	}
	options, err := redis.ParseURL(text)
	if err != nil {
		return nil, errBadURL
	}
	options.Password = cmp.Or(options.Password, password)
	options.DialTimeout = patience
	if options.TLSConfig != nil {
		options.TLSConfig.RootCAs = roots
	}
	return options, nil
}
