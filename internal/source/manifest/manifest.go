// Package manifest reads Kubernetes objects from the files that kubectl takes and prints.
// Unlike apimachinery's readers, it names the line of an error and bounds the memory that a file can take.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube/lenient"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Object is one object of a file, or one item of a list.
type Object struct {
	APIVersion, Kind string

	json   []byte
	file   string
	path   []string                // from its document's root
	lineOf func(path []string) int // in the file, of a path in that document

	readCutItems func(visitor) error // set for a list that was too long to parse, and so was parsed without its items
}

// visitor is called for one object after another, until it returns an error.
type visitor = func(Object) error

// Parse calls each for every object in the file's content. Every error starts with the name and, where there is one, the line.
func Parse(name string, content []byte, each func(Object) error) error {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // PowerShell's ">" writes UTF-16
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var objectErr error
	walk := func(document Object) error {
		objectErr = document.walk(each)
		return objectErr
	}
	jsonErr := checkJSON(name, content)
	if jsonErr == nil {
		return readJSON(name, content, walk)
	}
	err = readYAML(name, content, walk)
	if err != nil && objectErr == nil && filepath.Ext(name) == ".json" { // it is neither, and was meant to be JSON
		return jsonErr
	}
	return err
}

// walk passes on the object or, if it is a list, its items.
func (o Object) walk(each visitor) error {
	switch {
	case string(o.json) == "null": // an empty document
		return nil
	case o.json[0] != '{':
		return o.Errorf("this is not a Kubernetes object")
	}
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	if err := Decode(o, &head); err != nil {
		return err
	}
	o.APIVersion = cmp.Or(head.APIVersion, o.APIVersion)
	o.Kind = cmp.Or(head.Kind, o.Kind)
	itemKind, isList := strings.CutSuffix(o.Kind, "List")
	if o.Kind == "" || (o.APIVersion == "" && !isList) {
		return o.Errorf("the object needs a kind and an apiVersion")
	}
	switch {
	case isList:
		return o.walkItems(itemKind, each)
	case o.readCutItems != nil || countValues(o.json) > maxObjectValues:
		return o.Errorf("%w", errTooLarge)
	}
	return each(o)
}

// walkItems gives kind to the items that name none. In a list straight from the API server, only the list names its kind.
func (o Object) walkItems(kind string, each visitor) error {
	walk := func(item Object) error {
		if kind != "" {
			item.APIVersion, item.Kind = o.APIVersion, kind
		}
		return item.walk(each)
	}
	if o.readCutItems != nil {
		return o.readCutItems(walk)
	}
	var list struct {
		Items json.RawMessage `json:"items"`
	}
	if err := Decode(o, &list); err != nil {
		return err
	}
	path := slices.Concat(o.path, []string{"items"})
	if len(list.Items) > 0 && list.Items[0] != '[' && string(list.Items) != "null" {
		return errorAt(o.file, o.lineOf(path), errors.New("items must be a list"))
	}
	for index, item := range members(list.Items) {
		if err := walk(Object{json: item.value, file: o.file, path: slices.Concat(path, []string{index}), lineOf: o.lineOf}); err != nil {
			return err
		}
	}
	return nil
}

// Decode fills a typed object. It ignores fields that the type lacks, which a newer API may have.
func Decode[T any](o Object, into *T) error {
	parts, err := lenient.Unmarshal(o.json, into)
	if err != nil {
		return o.Errorf("%w", err)
	}
	if len(parts) > 0 {
		return o.PartError(parts[0])
	}
	return nil
}

// PartError returns an error that says where in the file an unreadable part is, and what is wrong with it.
func (o Object) PartError(part lenient.Part) error {
	err := part.Err
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if ok {
		err = fmt.Errorf("%s must be of type %s, not %.40s", mismatch.Field, mismatch.Type, mismatch.Value)
	}
	return errorAt(o.file, o.lineOf(slices.Concat(o.path, part.Path)), err)
}

// Errorf returns an error that says where the object starts.
func (o Object) Errorf(format string, args ...any) error {
	return errorAt(o.file, o.lineOf(o.path), fmt.Errorf(format, args...))
}

func errorAt(file string, line int, err error) error { return fmt.Errorf("%s:%d: %w", file, line, err) }
