package rediswatch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// patience is the time limit of connecting, and of each command.
	patience = 3 * time.Second
	// maxReply bounds a reply, and a line of MONITOR.
	maxReply = 16 << 20
)

var (
	errNotRedis = errors.New("the reply is not from Redis")
	errTooLong  = fmt.Errorf("a line is longer than %d MiB", maxReply>>20)
	errorCode   = regexp.MustCompile(`^[A-Z]{2,16}\b`)
)

// refusal is the code of an error reply, such as NOPERM. The text after the
// code is dropped, because Redis may quote the command's arguments there.
type refusal string

func (r refusal) Error() string { return "Redis answered " + string(r) }

// conn is a connection that speaks RESP2. It stands in for go-redis's client,
// whose MONITOR gives no control over how much is buffered.
type conn struct {
	net.Conn
	in   *bufio.Reader
	line []byte
	db   uint16
}

// dial connects and signs in.
func dial(ctx context.Context, options *redis.Options) (*conn, error) {
	socket, err := redis.NewDialer(options)(ctx, options.Network, options.Addr)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, in: bufio.NewReaderSize(socket, 64<<10)}
	switch {
	case options.Username != "":
		_, err = c.do("AUTH", options.Username, options.Password)
	case options.Password != "":
		_, err = c.do("AUTH", options.Password)
	}
	// ERR comes from a node that needs no password. If it does need one, the next command says so.
	if err != nil && !errors.Is(err, refusal("ERR")) {
		_ = c.Close()
		return nil, fmt.Errorf("signing in: %w", err)
	}
	return c, nil
}

// do sends a command, and returns a reply that is a status, a number or a string.
func (c *conn) do(args ...string) (string, error) {
	request := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(arg), arg)
	}
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	if _, err := c.Write(request); err != nil {
		return "", err
	}
	kind, text, err := c.readLine()
	switch {
	case err != nil:
		return "", err
	case kind == '+' || kind == ':':
		return string(text), nil
	case kind == '-':
		return "", refusal(errorCode.Find(text))
	}
	size, err := strconv.Atoi(string(text))
	if kind != '$' || err != nil || size < 0 || size > maxReply {
		return "", errNotRedis
	}
	body := make([]byte, size+len("\r\n"))
	_, err = io.ReadFull(c.in, body)
	return string(body[:size]), err
}

// readLine returns a line's first byte and the rest, which is valid until the next call.
func (c *conn) readLine() (kind byte, text []byte, err error) {
	c.line = c.line[:0]
	for len(c.line) <= maxReply {
		part, err := c.in.ReadSlice('\n')
		c.line = append(c.line, part...)
		if err == nil {
			return c.line[0], bytes.TrimRight(c.line[1:], "\r\n"), nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return 0, nil, err
		}
	}
	return 0, nil, errTooLong
}

// refused reports whether Redis answered with an error, which leaves the connection usable.
func refused(err error) bool { return errors.As(err, new(refusal)) }
