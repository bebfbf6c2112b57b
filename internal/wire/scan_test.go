package wire_test

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

func writeChunks(w io.Writer, text string, size func() int) {
	for p := []byte(text); len(p) > 0; {
		n := min(len(p), size())
		_, _ = w.Write(p[:n])
		clear(p[:n]) // the caller may reuse its buffer
		p = p[n:]
	}
}

// generator writes JSON full of decoys, with members in any order.
type generator struct{ *rand.Rand }

func (g generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g generator) space() string { return g.pick("", "", "", " ", "\t ") }

func (g generator) text() string {
	s := `"`
	for range g.IntN(5) {
		s += g.pick(`\"`, `\\`, `\/`, `\u00e9`, "é", `\n`, "}", "]", "{", ",", ":", "id", "a")
	}
	return s + `"`
}

func (g generator) object(members ...string) string {
	g.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return "{" + g.space() + strings.Join(members, g.space()+","+g.space()) + g.space() + "}"
}

func (g generator) member(key, value string) string { return key + g.space() + ":" + g.space() + value }

func (g generator) value(depth int) string {
	switch g.IntN(2 + min(depth, 2)) {
	case 0:
		return g.text()
	case 1:
		return g.pick("null", "true", "-1.5e3", "7", "[]", "{}")
	case 2:
		return "[" + g.value(depth-1) + "," + g.space() + g.value(depth-1) + "]"
	}
	return g.object(g.member(g.pick(`"id"`, `"method"`, `"error"`, `"name"`, `"isError"`), g.value(depth-1)), g.member(g.text(), g.value(depth-1)))
}

func (g generator) noise() string { return g.member(`"x`+g.text()[1:], g.value(4)) }

func TestSnifferAgreesWithEncodingJSON(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 3))}
	size := func() int { return g.IntN(1 << g.IntN(9)) }
	for range 3000 {
		id, replyID := g.pick(g.text(), "1", "-20", "9007199254740993"), g.pick("", "", `"other"`)
		request := g.object(g.noise(), g.member(g.pick(`"id"`, `"\u0069d"`), id), g.member(`"method"`, `"m`+g.text()[1:]),
			g.member(`"params"`, g.object(g.noise(), g.member(`"name"`, g.text()), g.member(`"_meta"`, g.object(g.noise(), g.member(`"traceparent"`, g.text()))))))
		if replyID == "" {
			replyID = id
		}
		response := g.object(g.noise(), g.member(`"id"`, replyID), g.member(`"result"`, g.object(g.noise(), g.member(`"isError"`, g.pick("true", "false")))))
		var want struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name string
				Meta struct{ Traceparent string } `json:"_meta"`
			}
			Result struct{ IsError bool }
		}
		for _, text := range []string{response, request} {
			if err := json.Unmarshal([]byte(text), &want); err != nil {
				t.Fatal(err, text)
			}
		}

		x, content, deep := wire.Exchange{Verb: diag.POST}, g.pick(jsonType, sseType), g.IntN(2) == 0
		if content == sseType {
			response = strings.ReplaceAll(event(progress)+event(response), "\n", g.pick("\n", "\r\n", "\r"))
		}
		writeChunks(&x.Request, request, size)
		x.SetResponse(http.StatusOK, content, nil, deep)
		writeChunks(&x, response, size)

		if m := x.Request.Message; m.Method != want.Method || m.Name != want.Params.Name || m.Traceparent != want.Params.Meta.Traceparent ||
			!x.Request.Calls() || string(x.Request.CallIDs()[0]) != string(want.ID) {
			t.Fatalf("%s\nread as %+v", request, m)
		}
		outcome, _ := x.Judge()
		if outcome != map[bool]diag.Outcome{true: diag.OK, false: diag.Misrouted}[replyID == id] || deep && x.Response.Failure.ToolError != want.Result.IsError {
			t.Fatalf("%s\n%s\njudged %q, %+v", request, response, outcome, x.Response.Failure)
		}
	}
}

func TestSnifferMemoryIsBounded(t *testing.T) {
	for start, piece := range map[string]string{`{"method":"`: "x", `{"id":`: "1", `{"`: "k", `{"params":`: "[", `[`: "{},"} {
		var body wire.RequestBody
		chunk := []byte(strings.Repeat(piece, 1<<16))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = body.Write([]byte(start))
		for range 16 {
			_, _ = body.Write(chunk)
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<16 {
			t.Errorf("%s%s...: allocated %d bytes", start, piece, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

// FuzzSniffer checks that no input crashes the sniffer, that chunking changes
// nothing, and that valid JSON is seen to its end.
func FuzzSniffer(f *testing.F) {
	f.Add(call, reply, uint8(1), false)
	f.Add("["+call+","+notification+"]", "id: 1\r\n"+event(rpcError(`"a\\"`, 1, "no")), uint8(3), true)
	f.Add(`{"id":1e400,"params":{"_meta":{"_meta":{}}}}`, `[{"result":[{]},"id":{}}]]`, uint8(0), false)
	f.Fuzz(func(t *testing.T, request, response string, chunk uint8, stream bool) {
		s := scene{request: request, status: http.StatusOK, content: jsonType, body: response}
		if stream {
			s.content = sseType
		}
		for _, deep := range []bool{false, true} {
			whole, pieces := s.play(deep, 1<<30), s.play(deep, int(chunk)+1)
			var a, b diag.Request
			whole.Describe(&a)
			pieces.Describe(&b)
			if a != b || whole.Request.Message != pieces.Request.Message || whole.Response.Failure != pieces.Response.Failure {
				t.Fatalf("whole: %+v\nin pieces: %+v", a, b)
			}
			if json.Valid([]byte(request)) && !whole.Request.Ended() || !stream && a.Reason == diag.NotJSON && json.Valid([]byte(response)) && response[0] == '{' {
				t.Fatalf("valid JSON was not seen whole: %+v", a)
			}
		}
	})
}
