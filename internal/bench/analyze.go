package main

import (
	"bufio"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

const traceFileSize = 300e6

//go:embed stale.sql
var staleQuery string

// analyzeGroup sets the whole command, with all its checks, against a query
// for stale reads alone and against decoding alone.
func analyzeGroup(rounds int) ([]row, error) {
	program, err := mcpdiag()
	if err != nil {
		return nil, err
	}
	lines, records := filepath.Join(scratch, "traces.jsonl"), filepath.Join(scratch, "traces.pb")
	f, err := writeTraces(lines, records)
	if err != nil {
		return nil, err
	}
	analyze := func(path string) (float64, error) {
		output, peak, err := runProgram(exec.Command(program, "analyze", "--format", "json", path))
		if err != nil {
			return 0, err
		}
		return peak, f.check(output)
	}
	variants := []variant{
		{"json", func() error { _, err := analyze(lines); return err }},
		{"protobuf", func() error { _, err := analyze(records); return err }},
		{"pdata json", func() error { return f.decode(lines, bufio.ScanLines, new(ptrace.JSONUnmarshaler)) }},
		{"pdata protobuf", func() error { return f.decode(records, scanFrames, new(ptrace.ProtoUnmarshaler)) }},
	}
	_, missing := exec.LookPath("duckdb")
	if missing == nil {
		variants = append(variants, variant{"duckdb", func() error { _, err := f.query(lines); return err }})
	}
	times, err := measure(rounds, variants...)
	if err != nil {
		return nil, err
	}
	const work = "analyze, 300 MB of OTLP JSON Lines"
	against := func(work, peer, ours, theirs string, target float64) row {
		return row{work: work, peer: peer, unit: "s", ours: times[ours].Seconds(), theirs: times[theirs].Seconds(), target: target}
	}
	rows := []row{
		against(work, "pdata, decoding only", "json", "pdata json", 2.5),
		against("analyze, the same as protobuf", "pdata, decoding only", "protobuf", "pdata protobuf", 3),
	}
	if missing != nil {
		log.Print("bench: duckdb is not on PATH, so its rows are left out")
		return rows, nil
	}
	forgetPeak()
	ours, err := analyze(lines)
	theirs, peerErr := f.query(lines)
	return slices.Insert(rows, 0,
		against(work, "DuckDB, stale reads only", "json", "duckdb", 4),
		row{work: work + ", peak memory", peer: "DuckDB, stale reads only", unit: "MB", ours: ours, theirs: theirs, target: 10},
	), errors.Join(err, peerErr)
}

// writeTraces writes the same spans as JSON Lines and as framed protobuf.
func writeTraces(linesPath, recordsPath string) (*fleet, error) {
	lines, err := os.Create(linesPath)
	if err != nil {
		return nil, err
	}
	defer lines.Close()
	records, err := os.Create(recordsPath)
	if err != nil {
		return nil, err
	}
	defer records.Close()
	f := newFleet()
	for size := 0; size < traceFileSize; {
		batch := f.batch()
		line, lineErr := new(ptrace.JSONMarshaler).MarshalTraces(batch)
		record, recordErr := framed(batch)
		if err := errors.Join(lineErr, recordErr); err != nil {
			return nil, err
		}
		_, lineErr = lines.Write(append(line, '\n'))
		_, recordErr = records.Write(record)
		if err := errors.Join(lineErr, recordErr); err != nil {
			return nil, err
		}
		size += len(line) + 1
	}
	return f, nil
}

// query runs DuckDB, and returns its peak memory.
func (f *fleet) query(path string) (peak float64, err error) {
	cmd := exec.Command("duckdb", "-csv", "-noheader", "-c", "\n"+staleQuery)
	cmd.Env = append(os.Environ(), "TRACES="+path)
	output, peak, err := runProgram(cmd)
	got := strings.TrimSpace(string(output))
	if err == nil && got != strconv.Itoa(f.stale) {
		err = fmt.Errorf("%s stale reads, want %d", got, f.stale)
	}
	return peak, err
}

// decode has pdata decode each record, and keeps nothing.
func (f *fleet) decode(path string, split bufio.SplitFunc, decoder ptrace.Unmarshaler) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	records := bufio.NewScanner(file)
	records.Buffer(make([]byte, 1<<20), 16<<20)
	records.Split(split)
	spans := 0
	for records.Scan() {
		traces, err := decoder.UnmarshalTraces(records.Bytes())
		if err != nil {
			return err
		}
		spans += traces.SpanCount()
	}
	want := f.requests + f.ops
	if records.Err() == nil && spans != want {
		return fmt.Errorf("%d spans, want %d", spans, want)
	}
	return records.Err()
}

func scanFrames(data []byte, atEOF bool) (advance int, record []byte, err error) {
	const prefix = 4
	if len(data) >= prefix {
		end := prefix + int(binary.BigEndian.Uint32(data))
		if end <= len(data) {
			return end, data[prefix:end], nil
		}
	}
	if atEOF && len(data) > 0 {
		err = io.ErrUnexpectedEOF
	}
	return 0, nil, err
}
