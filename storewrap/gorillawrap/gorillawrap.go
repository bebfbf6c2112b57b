// Package gorillawrap records the loads and saves of a gorilla/sessions store.
package gorillawrap

import (
	"errors"
	"io/fs"
	"net/http"
	"reflect"
	"time"

	"github.com/gorilla/securecookie"
	"github.com/gorilla/sessions"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// Wrap returns a store that records each load and save. A gorilla store shows
// no bytes, so sizes and fingerprints are those of a canonical form of Values.
// A session without an id, as in a cookie store, is recorded as opaque.
// Gorilla loads a session once per request, so Wrap panics if it is given an
// option of the buffer.
func Wrap(store sessions.Store, opts ...storewrap.Option) sessions.Store {
	asCookies := func(c *capture.StoreConfig) { c.Cookies = true }
	return &wrapped{store, storewrap.NewObserver(append([]storewrap.Option{asCookies}, opts...)...)}
}

type wrapped struct {
	store    sessions.Store
	observer *storewrap.Observer
}

// Get goes through the registry, as the inner Get would. Forwarding it would
// hide the load, and bind the session's Save to the inner store.
func (w *wrapped) Get(r *http.Request, name string) (*sessions.Session, error) {
	return sessions.GetRegistry(r).Get(w, name)
}

func (w *wrapped) New(r *http.Request, name string) (*sessions.Session, error) {
	loaded, err := w.load(r, name)
	if loaded == nil {
		return nil, err
	}
	session := sessions.NewSession(w, name)
	session.ID, session.Values, session.Options, session.IsNew = loaded.ID, loaded.Values, loaded.Options, loaded.IsNew
	return session, err
}

func (w *wrapped) load(r *http.Request, name string) (*sessions.Session, error) {
	cookie, err := r.Cookie(name)
	if err != nil {
		return w.store.New(r, name) // there is nothing to look up
	}
	id := w.idIn(cookie)
	call := w.observer.Begin(r.Context(), diag.Read, key(name, id))
	session, err := w.store.New(r, name)
	if session == nil {
		call.End(err)
		return nil, err
	}
	if session.ID != id || id == "" {
		// The clock started under another key, so this record's time is not the load's.
		call = w.observer.Begin(r.Context(), diag.Read, key(name, session.ID))
		call.Mark(diag.Opaque)
	}
	switch {
	case err != nil && !meansAbsent(err):
		call.End(err)
	case err != nil || session.IsNew:
		call.EndLookup(false, nil)
	default:
		setValue(&call, session, 0)
		call.End(nil)
	}
	return session, err
}

// idIn finds the session id before the load, since a call is timed under its
// key. Stores put it in the cookie as it is, or sign it with their Codecs field.
func (w *wrapped) idIn(cookie *http.Cookie) string {
	store := reflect.Indirect(reflect.ValueOf(w.store))
	if store.Kind() != reflect.Struct {
		return cookie.Value
	}
	field, _ := store.Type().FieldByName("Codecs")
	if field.Type != reflect.TypeFor[[]securecookie.Codec]() {
		return cookie.Value
	}
	var id string
	if codecs, err := store.FieldByIndexErr(field.Index); err == nil {
		// A cookie that does not decode names no session.
		_ = securecookie.DecodeMulti(cookie.Name, cookie.Value, &id, codecs.Interface().([]securecookie.Codec)...)
	}
	return id
}

// meansAbsent reports whether err is a missing file, or an expired or foreign cookie.
func meansAbsent(err error) bool {
	var cookieErr securecookie.Error
	return errors.As(err, &cookieErr) && cookieErr.IsDecode() || errors.Is(err, fs.ErrNotExist)
}

func (w *wrapped) Save(r *http.Request, rw http.ResponseWriter, session *sessions.Session) error {
	kind, maxAge := diag.Write, 0
	if session.Options != nil {
		maxAge = session.Options.MaxAge
	}
	if maxAge < 0 {
		kind = diag.Delete
	}
	id := session.ID
	call := w.observer.Begin(r.Context(), kind, key(session.Name(), id))
	err := w.store.Save(r, rw, session)
	if session.ID != id {
		// No other request knows a new id yet, so the late start misleads nobody.
		call = w.observer.Begin(r.Context(), kind, key(session.Name(), session.ID))
	}
	// With a MaxAge of zero, some stores save and others delete.
	if maxAge == 0 || session.ID == "" {
		call.Mark(diag.Opaque)
	}
	if kind == diag.Write {
		setValue(&call, session, time.Duration(maxAge)*time.Second)
	}
	call.End(err)
	return err
}

func key(name, id string) string { return name + ":" + id }

func setValue(call *storewrap.Call, session *sessions.Session, ttl time.Duration) {
	value, err := canonical(session.Values)
	switch {
	case err != nil:
		call.Mark(diag.Opaque)
	case session.ID == "":
		// All clients share this key, so one of them could test guesses at the others' values.
		call.SetValue(make([]byte, len(value)), ttl)
	default:
		call.SetValue(value, ttl)
	}
}
