// Package manifest reads Kubernetes objects from the files that kubectl takes and prints.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits, far above real use, past which a file is refused.
const (
	MaxBytes = 64 << 20 // of a file, and of what its YAML aliases add
	maxDepth = 100
)

// Object is one object of a file, or one item of a list.
type Object struct {
	APIVersion, Kind string

	file       *file
	start, end int
}

// file is a manifest as a run of JSON values. One that was YAML keeps its line numbers.
type file struct {
	name string
	json []byte
}

// Parse calls each for every object in the file's content. Every error starts with the name and, where there is one, the line.
func Parse(name string, content []byte, each func(Object) error) error {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // PowerShell's ">" writes UTF-16
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	f := &file{name, content}
	values, jsonErr := f.split()
	if jsonErr != nil {
		if f.json, err = yamlToJSON(name, content); err != nil {
			if filepath.Ext(name) == ".json" {
				return jsonErr
			}
			return err
		}
		if values, err = f.split(); err != nil {
			return err
		}
	}
	for _, value := range values {
		if err := value.walk(each); err != nil {
			return err
		}
	}
	return nil
}

// split finds the top-level JSON values.
func (f *file) split() (values []Object, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(f.json)); ; {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return values, f.checkDepth()
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, f.errorAt(int(syntax.Offset)-1, err)
		} else if err != nil {
			return nil, f.errorAt(len(f.json), err)
		}
		end := int(decoder.InputOffset())
		values = append(values, Object{file: f, start: end - len(raw), end: end})
	}
}

// checkDepth expects valid JSON.
func (f *file) checkDepth() error {
	depth, quoted := 0, false
	for i := 0; i < len(f.json); i++ {
		switch c := f.json[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '}' || c == ']'):
			depth--
		case !quoted && (c == '{' || c == '['):
			if depth++; depth > maxDepth {
				return f.errorAt(i, errTooDeep)
			}
		}
	}
	return nil
}

func (f *file) errorAt(offset int, err error) error {
	before := f.json[:max(0, min(offset, len(f.json)))]
	return fmt.Errorf("%s:%d: %w", f.name, 1+bytes.Count(before, []byte("\n")), err)
}

// walk passes on the object or, if it is a list, its items.
func (o Object) walk(each func(Object) error) error {
	switch text := o.file.json[o.start:o.end]; {
	case string(text) == "null": // an empty document
		return nil
	case text[0] != '{':
		return o.Errorf("this is not a Kubernetes object")
	}
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	if err := o.Decode(&head); err != nil {
		return err
	}
	o.APIVersion, o.Kind = cmp.Or(head.APIVersion, o.APIVersion), cmp.Or(head.Kind, o.Kind)
	itemKind, isList := strings.CutSuffix(o.Kind, "List")
	if o.Kind == "" || (o.APIVersion == "" && !isList) {
		return o.Errorf("the object needs a kind and an apiVersion")
	}
	if !isList {
		return each(o)
	}
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := o.Decode(&list); err != nil {
		return err
	}
	// The items of a list straight from the API server leave their kind to the list.
	item := Object{Kind: itemKind, file: o.file, end: o.start}
	if itemKind != "" {
		item.APIVersion = o.APIVersion
	}
	for _, raw := range list.Items {
		item.start = item.end + bytes.Index(o.file.json[item.end:o.end], raw)
		item.end = item.start + len(raw)
		if err := item.walk(each); err != nil {
			return err
		}
	}
	return nil
}

// Decode fills a typed object. It ignores fields that the type lacks, which a newer API may have.
func (o Object) Decode(into any) error {
	err := json.Unmarshal(o.file.json[o.start:o.end], into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return o.file.errorAt(o.start+int(mismatch.Offset)-1, fmt.Errorf("%s must be of type %s, not %.40s", mismatch.Field, mismatch.Type, mismatch.Value))
	}
	if err != nil {
		return o.Errorf("%w", err)
	}
	return nil
}

// Errorf returns an error that says where the object starts.
func (o Object) Errorf(format string, args ...any) error {
	return o.file.errorAt(o.start, fmt.Errorf(format, args...))
}
