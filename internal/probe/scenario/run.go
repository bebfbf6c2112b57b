package scenario

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpdiag/mcpdiag/internal/random"
)

// Values is what one run of a scenario knows: its nonce, and what its steps have saved.
type Values map[string]any

// NewValues begins a run.
func NewValues() Values { return Values{nonce: strings.ToLower(random.Text())} }

// Input returns a step's args or params with their references filled in. A
// text that is one reference and nothing else takes the saved value's type.
func (v Values) Input(s *Step) map[string]any {
	return mapTexts(s.input, func(text string) any {
		match := reference.FindStringSubmatch(text)
		if match != nil && match[0] == text {
			return v[match[1]]
		}
		return v.expand(text)
	}).(map[string]any)
}

func (v Values) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string { return Text(v[match[2:len(match)-1]]) })
}

// Check holds a result against a step, and returns the values that the step saves.
func (v Values) Check(s *Step, result json.RawMessage) (Values, error) {
	wanted := v.expand(s.contains)
	plainlyThere := bytes.Contains(result, []byte(wanted))
	if plainlyThere && len(s.save) == 0 {
		return nil, nil
	}
	decoded := decode(result)
	if !plainlyThere && !holdsText(decoded, wanted) {
		return nil, errors.New(`its result lacked the text of "contains"`)
	}
	saved := Values{}
	for name, path := range s.save {
		saved[name] = follow(decoded, path)
		if saved[name] == nil {
			return nil, fmt.Errorf("%w as ${%s}", ErrNothingToSave, name)
		}
	}
	return saved, nil
}

// holdsText finds a text that the server's spacing or escapes had hidden.
func holdsText(decoded any, wanted string) bool {
	found := strings.Contains(Text(decoded), wanted)
	mapTexts(decoded, func(text string) any {
		found = found || strings.Contains(text, wanted)
		return text
	})
	return found
}

// ErrNothingToSave says that a pointer of "save" matched nothing.
var ErrNothingToSave = errors.New("its result had nothing to save")

// Text returns a string as it is, and any other value as JSON.
func Text(value any) string {
	text, isText := value.(string)
	if isText {
		return text
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON
	return strings.TrimSuffix(encoded.String(), "\n")
}

// decode keeps numbers as they are written, and returns nil for what is not JSON.
func decode(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// follow returns the value at a JSON Pointer, or nil. The pointer may lead on
// into a text that holds JSON, which is how many tools return their results.
func follow(value any, path string) any {
	for _, name := range strings.Split(path, "/")[1:] {
		text, isText := value.(string)
		if isText {
			value = decode([]byte(text))
		}
		switch parent := value.(type) {
		case map[string]any:
			value = parent[unescapePointer.Replace(name)]
		case []any:
			i, err := strconv.Atoi(name)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
}

// mapTexts returns a copy of a decoded JSON value in which each string is replaced.
func mapTexts(value any, replace func(string) any) any {
	switch value := value.(type) {
	case string:
		return replace(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapTexts(item, replace)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for name, member := range value {
			object[name] = mapTexts(member, replace)
		}
		return object
	}
	return value
}
