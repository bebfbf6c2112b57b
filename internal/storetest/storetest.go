// Package storetest has a store for tests that need one without faults.
package storetest

import (
	"context"
	"sync"
	"time"
)

// Memory is a storewrap.Store whose keys never expire. The zero value is empty.
type Memory struct{ values sync.Map }

// Read returns a copy of the key's value.
func (m *Memory) Read(_ context.Context, key string) ([]byte, bool, error) {
	value, found := m.values.Load(key)
	if !found {
		return nil, false, nil
	}
	return []byte(value.(string)), true, nil
}

// Write keeps a copy of value.
func (m *Memory) Write(_ context.Context, key string, value []byte, _ time.Duration) error {
	m.values.Store(key, string(value))
	return nil
}

// Delete removes the key.
func (m *Memory) Delete(_ context.Context, key string) error {
	m.values.Delete(key)
	return nil
}
