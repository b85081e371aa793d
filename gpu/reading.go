package gpu

// Reading is a value that the driver may not have given. The zero Reading is unknown.
type Reading[T any] struct {
	Value T
	Known bool
}

// Known returns the Reading of value.
func Known[T any](value T) Reading[T] { return Reading[T]{Value: value, Known: true} }

// IsZero reports whether the reading is unknown, so that encoders leave it out.
func (r Reading[T]) IsZero() bool { return !r.Known }

// MarshalYAML writes the bare value.
func (r Reading[T]) MarshalYAML() (any, error) { return r.Value, nil }

// UnmarshalYAML reads a bare value.
func (r *Reading[T]) UnmarshalYAML(decode func(any) error) error {
	r.Known = true
	return decode(&r.Value)
}
