// Package scenario reads scenario files, and fills in and checks their steps.
// Its errors never quote an argument or a result.
package scenario

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Scenario is the calls that one client makes, in order.
type Scenario struct{ Steps []Step }

// Step is one call. It has a Method or a Tool.
type Step struct {
	Method, Tool string
	Line         int // where it begins in its file

	input    map[string]any // the args of a tool, or the params of a method
	save     map[string]string
	contains string
	uses     []string // the saved names that it refers to
}

// UsesHandle reports whether the step refers to a value that an earlier one saved.
func (s *Step) UsesHandle() bool { return len(s.uses) > 0 }

// Reads reports whether step n relies on state that an earlier step left on the server.
func (s *Scenario) Reads(n int) bool {
	return n > 0 && (s.Steps[n].UsesHandle() || s.Steps[n].contains != "")
}

// nonce is the name of the value that is new for each run.
const nonce = "nonce"

var (
	reference  = regexp.MustCompile(`\$\{([\w.-]+)\}`)
	methodName = regexp.MustCompile(`^[\w./-]+$`)
	pointer    = regexp.MustCompile(`^(/([^~/]|~[01])*)*$`)
)

// parser walks a file's JSON, and knows which line it is on.
type parser struct {
	*json.Decoder
	text  []byte
	at    int64 // where the part in hand begins
	saved map[string]bool
}

// Parse reads a scenario. Its error begins with the number of the line at fault.
func Parse(text []byte) (*Scenario, error) {
	p := parser{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, saved: map[string]bool{}}
	p.UseNumber()
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		p.at = max(syntax.Offset-1, 0)
		return nil, p.errorf("this is not valid JSON")
	}
	var s Scenario
	err := p.object("a scenario", func(name string) error {
		if name != "steps" {
			return p.errorf("a scenario has steps, and no member %q", name)
		}
		if !p.opens('[') {
			return p.errorf("steps must be an array")
		}
		for p.More() {
			step, err := p.step()
			if err != nil {
				return err
			}
			s.Steps = append(s.Steps, step)
		}
		_, err := p.Token()
		return err
	})
	if err == nil && len(s.Steps) == 0 {
		err = p.errorf("the scenario has no steps")
	}
	if err != nil {
		return nil, err
	}
	return &s, nil
}

func (p *parser) line() int { return 1 + bytes.Count(p.text[:p.at], []byte("\n")) }

func (p *parser) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s", p.line(), fmt.Sprintf(format, args...))
}

// opens takes the next token, and reports whether it is that bracket.
func (p *parser) opens(bracket json.Delim) bool {
	token, _ := p.Token() // the text is valid JSON
	p.at = p.InputOffset()
	return token == bracket
}

// object calls member for each name of an object, to decode its value. Afterwards the object is the part in hand.
func (p *parser) object(what string, member func(name string) error) error {
	if !p.opens('{') {
		return p.errorf("%s must be an object", what)
	}
	start, seen := p.at, map[string]bool{}
	for p.More() {
		token, _ := p.Token()
		name, _ := token.(string)
		p.at = p.InputOffset()
		if seen[name] {
			return p.errorf("%s has %q twice", what, name)
		}
		seen[name] = true
		if err := member(name); err != nil {
			return err
		}
	}
	p.at = start
	_, err := p.Token()
	return err
}

func (p *parser) step() (Step, error) {
	var s Step
	var inputs []string
	err := p.object("a step", func(name string) error {
		if name == "args" || name == "params" {
			inputs = append(inputs, name)
		}
		return p.member(&s, name)
	})
	switch {
	case err != nil:
		return s, err
	case (s.Method == "") == (s.Tool == ""):
		return s, p.errorf("a step needs either a method or a tool")
	case s.Tool == "" && slices.Contains(inputs, "args"), s.Tool != "" && slices.Contains(inputs, "params"):
		return s, p.errorf("a tool takes args, and a method takes params")
	case s.Tool != "":
	case !methodName.MatchString(s.Method):
		return s, p.errorf("the method must look like tools/list")
	case s.Method == "tools/call":
		return s, p.errorf(`call a tool with "tool" and "args"`)
	case s.Method == "initialize" || strings.HasPrefix(s.Method, "notifications/"):
		return s, p.errorf("leave out the handshake and notifications; the probe makes the handshake itself")
	case s.input["_meta"] != nil:
		return s, p.errorf("leave out _meta, which the probe sets")
	}
	s.Line = p.line()
	for name := range s.save {
		p.saved[name] = true
	}
	return s, nil
}

func (p *parser) member(s *Step, name string) error {
	texts := map[string]*string{"method": &s.Method, "tool": &s.Tool, "contains": &s.contains}
	switch name {
	case "method", "tool", "contains":
		if p.Decode(texts[name]) != nil || *texts[name] == "" {
			return p.errorf("%s must be text that is not empty", name)
		}
		return p.resolve(s, s.contains)
	case "args", "params":
		if p.Decode(&s.input) != nil {
			return p.errorf("%s must be an object", name)
		}
		return p.resolve(s, s.input)
	case "save":
		s.save = map[string]string{}
		return p.object("save", func(name string) error {
			var path string
			switch {
			case name == nonce || reference.FindString("${"+name+"}") != "${"+name+"}":
				return p.errorf("a saved name has letters, digits, _, . and -, and is not %s", nonce)
			case p.Decode(&path) != nil || !pointer.MatchString(path):
				return p.errorf("save needs a JSON Pointer for %s, such as /structuredContent/id", name)
			}
			s.save[name] = path
			return nil
		})
	}
	return p.errorf("a step has method, params, tool, args, save and contains, and no member %q", name)
}

// resolve checks that each reference in a value names something that an earlier step saved.
func (p *parser) resolve(s *Step, value any) (err error) {
	mapTexts(value, func(text string) any {
		for _, match := range reference.FindAllStringSubmatch(text, -1) {
			switch name := match[1]; {
			case p.saved[name]:
				s.uses = append(s.uses, name)
			case name != nonce:
				err = p.errorf("no earlier step saves ${%s}", name)
			}
		}
		return text
	})
	return err
}
