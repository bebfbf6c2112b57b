package clickhouse

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"
)

//go:embed sql/*.sql
var sqlFiles embed.FS

// moment is the precision with which the requests around a call are looked up.
const moment = 10 * time.Millisecond

const (
	hexID   = "reinterpretAsUInt64(reverse(unhex(%[1]s)))"
	isHexOf = "length(%[1]s) = %[2]d AND hex(unhex(%[1]s)) = upper(%[1]s)"
)

// macro returns a template function that puts SQL expressions into a format.
func macro(format string) func(...any) string {
	return func(expressions ...any) string { return fmt.Sprintf(format, expressions...) }
}

var queries = template.Must(template.New("").Option("missingkey=error").Funcs(template.FuncMap{
	"hexID": macro(hexID),
	// These two agree with the span decoder.
	"pseudonym": func(x string) string {
		return fmt.Sprintf("multiIf(%[1]s = '', 0, "+isHexOf+", "+hexID+", reinterpretAsUInt64(reverse(substring(SHA256(%[1]s), 1, 8))))", x, 16)
	},
	"instanceID": func(x string) string {
		return fmt.Sprintf("toUInt32(multiIf(%[1]s = '', 0, "+isHexOf+" AND %[1]s != '00000000', "+hexID+", bitOr(xxh3(%[1]s), 1)))", x, 8)
	},
	"isSet":     macro("left(attributes['%s'], 1) IN ('t', 'T', '1')"),
	"flagValue": macro("substringIndex(pairs[indexOf(flags, '%s')], ':', -1)"),
	"numbersOf": macro(`arrayMap(e -> toInt64OrZero(extract(e, '[[,]%s:(-?[0-9]+)')), timed)`),
	"inSlice":   macro("intHash64(%s) %% {slices:UInt64} = {slice:UInt64}"),
	"moment":    macro("cityHash64(instance, intDiv(%s, " + strconv.Itoa(int(moment)) + "))"),
	"item":      macro("(toUInt8(%s), toUInt64(%s), toUInt64(%s), toInt64(0), toUInt64(0))"),
	// These shift an array by one call, and put 0 in the free place.
	"previous": macro("arrayPushFront(arrayPopBack(%s), 0)"),
	"next":     macro("arrayPushBack(arrayPopFront(%s), 0)"),
	// These give each call the element of the nearest call for which the second array is not 0.
	"carry":     macro("arrayFill((x, keep) -> keep != 0, %s, %s)"),
	"carryBack": macro("arrayReverseFill((x, keep) -> keep != 0, %s, %s)"),
}).ParseFS(sqlFiles, "sql/*.sql"))

// shape is what the templates ask about.
type shape struct {
	// These say which kinds of span and attribute the window holds.
	CallSpans, Compact, Unfamiliar, Systems bool
	Sliced, Moments                         bool
	MaxCalls, MaxSpans, MaxRows, Moment     int64
	// Sets holds, by name, the expression of each list that is bound.
	Sets map[string]string
}

// query is a template's name with all that it needs.
type query struct {
	name   string
	shape  shape
	params map[string]string
}

// with returns the query with one more parameter.
func (q query) with(name string, value any) query {
	q.params = maps.Clone(q.params)
	switch value := value.(type) {
	case string:
		q.params[name] = escapeParameter.Replace(value)
	case []string:
		quoted := make([]string, len(value))
		for i, text := range value {
			quoted[i] = "'" + escapeParameter.Replace(text) + "'"
		}
		q.params[name] = "[" + strings.Join(quoted, ",") + "]"
	default:
		q.params[name] = fmt.Sprint(value)
	}
	return q
}

// ClickHouse reads a parameter as it reads a field of tab-separated text.
var escapeParameter = strings.NewReplacer(`\`, `\\`, "'", `\'`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

// withSet returns the query with a list of numbers, in rising order. A long
// one takes several parameters, because the server limits each to 128 KiB.
func withSet[T int64 | uint64](q query, name string, set map[T]bool) query {
	const perParameter = 5000
	kind := "UInt64"
	if _, signed := any(T(0)).(int64); signed {
		kind = "Int64"
	}
	q.params, q.shape.Sets = maps.Clone(q.params), maps.Clone(q.shape.Sets)
	parts := []string{"CAST([], 'Array(" + kind + ")')"}
	for chunk := range slices.Chunk(slices.Sorted(maps.Keys(set)), perParameter) {
		part := name + strconv.Itoa(len(parts))
		q.params[part] = list(chunk)
		parts = append(parts, "{"+part+":Array("+kind+")}")
	}
	q.shape.Sets[name] = "arrayConcat(" + strings.Join(parts, ", ") + ")"
	return q
}

// list returns numbers as the value of an array parameter.
func list[T int64 | uint64](numbers []T) string {
	return strings.ReplaceAll(fmt.Sprint(numbers), " ", ",")
}

func (q query) text() (string, error) {
	var text strings.Builder
	err := queries.ExecuteTemplate(&text, q.name, q.shape)
	return text.String() + "\nFORMAT JSONEachRow", err
}

// number is a 64-bit integer of either sign. The server's settings decide whether it comes in quotes.
type number uint64

func (n *number) UnmarshalJSON(text []byte) error {
	digits, negative := strings.CutPrefix(strings.Trim(string(text), `"`), "-")
	value, err := strconv.ParseUint(digits, 10, 64)
	if negative {
		value = -value
	}
	*n = number(value)
	return err
}
