package collect

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // exporters may compress with it
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
	"github.com/mcpdiag/mcpdiag/internal/serve"
)

// maxStreams is how many calls one connection may have open. Each may hold a window's worth of bytes while it waits.
const maxStreams = 32

// GRPCServer is a running receiver of OTLP/gRPC.
type GRPCServer struct {
	// Addr is the address that was bound.
	Addr net.Addr

	server *grpc.Server
	done   chan struct{}
}

// StartGRPC listens on addr, where a bare port means loopback. The limits are shared with the receiver's HTTP side.
func (c *Receiver) StartGRPC(addr string) (*GRPCServer, error) {
	listener, err := serve.Listen(addr)
	if err != nil {
		return nil, err
	}
	const window = 1 << 20 // fixed, since gRPC would let it grow to 16 MiB for each call
	server := grpc.NewServer(
		grpc.ForceServerCodec(rawCodec{}), grpc.MaxRecvMsgSize(MaxBody), grpc.MaxConcurrentStreams(maxStreams),
		grpc.InitialWindowSize(window), grpc.InitialConnWindowSize(window), grpc.MaxHeaderListSize(http.DefaultMaxHeaderBytes),
		grpc.ConnectionTimeout(10*time.Second), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 2 * time.Minute}),
		// By default gRPC hangs up on a client that pings more often than every five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	// Export is a unary call, which looks the same on the wire. As a stream, its
	// message is not read until the handler asks for it.
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "opentelemetry.proto.collector.trace.v1.TraceService",
		Streams:     []grpc.StreamDesc{{StreamName: "Export", Handler: c.export}},
	}, nil)
	s := &GRPCServer{listener.Addr(), server, make(chan struct{})}
	go func() {
		defer close(s.done)
		_ = server.Serve(listener) // it returns only when stopped
	}()
	return s, nil
}

// Stop lets calls finish for a while, and then closes their connections.
func (s *GRPCServer) Stop() {
	defer time.AfterFunc(serve.Grace, s.server.Stop).Stop()
	s.server.GracefulStop()
	<-s.done
}

func (c *Receiver) export(_ any, stream grpc.ServerStream) error {
	why := c.store(protobufType, func() ([]byte, error) {
		batch, err := receiveInTime(stream)
		if err != nil {
			return nil, err
		}
		return otlpfile.Transcode(batch)
	})
	if why == nil {
		return stream.SendMsg(nil)
	}
	c.refused(why)
	switch why.status {
	case http.StatusServiceUnavailable:
		return status.Error(codes.Unavailable, why.message) // exporters retry it
	case http.StatusRequestEntityTooLarge:
		return status.Error(codes.ResourceExhausted, why.message)
	}
	return status.Error(codes.InvalidArgument, why.message)
}

// receiveInTime gives up on a slow upload. The read ends when the call's handler returns.
func receiveInTime(stream grpc.ServerStream) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), uploadTimeout)
	defer cancel()
	var batch []byte
	received := make(chan error, 1)
	go func() { received <- stream.RecvMsg(&batch) }()
	select {
	case <-ctx.Done():
		return nil, os.ErrDeadlineExceeded
	case err := <-received:
		switch status.Code(err) {
		case codes.ResourceExhausted:
			return nil, otlpfile.ErrTooLarge
		case codes.DeadlineExceeded:
			return nil, os.ErrDeadlineExceeded
		}
		return batch, err
	}
}

// rawCodec hands over a message as its bytes, and sends empty ones. An empty reply means success in OTLP.
type rawCodec struct{}

func (rawCodec) Name() string                { return "proto" }
func (rawCodec) Marshal(any) ([]byte, error) { return nil, nil }

func (rawCodec) Unmarshal(data []byte, into any) error {
	batch, ok := into.(*[]byte)
	if !ok {
		return errors.ErrUnsupported
	}
	*batch = bytes.Clone(data) // gRPC may reuse it
	return nil
}
