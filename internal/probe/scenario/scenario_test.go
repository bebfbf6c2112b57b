package scenario_test

import (
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
)

func TestBadFilesNameTheirLine(t *testing.T) {
	const first = "{\"steps\": [\n{\"tool\": \"a\", \"save\": {\"id\": \"/id\"}},\n"
	for text, want := range map[string]string{
		"":                "line 1: this is not valid JSON",
		"[]":              "line 1: a scenario must be an object",
		`{"steps": []}`:   "line 1: the scenario has no steps",
		"{\n\"step\": 1}": `line 2: a scenario has steps, and no member "step"`,
		`{"steps": {}}`:   "line 1: steps must be an array",

		first + `{"tool": CANARY}]}`:                               "line 3: this is not valid JSON",
		first + `"CANARY"]}`:                                       "line 3: a step must be an object",
		first + `{}]}`:                                             "line 3: a step needs either",
		first + `{"tool": "a", "method": "b"}]}`:                   "line 3: a step needs either",
		first + `{"tool": "a",` + "\n" + `"contain": "CANARY"}]}`:  `line 4: a step has method`,
		first + `{"tool": "a", "tool": "b"}]}`:                     `line 3: a step has "tool" twice`,
		first + `{"tool": "a", "args": ["CANARY"]}]}`:              "line 3: args must be an object",
		first + `{"method": "ping", "args": {}}]}`:                 "line 3: a tool takes args",
		first + `{"method": "initialize"}]}`:                       "line 3: leave out the handshake",
		first + `{"method": "a\"b"}]}`:                             "line 3: the method must look like",
		first + `{"tool": "a", "args": {"x": ["CANARY ${ib}"]}}]}`: "line 3: no earlier step saves ${ib}",
		first + `{"tool": "a", "save": {"x": "id"}}]}`:             "line 3: save needs a JSON Pointer",
		first + `{"tool": "a", "save": {"nonce": "/id"}}]}`:        "line 3: a saved name",
	} {
		_, err := scenario.Parse([]byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%s: %v, want %s", text, err, want)
		}
	}
}

func TestValuesPassFromResultsToArguments(t *testing.T) {
	s, err := scenario.Parse([]byte(`{"steps": [
		{"tool": "a", "contains": "é\"<", "save": {"n": "/a~1b/1", "id": "/content/0/text/id"}},
		{"tool": "b", "args": {"n": "${n}", "list": ["#${n} ${id}"]}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	values := scenario.NewValues()
	saved, err := values.Check(&s.Steps[0], []byte(`{"a/b": ["\u00e9\"\u003c", 9007199254740993], "content": [{"text": "{\"id\": \"${n}\\\"\"}"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	got, want := scenario.Text(saved.Input(&s.Steps[1])), `{"list":["#9007199254740993 ${n}\""],"n":9007199254740993}`
	if got != want || s.Reads(0) || !s.Reads(1) {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, result := range []string{``, `{}`, `{"a/b": ["é\"<"]}`} {
		if _, err := values.Check(&s.Steps[0], []byte(result)); err == nil {
			t.Errorf("%q passed", result)
		}
	}
}
