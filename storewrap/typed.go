package storewrap

import (
	"context"
	"encoding/binary"
	"errors"
	"reflect"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/digest"
)

// TypedStore loads and saves values of a type of its own. It may also have
// Delete(ctx context.Context, id string) error.
type TypedStore[T any] interface {
	Load(ctx context.Context, id string) (T, error)
	Save(ctx context.Context, id string, value T) error
}

// TypedFuncs makes a TypedStore of functions, to fit a store whose methods have
// other signatures. A call with no function fails with [errors.ErrUnsupported].
type TypedFuncs[T any] struct {
	LoadFunc   func(ctx context.Context, id string) (T, error)
	SaveFunc   func(ctx context.Context, id string, value T) error
	DeleteFunc func(ctx context.Context, id string) error
}

// Load calls LoadFunc.
func (f TypedFuncs[T]) Load(ctx context.Context, id string) (value T, err error) {
	if f.LoadFunc == nil {
		return value, errors.ErrUnsupported
	}
	return f.LoadFunc(ctx, id)
}

// Save calls SaveFunc.
func (f TypedFuncs[T]) Save(ctx context.Context, id string, value T) error {
	if f.SaveFunc == nil {
		return errors.ErrUnsupported
	}
	return f.SaveFunc(ctx, id, value)
}

// Delete calls DeleteFunc.
func (f TypedFuncs[T]) Delete(ctx context.Context, id string) error {
	return Funcs{DeleteFunc: f.DeleteFunc}.Delete(ctx, id)
}

// Typed tells [WrapTyped] about a store. Every field is optional.
//
// Finding stale reads and lost updates takes Content or Version. With neither,
// the wrapper never looks into a value, and the analysis says that it could not
// compare them. Each is called in the caller's goroutine, after Load or Save has
// returned. If it panics, that value is not compared.
type Typed[T any] struct {
	// Content returns the parts of a value that a load gets back as they were
	// saved. Leave out what the database sets, such as a version. The result is
	// hashed as it is, without marshalling, so no other goroutine may be changing it.
	Content func(T) any
	// Version returns a value's version, such as a number or an ETag. It is the
	// cheaper choice for a large value, but cannot tell apart two saves that
	// carry the same version. Save must leave the new version in the value.
	Version func(T) any
	// NotFound is the error with which the store says that an id is unknown. A nil
	// pointer and sql.ErrNoRows always say so. Without it, the wording of an error decides.
	NotFound error
	// Conflict is the error with which Save refuses an outdated value. Such a save
	// changed nothing and is not recorded. Without it, the wording of an error decides.
	Conflict error
	// TTL is how long a value lasts after a save, if the store lets values expire.
	TTL time.Duration
}

// ObservedStore is a [TypedStore] that records its calls.
type ObservedStore[T any] struct {
	store    TypedStore[T]
	about    Typed[T]
	observer *Observer
}

// WrapTyped returns a store that records each call, as [Wrap] does for a store of
// bytes. It only observes: values and errors pass unchanged, and store gets no
// extra call. It panics if it is given an option of the buffer, or both Content and Version.
func WrapTyped[T any](store TypedStore[T], about Typed[T], opts ...Option) *ObservedStore[T] {
	if about.Content != nil && about.Version != nil {
		panic("storewrap: give WrapTyped either Content or Version: Content alone shows all that Version does")
	}
	return &ObservedStore[T]{store, about, NewObserver(opts...)}
}

// Load calls the store's Load.
func (s *ObservedStore[T]) Load(ctx context.Context, id string) (T, error) {
	call := s.observer.Begin(ctx, diag.Read, id)
	value, err := s.store.Load(ctx, id)
	switch {
	case err == nil && !isNil(value):
		s.describe(&call, value)
		call.End(nil)
	case err == nil || isNotFound(err, s.about.NotFound, id):
		call.EndLookup(false, nil)
	case s.about.NotFound != nil || isStoreFailure(err):
		call.End(err)
	default: // it may be the store's own word for a miss, so it proves nothing
		call.Mark(diag.Opaque)
		call.EndLookup(false, nil)
	}
	return value, err
}

// Save calls the store's Save.
func (s *ObservedStore[T]) Save(ctx context.Context, id string, value T) error {
	call := s.observer.Begin(ctx, diag.Write, id)
	err := s.store.Save(ctx, id, value)
	if err != nil && (isConflict(err, s.about.Conflict, id) || isSentinel(err, s.about.NotFound)) {
		return err
	}
	s.describe(&call, value)
	if s.about.Version != nil && err == nil && call.recorder.HasRead(&call.key, call.entry.Value) {
		// The value still has the version that was loaded, so the new one is known only to the store.
		call.entry.Value = 0
		call.Mark(diag.Opaque)
	}
	call.SetTTL(s.about.TTL)
	if err != nil && call.entry.Is(diag.Opaque) && s.about.Conflict == nil && !isStoreFailure(err) {
		call.End(nil) // it may be a conflict, which the analysis cannot weigh without the values
	} else {
		call.End(err)
	}
	return err
}

// Delete calls the store's Delete, or fails with [errors.ErrUnsupported] if it has none.
func (s *ObservedStore[T]) Delete(ctx context.Context, id string) error {
	deleter, ok := s.store.(interface {
		Delete(ctx context.Context, id string) error
	})
	if !ok {
		return errors.ErrUnsupported
	}
	call := s.observer.Begin(ctx, diag.Delete, id)
	err := deleter.Delete(ctx, id)
	if err != nil && isNotFound(err, s.about.NotFound, id) {
		call.End(nil)
	} else {
		call.End(err)
	}
	return err
}

// describe gives the call the value's fingerprint, or else marks it opaque.
func (s *ObservedStore[T]) describe(call *Call, value T) {
	sum, size, ok := s.digestOf(value)
	if !ok {
		call.Mark(diag.Opaque)
		return
	}
	var bytes [8]byte
	binary.BigEndian.PutUint64(bytes[:], sum)
	call.SetDigest(bytes[:], size)
}

func (s *ObservedStore[T]) digestOf(value T) (sum uint64, size int, ok bool) {
	defer func() { _ = recover() }() // observing must not fail the caller
	var err error
	switch {
	case s.about.Content != nil:
		sum, size, err = digest.Of(s.about.Content(value))
	case s.about.Version != nil:
		sum, _, err = digest.Of(s.about.Version(value))
		size = int(diag.NoSize)
	default:
		return 0, 0, false
	}
	return sum, size, err == nil
}

// isNil reports whether a store returned a nil pointer, as some do for an unknown id.
func isNil[T any](value T) bool {
	kind := reflect.TypeFor[T]().Kind()
	if kind != reflect.Pointer && kind != reflect.Interface {
		return false
	}
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
