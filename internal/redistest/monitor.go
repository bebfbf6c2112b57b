package redistest

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"testing"
)

// Monitor starts recording the server's commands. It returns what ends that, and gives the log.
func (s *Server) Monitor(t testing.TB) (stop func() []byte) {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr)
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, "MONITOR\r\n")
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(conn)
	var log []byte
	readUntil := func(end string) {
		for !bytes.HasSuffix(log, []byte(end)) {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				t.Fatal(err)
			}
			log = append(log, line...)
		}
	}
	readUntil("OK\r\n")
	return func() []byte {
		s.Client(t).Echo(context.Background(), "the end")
		readUntil("\"the end\"\r\n")
		return log
	}
}
