package gorillawrap

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"
)

// canonical encodes values so that they read the same before a save and after
// the load, whether the store uses gob or JSON. Order, pointers, number types
// and the difference between nil and empty do not survive those, so none counts.
func canonical(values map[any]any) ([]byte, error) {
	entries := make([][]byte, 0, len(values))
	for key, value := range values {
		entry, err := json.Marshal([]any{key, value})
		if err == nil && (!isText(key) || !isText(value)) {
			entry, err = normalize(entry)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, bytes.Compare)
	return bytes.Join(entries, nil), nil
}

// isText reports whether v encodes as a string that normalize would leave as it is.
func isText(v any) bool {
	text, _ := v.(string)
	data, _ := v.([]byte)
	return len(data) > 0 || text != "" && utf8.ValidString(text)
}

func normalize(entry []byte) ([]byte, error) {
	var tree any
	if err := json.Unmarshal(entry, &tree); err != nil {
		return nil, err
	}
	return json.Marshal(prune(tree))
}

// prune turns whatever is zero or empty into nil, and drops such fields.
func prune(tree any) any {
	var empty bool
	switch node := tree.(type) {
	case map[string]any:
		for name, child := range node {
			node[name] = prune(child)
		}
		maps.DeleteFunc(node, func(_ string, child any) bool { return child == nil })
		empty = len(node) == 0
	case []any:
		for i, child := range node {
			node[i] = prune(child)
		}
		empty = len(node) == 0
	default:
		empty = node == "" || node == 0.0 || node == false
	}
	if empty {
		return nil
	}
	return tree
}
