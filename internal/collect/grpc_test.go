package collect_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/mcpdiag/mcpdiag/internal/collect"
)

// textCodec sends a string as it is.
type textCodec struct{}

func (textCodec) Name() string                  { return "proto" }
func (textCodec) Marshal(v any) ([]byte, error) { return []byte(v.(string)), nil }
func (textCodec) Unmarshal([]byte, any) error   { return nil }

func TestGRPCBodies(t *testing.T) {
	for name, c := range map[string]struct {
		body, compressor string
		full             int
		code             codes.Code
		stored           string
		lost             int
	}{
		"a batch":          {"\x0a\x00", "", 0, codes.OK, `{"resourceSpans":[{}]}` + "\n", 0},
		"with gzip":        {"\x0a\x00", "gzip", 0, codes.OK, `{"resourceSpans":[{}]}` + "\n", 0},
		"empty":            {"", "", 0, codes.OK, "", 0},
		"cut":              {"\x0a\x7fCANARY", "", 0, codes.InvalidArgument, "", 0},
		"a full disk":      {"\x0a\x00", "", 1, codes.Unavailable, "", 1},
		"expands too much": {strings.Repeat("\x00", collect.MaxBody+1), "gzip", 0, codes.ResourceExhausted, "", 1},
	} {
		out := disk{full: c.full}
		ledger := collect.NewLedger(&out)
		server := must(collect.NewReceiver(ledger, ledger.Refused).StartGRPC("0"))
		//nolint:staticcheck,nolintlint // its successor came after the oldest gRPC that is supported
		conn := must(grpc.Dial(server.Addr.String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
		err := conn.Invoke(context.Background(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export", c.body, nil,
			grpc.ForceCodec(textCodec{}), grpc.UseCompressor(c.compressor))
		_ = conn.Close()
		server.Stop()
		if status.Code(err) != c.code || string(out.data) != c.stored || len(ledger.Lost()) != c.lost || strings.Contains(status.Convert(err).Message(), "CANARY") {
			t.Errorf("%s: %v, stored %q, lost %v", name, err, out.data, ledger.Lost())
		}
		if !strings.HasPrefix(server.Addr.String(), "127.0.0.1:") {
			t.Errorf("a bare port was bound at %s", server.Addr)
		}
	}
}
