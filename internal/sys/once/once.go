// Package once reads values once.
package once

import "sync"

// Map has the value of each key that has been asked for. It is safe for concurrent use.
type Map[Key comparable, Value any] struct{ readers sync.Map }

// Get calls read only the first time that it is given the key.
func (m *Map[Key, Value]) Get(key Key, read func() Value) Value {
	reader, _ := m.readers.LoadOrStore(key, sync.OnceValue(read))
	return reader.(func() Value)()
}
