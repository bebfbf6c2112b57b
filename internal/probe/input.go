package probe

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
)

// ParseHeaders reads the forms of --header:
//
//	Name: value
//	Name: env:VARIABLE
//	Name: @file   the file holds the value
//	@file         the file holds lines of "Name: value"
//
// Its errors never quote a value.
func ParseHeaders(specs []string) (http.Header, error) {
	h := http.Header{}
	for i, spec := range specs {
		if err := addHeader(h, spec); err != nil {
			return nil, fmt.Errorf("--header number %d: %w", i+1, err)
		}
	}
	return h, nil
}

func addHeader(h http.Header, spec string) error {
	if path, ok := strings.CutPrefix(spec, "@"); ok {
		text, err := readText(path)
		for _, line := range strings.Split(text, "\n") {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' {
				name, value, _ := strings.Cut(line, ":")
				err = errors.Join(err, addField(h, name, value))
			}
		}
		return err
	}
	name, value, _ := strings.Cut(spec, ":")
	value, err := resolve(value)
	if err != nil {
		return err
	}
	return addField(h, name, value)
}

// ReadScenario reads a scenario file.
func ReadScenario(path string) (*scenario.Scenario, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("--scenario %s: %w", path, err)
	}
	s, err := scenario.Parse([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("--scenario %s: %w", path, err)
	}
	return s, nil
}

// resolve returns the text that "env:VARIABLE" or "@file" stands for, and any other value as it is.
func resolve(value string) (string, error) {
	value = strings.TrimSpace(value)
	if path, ok := strings.CutPrefix(value, "@"); ok {
		return readText(path)
	}
	if variable, ok := strings.CutPrefix(value, "env:"); ok {
		value = os.Getenv(variable)
		if value == "" {
			return "", errors.New("its environment variable is not set")
		}
	}
	return value, nil
}

// The forms of a header's name and value, from RFC 9110.
var (
	fieldName  = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")
	fieldValue = regexp.MustCompile(`^[^\x00-\x08\x0a-\x1f\x7f]+$`)
)

func addField(h http.Header, name, value string) error {
	value = strings.TrimSpace(value)
	if !fieldName.MatchString(name) || !fieldValue.MatchString(value) {
		return errors.New(`write it as "Name: value", with the value on one line`)
	}
	h.Add(name, value)
	return nil
}

func readText(path string) (string, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("its file cannot be read: %w", errors.Unwrap(err))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return string(text), err
}
