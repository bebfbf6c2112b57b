package attr

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var attributeName = regexp.MustCompile("[`\"]([a-z_]+(?:\\.[a-z_-]+)+)[`\"]")

// declared returns the names of attributes that the package's constants hold.
func declared(t *testing.T) map[string]bool {
	names := map[string]bool{}
	files, _ := filepath.Glob("*.go")
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if literal, ok := node.(*ast.BasicLit); ok && attributeName.MatchString(literal.Value) {
				names[strings.Trim(literal.Value, `"`)] = true
			}
			return true
		})
	}
	return names
}

// documented returns the names in the first column of the manual's tables.
func documented(t *testing.T) map[string]bool {
	page, err := os.ReadFile("../../docs/spans.md")
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for _, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(string(page), -1) {
		for _, match := range attributeName.FindAllStringSubmatch(cell, -1) {
			names[match[1]] = true
		}
	}
	return names
}

func TestTheManualListsEveryAttribute(t *testing.T) {
	inCode, inManual := declared(t), documented(t)
	if !inCode[Op] {
		t.Fatalf("found only %v", inCode)
	}
	all := maps.Clone(inCode)
	maps.Copy(all, inManual)
	for name := range all {
		if !inCode[name] || !inManual[name] {
			t.Errorf("%s: in package attr %t, in docs/spans.md %t", name, inCode[name], inManual[name])
		}
	}
}
