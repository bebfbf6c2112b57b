package digest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// field is a field of a struct that counts.
type field struct {
	index int
	name  string
}

var knownFields sync.Map // from reflect.Type to []field

// fieldsOf lists all the fields of a struct. If it has json tags, it is taken to
// be saved as JSON, and those that JSON leaves out do not count.
func fieldsOf(t reflect.Type) []field {
	if known, ok := knownFields.Load(t); ok {
		return known.([]field)
	}
	all := make([]reflect.StructField, t.NumField())
	for i := range all {
		all[i] = t.Field(i)
	}
	asJSON := slices.ContainsFunc(all, func(f reflect.StructField) bool { return f.Tag.Get("json") != "" })
	var fields []field
	for i, f := range all {
		tag := f.Tag.Get("json")
		if asJSON && (tag == "-" || !f.IsExported() && !f.Anonymous) {
			continue
		}
		name, _, _ := strings.Cut(tag, ",")
		fields = append(fields, field{i, cmp.Or(name, f.Name)})
	}
	knownFields.Store(t, fields)
	return fields
}
