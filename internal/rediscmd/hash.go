package rediscmd

import "github.com/mcpdiag/mcpdiag/diag"

// MaxFields bounds the cost of a command on a hash. One that names or returns
// more fields has a single opaque effect on the whole key.
const MaxFields = 64

// fields is where a command's fields are: from an index to the end, width arguments apart.
type fields struct{ from, width int }

// each appends an effect for each field. With a width of 2, a value follows each field.
func (f fields) each(dst []Effect, c command, e Effect) []Effect {
	switch n := c.n - f.from; {
	case n%f.width != 0:
		return dst
	case n/f.width <= MaxFields:
	case e.Kind == diag.Read && e.TTL == 0:
		return readPart(dst, c)
	default:
		return modify(dst, c)
	}
	e.Key = 1
	for e.Field = f.from; e.Field < c.n; e.Field, e.Item = e.Field+f.width, e.Item+1 {
		if f.width == 2 && e.Kind == diag.Write {
			e.Value = e.Field + 1
		}
		dst = append(dst, e)
	}
	return dst
}

func everyField(e Effect) rule {
	return func(dst []Effect, c command) []Effect { return fields{2, 1}.each(dst, c, e) }
}

func everyFieldAndValue(e Effect) rule {
	return func(dst []Effect, c command) []Effect { return fields{2, 2}.each(dst, c, e) }
}

func firstField(e Effect) rule {
	e.Field = 2
	return firstKey(e)
}

// cutFields finds "FIELDS count field..." at the end of a command, and returns the command before it.
func (c command) cutFields(width int) (head command, f fields, ok bool) {
	for i := 2; i < c.n-2; i++ {
		if c.option(i) == "fields" {
			count, ok := c.count(i+1, width)
			return command{c.args, i, c.now}, fields{i + 2, width}, ok && i+2+count*width == c.n
		}
	}
	return head, f, false
}

func hGetDel(dst []Effect, c command) []Effect {
	head, f, ok := c.cutFields(1)
	if !ok || head.n != 2 {
		return dst
	}
	return f.take(dst, c)
}

// take appends the effects of reading the fields and deleting them.
func (f fields) take(dst []Effect, c command) []Effect {
	return f.each(f.each(dst, c, Effect{Kind: diag.Read, Reply: Values}), c, Effect{Kind: diag.Delete})
}

func hGetEx(dst []Effect, c command) []Effect {
	head, f, found := c.cutFields(1)
	o, ok := head.options(2, expiryOption|persistOption)
	switch {
	case !found || !ok:
		return dst
	case o.ttl == ranOut:
		return f.take(dst, c)
	}
	return f.each(dst, c, Effect{Kind: diag.Read, Reply: Values, TTL: o.ttl, Persist: o.has(persistOption)})
}

func hSetEx(dst []Effect, c command) []Effect {
	head, f, found := c.cutFields(2)
	o, ok := head.options(2, expiryOption|keepTTLOption|fieldPresenceOption)
	switch {
	case !found || !ok:
		return dst
	case o.ttl == ranOut:
		return f.each(dst, c, Effect{Kind: diag.Delete, When: o.when, Reply: Applied})
	}
	return f.each(dst, c, Effect{Kind: diag.Write, TTL: o.ttl, KeepTTL: o.has(keepTTLOption), When: o.when, Reply: Applied})
}

func hExpire(unit timeUnit) rule {
	return func(dst []Effect, c command) []Effect {
		head, f, ok := c.cutFields(1)
		if !ok || head.n < 3 {
			return dst
		}
		for _, e := range expire(unit)(nil, head) {
			e.Reply = Codes
			dst = f.each(dst, c, e)
		}
		return dst
	}
}

func hPersist(dst []Effect, c command) []Effect {
	head, f, ok := c.cutFields(1)
	if !ok || head.n != 2 {
		return dst
	}
	return f.each(dst, c, Effect{Kind: diag.Exists, Persist: true, When: IfLifetime, Reply: Codes})
}

// hImport writes fields whose names an earlier command gave.
func hImport(dst []Effect, c command) []Effect {
	if c.option(1) != "set" {
		return dst
	}
	return append(dst, replaced.on(2))
}
