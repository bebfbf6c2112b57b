package rediscmd

import (
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Effects appends the effects of a command to dst, in the order in which they
// happen. An absolute expiry is counted from now. A command has none if the
// table lacks it, or if Redis refuses its arguments.
func Effects(dst []Effect, args Args, now time.Time) []Effect {
	n := args.Len()
	if n < 2 {
		return dst
	}
	row, known := table[strings.ToLower(args.Text(0))]
	if !known || row.arity > 0 && n != row.arity || n < -row.arity {
		return dst
	}
	return row.effects(dst, command{args, n, now})
}

// Intent returns the write that a SET, SETEX or PSETEX was meant to be, whether
// or not Redis accepts its options. It returns nil for any other command.
func Intent(args Args) []Effect {
	if args.Len() < 3 {
		return nil
	}
	switch name := strings.ToLower(args.Text(0)); {
	case name == "set":
		return []Effect{{Kind: diag.Write, Key: 1, Value: 2}}
	case (name == "setex" || name == "psetex") && args.Len() == 4:
		return []Effect{{Kind: diag.Write, Key: 1, Value: 3}}
	}
	return nil
}

// rule appends a command's effects.
type rule func(dst []Effect, c command) []Effect

type row struct {
	// arity counts the name too. As in the reply to COMMAND, -N means at least N.
	arity   int
	effects rule
}

var (
	readPart     = firstKey(Effect{Kind: diag.Read, Opaque: true})
	countMembers = firstKey(Effect{Kind: diag.Exists, Reply: Members})
	readMembers  = firstKey(Effect{Kind: diag.Read, Opaque: true, Reply: Members})
	modify       = firstKey(computed)
	// computed is a write whose result no argument shows.
	computed = Effect{Kind: diag.Write, Opaque: true, KeepTTL: true}
	// replaced is the same for a write that does not keep the lifetime.
	replaced = Effect{Kind: diag.Write, Opaque: true}
)

var table = map[string]row{
	// Strings.
	"get":    {2, firstKey(Effect{Kind: diag.Read, Reply: Value})},
	"mget":   {-2, everyKey(Effect{Kind: diag.Read, Reply: Values})},
	"getex":  {-2, getEx},
	"getdel": {2, getDel},
	"set":    {-3, set},
	"setnx":  {3, setPairs(IfAbsent)},
	"getset": {3, getSet},
	"setex":  {4, setEx(seconds)},
	"psetex": {4, setEx(millis)},
	"mset":   {-3, setPairs(Always)},
	"msetnx": {-3, setPairs(IfAbsent)},
	"msetex": {-4, mSetEx},

	"append": {3, modify}, "setrange": {4, modify}, "setbit": {4, modify}, "bitfield": {-2, modify},
	"incr": {2, modify}, "incrby": {3, modify}, "incrbyfloat": {3, modify}, "increx": {-2, modify},
	"decr": {2, modify}, "decrby": {3, modify},
	"bitop": {-4, keysAt(replaced, 2)},

	// Keys of any type.
	"exists":    {-2, everyKey(Effect{Kind: diag.Exists, Reply: Count})},
	"touch":     {-2, everyKey(Effect{Kind: diag.Exists, Reply: Count})},
	"del":       {-2, everyKey(Effect{Kind: diag.Delete})},
	"unlink":    {-2, everyKey(Effect{Kind: diag.Delete})},
	"delex":     {-2, delEx},
	"expire":    {-3, expire(seconds)},
	"pexpire":   {-3, expire(millis)},
	"expireat":  {-3, expire(unixSeconds)},
	"pexpireat": {-3, expire(unixMillis)},
	"persist":   {2, firstKey(Effect{Kind: diag.Exists, Persist: true, When: IfLifetime, Reply: Applied})},
	"rename":    {3, keysAt(replaced, 1, 2)},
	"renamenx":  {3, keysAt(replaced, 1, 2)},
	"copy":      {-3, keysAt(replaced, 2)},
	"move":      {3, firstKey(replaced)},
	"restore":   {-4, firstKey(replaced)},

	// Scripts may do anything to the keys that they declare.
	"eval": {-3, script}, "evalsha": {-3, script}, "fcall": {-3, script},

	// Hashes.
	"hget":         {3, firstField(Effect{Kind: diag.Read, Reply: Value})},
	"hmget":        {-3, everyField(Effect{Kind: diag.Read, Reply: Values})},
	"hgetall":      {2, firstKey(Effect{Kind: diag.Read, Reply: Fields})},
	"hgetex":       {-5, hGetEx},
	"hgetdel":      {-5, hGetDel},
	"hexists":      {3, firstField(Effect{Kind: diag.Exists, Reply: Applied})},
	"hset":         {-4, everyFieldAndValue(Effect{Kind: diag.Write})},
	"hmset":        {-4, everyFieldAndValue(Effect{Kind: diag.Write})},
	"hsetnx":       {4, everyFieldAndValue(Effect{Kind: diag.Write, When: IfAbsent, Reply: Applied})},
	"hsetex":       {-6, hSetEx},
	"hdel":         {-3, everyField(Effect{Kind: diag.Delete})},
	"hincrby":      {4, firstField(computed)},
	"hincrbyfloat": {4, firstField(computed)},
	"hexpire":      {-6, hExpire(seconds)},
	"hpexpire":     {-6, hExpire(millis)},
	"hexpireat":    {-6, hExpire(unixSeconds)},
	"hpexpireat":   {-6, hExpire(unixMillis)},
	"hpersist":     {-5, hPersist},
	"himport":      {-4, hImport},

	"hkeys": {2, countMembers}, "hlen": {2, countMembers}, "hvals": {2, readMembers},
	"hscan": {-3, readPart}, "hrandfield": {-2, readPart},

	// Other types: what brings a key into being or may empty it, which EXISTS then shows.
	"lpush": {-3, modify}, "rpush": {-3, modify}, "lpop": {-2, modify}, "rpop": {-2, modify},
	"lrem": {4, modify}, "ltrim": {4, modify},
	"sadd": {-3, modify}, "srem": {-3, modify}, "spop": {-2, modify},
	"zadd": {-4, modify}, "zincrby": {4, modify}, "zrem": {-3, modify},
	"zpopmin": {-2, modify}, "zpopmax": {-2, modify}, "zremrangebyscore": {4, modify}, "zremrangebyrank": {4, modify},
	"xadd": {-5, modify}, "pfadd": {-2, modify}, "geoadd": {-5, modify},
	"json.set": {-4, modify}, "json.del": {-2, modify}, "json.get": {-2, readPart},
}
