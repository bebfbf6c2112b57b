package storewrap

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
)

// A typed store reports an unknown id and a refused save as errors, and neither is a failure.

// sqlError is an error of a PostgreSQL server, from pgx or lib/pq.
type sqlError interface{ SQLState() string }

const serializationFailure = "40001"

// isSentinel reports whether err is the store's error for an unknown id, or the standard one.
func isSentinel(err, notFound error) bool {
	return errors.Is(err, sql.ErrNoRows) || notFound != nil && errors.Is(err, notFound)
}

func isNotFound(err, notFound error, id string) bool {
	return isSentinel(err, notFound) || notFound == nil && (errors.Is(err, fs.ErrNotExist) ||
		says(err, id, "not found", "notfound", "not exist", "no rows", "no documents", "redis: nil", "cache miss",
			"no such key", "no such session", "unknown session", "session expired"))
}

func isConflict(err, conflict error, id string) bool {
	var server sqlError
	switch {
	case errors.As(err, &server) && server.SQLState() == serializationFailure:
		return true
	case conflict != nil:
		return errors.Is(err, conflict)
	}
	return says(err, id, "conflict", "optimistic", "stale", "outdated", "version mismatch",
		"concurrent update", "concurrent modification", "redis: transaction failed", "conditionalcheckfailed")
}

// says reports whether an error of the store's own has one of the phrases. The id does not count, since a client chose it.
func says(err error, id string, phrases ...string) bool {
	if isStoreFailure(err) {
		return false
	}
	text := textOf(err)
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Count(text, phrase) > strings.Count(text, strings.ToLower(id))*strings.Count(strings.ToLower(id), phrase)
	})
}

// textOf returns an error's text in lower case. The method of a nil pointer may panic.
func textOf(err error) string {
	defer func() { _ = recover() }()
	return strings.ToLower(err.Error())
}

// isStoreFailure reports whether an error plainly comes from the network, a driver or a database server.
func isStoreFailure(err error) bool {
	if errors.As(err, new(net.Error)) || errors.As(err, new(sqlError)) { // a missed deadline and a system call's error are net.Errors too
		return true
	}
	// go-redis gives this type to the server's errors, and to answers of its own that begin with its name.
	var fromRedis interface {
		error
		RedisError()
	}
	if errors.As(err, &fromRedis) {
		return !strings.HasPrefix(textOf(fromRedis), "redis: ")
	}
	known := []error{context.Canceled, io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, sql.ErrTxDone}
	if slices.ContainsFunc(known, func(target error) bool { return errors.Is(err, target) }) {
		return true
	}
	text := textOf(err) // a store may pass such an error on as text alone
	return slices.ContainsFunc([]string{"dial ", "connection", "broken pipe", "timeout", "deadline exceeded", "sqlstate", "no such table", " is closed"},
		func(phrase string) bool { return strings.Contains(text, phrase) })
}
