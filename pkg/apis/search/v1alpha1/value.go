package v1alpha1

import "bytes"

// Value is any JSON value.
type Value struct {
	// Raw is JSON text. Empty stands for null.
	Raw []byte `json:"-"`
}

// MarshalJSON returns the JSON text.
func (v Value) MarshalJSON() ([]byte, error) {
	if len(v.Raw) == 0 {
		return []byte("null"), nil
	}
	return v.Raw, nil
}

// UnmarshalJSON keeps a copy of the JSON text.
func (v *Value) UnmarshalJSON(data []byte) error {
	v.Raw = bytes.Clone(data)
	return nil
}

// OpenAPISchemaType leaves the type open.
func (Value) OpenAPISchemaType() []string { return nil }

// OpenAPISchemaFormat leaves the format open.
func (Value) OpenAPISchemaFormat() string { return "" }
