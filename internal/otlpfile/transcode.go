package otlpfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/VictoriaMetrics/easyproto"
	"github.com/go-faster/jx"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxLine  = 256 << 20
	maxDepth = 200 // of messages inside one another
)

// ErrTooLarge refuses a batch that would make a line of more than 256 MiB.
var ErrTooLarge = errors.New("the batch is too large")

var errNotProto = errors.New("not valid OTLP protobuf")

// Transcode makes a line of a batch in protobuf, or nothing of an empty one.
// Unlike protojson, it writes ids in hex as OTLP asks, and builds no messages,
// which can take a hundred times the memory of their encoding.
func Transcode(batch []byte) ([]byte, error) {
	w := jx.Writer{Buf: make([]byte, 0, min(len(batch)*5/2, maxLine))}
	if err := tracesData().write(&w, batch, 0); err != nil {
		return nil, err
	}
	if string(w.Buf) == "{}" {
		return nil, nil
	}
	return append(w.Buf, '\n'), nil
}

// schema lists a message's fields by number.
type schema struct{ fields []field }

type field struct {
	name     string // quoted, with its colon; empty for an unused number
	kind     protoreflect.Kind
	list, id bool
	message  *schema
}

var tracesData = sync.OnceValue(func() *schema {
	return schemaOf(new(tracepb.TracesData).ProtoReflect().Descriptor(), map[protoreflect.FullName]*schema{})
})

func schemaOf(message protoreflect.MessageDescriptor, known map[protoreflect.FullName]*schema) *schema {
	if message == nil {
		return nil
	}
	if s := known[message.FullName()]; s != nil {
		return s
	}
	s := new(schema)
	known[message.FullName()] = s
	for i := range message.Fields().Len() {
		f := message.Fields().Get(i)
		s.fields = append(s.fields, make([]field, max(0, int(f.Number())+1-len(s.fields)))...)
		s.fields[f.Number()] = field{
			name: strconv.Quote(f.JSONName()) + ":", kind: f.Kind(), list: f.IsList(),
			id: strings.HasSuffix(f.JSONName(), "Id"), message: schemaOf(f.Message(), known),
		}
	}
	return s
}

// write leaves out the fields that it does not know.
func (s *schema) write(w *jx.Writer, message []byte, depth int) (err error) {
	if depth > maxDepth {
		return errNotProto
	}
	var (
		value easyproto.FieldContext
		last  *field
	)
	endList := func() {
		if last != nil && last.list {
			w.ArrEnd()
		}
	}
	w.ObjStart()
	for len(message) > 0 {
		if message, err = value.NextField(message); err != nil || value.FieldNum == 0 {
			return errNotProto
		}
		if int(value.FieldNum) >= len(s.fields) || s.fields[value.FieldNum].name == "" {
			continue
		}
		f := &s.fields[value.FieldNum]
		if f == last && f.list {
			w.Comma()
		} else {
			if endList(); last != nil {
				w.Comma()
			}
			w.Buf = append(w.Buf, f.name...)
			if f.list {
				w.ArrStart()
			}
		}
		last = f
		if f.message == nil {
			err = f.writeScalar(w, &value)
		} else if nested, ok := value.MessageData(); ok {
			err = f.message.write(w, nested, depth+1)
		} else {
			err = errNotProto
		}
		if err != nil {
			return err
		}
		if len(w.Buf) > maxLine {
			return ErrTooLarge
		}
	}
	endList()
	w.ObjEnd()
	return nil
}

func (f *field) writeScalar(w *jx.Writer, value *easyproto.FieldContext) error {
	var ok bool
	switch f.kind {
	case protoreflect.StringKind:
		var text []byte
		text, ok = value.Bytes()
		if !utf8.Valid(text) {
			text = bytes.ToValidUTF8(text, []byte("\ufffd"))
		}
		w.ByteStr(text)
	case protoreflect.BytesKind:
		var raw []byte
		raw, ok = value.Bytes()
		if f.id {
			w.Buf = append(hex.AppendEncode(append(w.Buf, '"'), raw), '"')
		} else {
			w.Base64(raw)
		}
	case protoreflect.BoolKind:
		var b bool
		b, ok = value.Bool()
		w.Bool(b)
	case protoreflect.DoubleKind:
		var x float64
		x, ok = value.Double()
		if math.IsNaN(x) || math.IsInf(x, 0) {
			w.Str(strings.NewReplacer("+", "", "Inf", "Infinity").Replace(strconv.FormatFloat(x, 'g', -1, 64)))
		} else {
			w.Float64(x)
		}
	case protoreflect.Fixed64Kind:
		var n uint64
		n, ok = value.Fixed64()
		w.Buf = append(strconv.AppendUint(append(w.Buf, '"'), n, 10), '"')
	case protoreflect.Int64Kind:
		var n int64
		n, ok = value.Int64()
		w.Buf = append(strconv.AppendInt(append(w.Buf, '"'), n, 10), '"')
	case protoreflect.Fixed32Kind:
		var n uint32
		n, ok = value.Fixed32()
		w.UInt32(n)
	default: // enums and counts
		var n int64
		n, ok = value.Int64()
		w.Int64(n)
	}
	if !ok {
		return errNotProto
	}
	return nil
}
