package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/probe"
)

const probedCalls = 4000

// probeGroup measures the client's side alone: the server is another process.
// The probe's cost includes its analysis.
func probeGroup(rounds int) ([]row, error) {
	program, err := mcpdiag()
	if err != nil {
		return nil, err
	}
	server := exec.Command(program, "demo", "pool", "--cured", "--listen", "0")
	output, err := server.StdoutPipe()
	if err = errors.Join(err, server.Start()); err != nil {
		return nil, err
	}
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	url, address := "", regexp.MustCompile(`http://\S+`)
	for lines := bufio.NewScanner(output); url == "" && lines.Scan(); {
		url = address.FindString(lines.Text())
	}
	cost, err := measure(rounds,
		variant{"small", func() error { return probeLoop(url, demo.Tool) }}, variant{"sdk-small", func() error { return sdkLoop(url, demo.Tool) }},
		variant{"large", func() error { return probeLoop(url, "") }}, variant{"sdk-large", func() error { return sdkLoop(url, "") }})
	each := func(name string) float64 { return cost[name].Seconds() * 1e6 / probedCalls }
	const peer = "a loop over the go-sdk client"
	return []row{
		{"`probe`, a tool call with a small reply", peer, "µs", each("small"), each("sdk-small"), 2},
		{"`probe`, tools/list of 42 KB", peer, "µs", each("large"), each("sdk-large"), 2},
	}, err
}

func probeLoop(url, tool string) error {
	result, err := probe.Run(context.Background(), probe.Config{URL: url, Tool: tool, Calls: probedCalls})
	if err != nil {
		return err
	}
	failed := result.Report().Overall.Failed
	if failed.Count > 0 || failed.Total < probedCalls {
		return fmt.Errorf("%d of %d failed", failed.Count, failed.Total)
	}
	return nil
}

func sdkLoop(url, tool string) error {
	ctx := context.Background()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	for i := 0; i < probedCalls && err == nil; i++ {
		if tool == "" {
			_, err = session.ListTools(ctx, nil)
		} else {
			_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: tool})
		}
	}
	return err
}
