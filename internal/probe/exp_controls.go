package probe

import (
	"context"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func init() {
	register(&experiment{
		name:  "deleted",
		about: "It sends the id of a deleted session, and one that was never issued, to see how the server refuses them.",
		stage: contention, finds: []analyzer.Kind{analyzer.WrongUnknownSessionStatus},
		needs: func(e *era) bool { return byDefault(e) && e.issuesIDs() },
		lanes: 1, trials: atMost(1), cost: 5, run: runDeleted,
	}, &experiment{
		name:  "no-session",
		about: "It leaves the session id out, to see whether the failed requests were answered as if they had none.",
		stage: contention, finds: []analyzer.Kind{analyzer.SessionHeaderStripped},
		needs: func(e *era) bool {
			return byDefault(e) && e.issuesIDs() && !e.saw(func(r *Record) bool {
				return r.Step == diag.Sequential && r.Method == e.large.Method && r.Outcome == diag.OK
			})
		},
		lanes: 1, trials: atMost(1), cost: 1, run: runNoSession,
	})
}

func (e *era) issuesIDs() bool { return e.saw(func(r *Record) bool { return r.Session != 0 }) }

func runDeleted(ctx context.Context, l *lab) {
	for _, s := range l.sessions(ctx, 1) {
		deleted := l.end(ctx, s)
		if !l.next(ctx) {
			return
		}
		if deleted {
			l.send(ctx, request{session: s, message: l.large, step: diag.Deleted, via: l.pool})
		}
		id := altered(s.ID)
		if id != "" {
			askAsStranger(ctx, l, id)
		}
	}
}

// askAsStranger sends a session id that was never issued. An error that live
// sessions get too may be chance, so it then asks again.
func askAsStranger(ctx context.Context, l *lab, id string) {
	const tries = 4
	stranger, m := l.newSession(), l.large
	stranger.ID, m.ID = id, strconv.Quote(diag.AlteredID)
	for range tries {
		answer := l.send(ctx, request{session: stranger, message: m, step: diag.Altered, via: l.pool})
		mayBeChance := answer.Outcome == diag.Error && l.saw(func(r *Record) bool {
			return r.UnaskedError() && r.Status == answer.Status
		})
		if !mayBeChance {
			return
		}
	}
}

// altered returns an id of the same form with one character changed. It returns
// none for an id so short that the result might be somebody's session.
func altered(id string) string {
	// The end of an id may be a counter, and its start a fixed prefix.
	const shortest, counter = 16, 8
	if len(id) < shortest {
		return ""
	}
	i := strings.LastIndexFunc(id[:len(id)-counter], func(c rune) bool { return c < utf8.RuneSelf && (unicode.IsLetter(c) || unicode.IsDigit(c)) })
	if i < 0 {
		return ""
	}
	other := id[i] - 1 // its neighbour is of the same sort, be that hex, base32 or base64
	if strings.ContainsRune("02aA", rune(id[i])) {
		other = id[i] + 1
	}
	return id[:i] + string(other) + id[i+1:]
}

func runNoSession(ctx context.Context, l *lab) {
	if l.next(ctx) {
		r := l.send(ctx, request{session: l.newSession(), message: l.large, step: diag.NoSession, via: l.pool})
		l.adopt(ctx, &r)
	}
}
