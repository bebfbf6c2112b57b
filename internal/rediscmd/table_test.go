package rediscmd

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

type words []string

func (w words) Len() int          { return len(w) }
func (w words) Text(i int) string { return w[i] }

var now = time.Unix(1000, 0)

func describe(args words) string {
	var parts []string
	for _, e := range Effects(nil, args, now) {
		text := e.Kind.String() + " " + args[e.Key]
		if e.Field != 0 {
			text += "." + args[e.Field]
		}
		if e.Value != 0 {
			text += "=" + args[e.Value]
		}
		if e.TTL != 0 {
			text += fmt.Sprint(" for ", e.TTL)
		}
		text += []string{"", " if absent", " if present", " if value", " if lifetime"}[e.When]
		if e.Opaque {
			text += " opaque"
		}
		if e.Persist {
			text += " for ever"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ", ")
}

func TestEffects(t *testing.T) {
	for command, want := range map[string]string{
		"GET k":                          "read k",
		"mget a b":                       "read a, read b",
		"GETEX k EX 5":                   "read k for 5s",
		"GETEX k PERSIST":                "read k for ever",
		"GETEX k EXAT 1":                 "read k, delete k if present",
		"GETDEL k":                       "read k, delete k if present",
		"SET k v":                        "write k=v",
		"SET k v EXAT 1060 XX":           "write k=v for 1m0s if present",
		"SET k v nx pxat 1000500":        "write k=v for 500ms if absent",
		"SET k v EXAT 1":                 "delete k",
		"SET k v IFDEQ nx GET":           "read k, write k=v if value",
		"SET k v IFDNE 00":               "write k=v if value",
		"PSETEX k 20 v":                  "write k=v for 20ms",
		"MSETNX a 1 b 2":                 "write a=1 if absent, write b=2 if absent",
		"MSETEX 2 a 1 b 2 XX EX 1":       "write a=1 for 1s if present, write b=2 for 1s if present",
		"DELEX k":                        "delete k",
		"DELEX k IFEQ v":                 "delete k if value",
		"EXPIRE k 60":                    "exists k for 1m0s if present",
		"PEXPIRE k 60 GT":                "exists k for 60ms if lifetime",
		"EXPIRE k 0":                     "delete k if present",
		"PEXPIREAT k 5":                  "delete k if present",
		"HGETALL k":                      "read k",
		"HMGET k f g":                    "read k.f, read k.g",
		"HSET k f 1 g 2":                 "write k.f=1, write k.g=2",
		"HSETNX k f v":                   "write k.f=v if absent",
		"HDEL k f":                       "delete k.f",
		"HINCRBY k f 1":                  "write k.f opaque",
		"HGETDEL k FIELDS 1 f":           "read k.f, delete k.f",
		"HGETEX k EX 5 FIELDS 1 fields":  "read k.fields for 5s",
		"HSETEX k FNX PX 5 FIELDS 1 f v": "write k.f=v for 5ms if absent",
		"HEXPIRE k 5 GT FIELDS 2 f g":    "exists k.f for 5s if lifetime, exists k.g for 5s if lifetime",
		"HPEXPIREAT k 5 FIELDS 1 f":      "delete k.f if present",
		"HPERSIST k FIELDS 1 f":          "exists k.f if lifetime for ever",
		"HSET k" + strings.Repeat(" f v", MaxFields+1): "write k opaque",
		"HMGET k" + strings.Repeat(" f", MaxFields+1):  "read k opaque",
		"COPY a b":                   "write b opaque",
		"EVAL script 2 a b argument": "write a opaque, write b opaque",
	} {
		if got := describe(strings.Fields(command)); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestRefusedAndUnknownCommandsHaveNoEffects(t *testing.T) {
	for _, command := range []string{
		"GET", "GET a b", "SETEX k 0 v", "SETEX k +1 v", "SET k v EX -1", "SET k v EX", "SET k v NX XX", "SET k v EX 1 KEEPTTL",
		"SET k v EX 9223372036854775", "SET k v PERSIST", "MSET a 1 b", "MSETEX 2 a 1", "EXPIRE k soon", "EXPIRE k 1 NX GT",
		"GETEX k NX", "DELEX k NX", "HSET k f v g", "HEXPIRE k 5 FIELDS 2 f", "HGETEX k NX FIELDS 1 f",
		"EVAL script 2 a", "AUTH password",
	} {
		if got := describe(strings.Fields(command)); got != "" {
			t.Errorf("%s: got %q", command, got)
		}
	}
}

func TestEffectsPointIntoTheArguments(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	vocabulary := append(strings.Fields("k - 0 1 2 -1 9223372036854775807 nx xx get ex pxat keepttl persist ifeq gt fields fnx"), "")
	for name := range table {
		for range 300 {
			args := words{name}
			for range rng.IntN(7) {
				args = append(args, vocabulary[rng.IntN(len(vocabulary))])
			}
			for _, e := range Effects(nil, args, now) {
				if e.Key < 1 || e.Key >= len(args) || e.Value >= len(args) || e.Field >= len(args) || e.TTL < 0 {
					t.Fatalf("%q: %+v", args, e)
				}
			}
		}
	}
}
