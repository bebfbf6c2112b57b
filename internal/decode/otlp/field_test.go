package otlp

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/VictoriaMetrics/easyproto"
	"google.golang.org/protobuf/encoding/protowire"
)

func TestFieldsAgreeWithALibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := [][]byte{{0}, {1}, {2}, {0x08}, {0x09}, {0x0a}, {0x0b}, {0x0d}, {0x7f}, {0x80}, {0x82}, bytes.Repeat([]byte{0xff}, 8)}
	for range 100_000 {
		var message []byte
		for range 1 + random.IntN(8) {
			message = append(message, pieces[random.IntN(len(pieces))]...)
		}
		var want easyproto.FieldContext
		rest, err := want.NextField(message)
		got := fieldAt(message, 0)
		if err != nil && got.end == 0 && shortEnd(message, 0, 1) == 0 {
			continue
		}
		data, _ := want.Bytes()
		varint, _ := want.Uint64()
		fixed, _ := want.Fixed64()
		short := shortEnd(message, 0, 1)
		if err != nil || got.end != len(message)-len(rest) || got.number() != uint64(want.FieldNum) || !bytes.Equal(got.data(message), data) ||
			got.as(protowire.VarintType) != varint || got.as(protowire.Fixed64Type) != fixed || short != 0 && short != got.end {
			t.Fatalf("%x: got %+v, want %+v, %v", message, got, want, err)
		}
	}
}
