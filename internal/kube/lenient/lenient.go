// Package lenient decodes a JSON object of which some values do not fit their Go types. The MCS CRDs accept such values, like a port of
// 2147483648, and a plain decoder would give up on the whole object. Every value that is left out is reported to the caller.
package lenient

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Part is a value that was left out.
type Part struct {
	// Path has the field names and list indexes that lead to the value.
	Path []string
	// Value is the start of the value's JSON.
	Value string
	Err   error
}

// String names the part, as in "spec.ports[0].port, whose value 2147483648 cannot be read".
func (p Part) String() string {
	var path strings.Builder
	for _, step := range p.Path {
		_, err := strconv.Atoi(step)
		if err == nil {
			path.WriteString("[" + step + "]")
		} else {
			path.WriteString("." + step)
		}
	}
	return fmt.Sprintf("%s, whose value %s cannot be read", strings.TrimPrefix(path.String(), "."), p.Value)
}

// Mistyped reports whether the value is of the wrong JSON type, which an API server would have refused.
func (p Part) Mistyped() bool {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](p.Err)
	// For a number that is merely out of range, encoding/json appends its digits to the word "number".
	return ok && !strings.HasPrefix(mismatch.Value, "number ")
}

// Unmarshal decodes what it can, and returns the parts that it could not.
// If any part of a list item is unreadable, the whole item is left out, since half of a port would mislead.
func Unmarshal[T any](data []byte, into *T) ([]Part, error) {
	err := json.Unmarshal(data, into)
	if err == nil || !json.Valid(data) {
		return nil, err
	}
	decode := func(document json.RawMessage) error { return json.Unmarshal(document, new(T)) }
	usable, dropped := prune(data, nil, decode)
	if usable == nil {
		return nil, err
	}
	*into = *new(T)
	return dropped, json.Unmarshal(usable, into)
}

// check says why a value cannot be decoded at its place in the document, if it cannot.
type check func(value json.RawMessage) error

// prune returns what is usable of the value, or nil if nothing is.
func prune(value json.RawMessage, path []string, fits check) (json.RawMessage, []Part) {
	err := fits(value)
	if err == nil {
		return value, nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) == nil && fits([]byte("{}")) == nil {
		return pruneObject(fields, path, fits)
	}
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && fits([]byte("[]")) == nil {
		return pruneList(items, path, fits)
	}
	return nil, []Part{{Path: path, Value: fmt.Sprintf("%.80s", value), Err: err}}
}

func pruneObject(fields map[string]json.RawMessage, path []string, fits check) (json.RawMessage, []Part) {
	var dropped []Part
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		fitsField := func(value json.RawMessage) error { return fits(encode(map[string]json.RawMessage{name: value})) }
		usable, parts := prune(fields[name], append(slices.Clip(path), name), fitsField)
		dropped = append(dropped, parts...)
		fields[name] = usable
		if usable == nil {
			delete(fields, name)
		}
	}
	return encode(fields), dropped
}

func pruneList(items []json.RawMessage, path []string, fits check) (json.RawMessage, []Part) {
	var dropped []Part
	kept := []json.RawMessage{}
	fitsItem := func(value json.RawMessage) error { return fits(encode([]json.RawMessage{value})) }
	for i, item := range items {
		_, parts := prune(item, append(slices.Clip(path), strconv.Itoa(i)), fitsItem)
		dropped = append(dropped, parts...)
		if len(parts) == 0 {
			kept = append(kept, item)
		}
	}
	return encode(kept), dropped
}

func encode[T map[string]json.RawMessage | []json.RawMessage](parts T) json.RawMessage {
	// Each part is valid JSON already, so encoding cannot fail.
	encoded, _ := json.Marshal(parts)
	return encoded
}
