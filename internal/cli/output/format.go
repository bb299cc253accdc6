package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"
)

// Format is the value of -o.
type Format string

// These are the values of -o. Wide prints the same as Text, Name applies only to a List, and JSONPath is followed by a template.
const (
	Text     Format = ""
	Wide     Format = "wide"
	Name     Format = "name"
	JSON     Format = "json"
	YAML     Format = "yaml"
	JSONPath Format = "jsonpath="
)

// IsText reports whether the format is for people to read.
func (f Format) IsText() bool { return f == Text || f == Wide }

// Validate refuses a format that Show does not know, and a template that cannot be parsed.
func (f Format) Validate() error {
	if f.IsText() || f == JSON || f == YAML {
		return nil
	}
	_, err := f.template()
	return err
}

func (f Format) template() (*jsonpath.JSONPath, error) {
	if f == Name {
		return nil, errors.New("-o name is only for status and members: use json, yaml or jsonpath=TEMPLATE")
	}
	name, text, _ := strings.Cut(string(f), "=")
	if Format(name+"=") != JSONPath {
		return nil, fmt.Errorf("unknown output format %q: use json, yaml or jsonpath=TEMPLATE", f)
	}
	if text == "" {
		return nil, fmt.Errorf("-o %s has no template: write it as in -o jsonpath='{.version}'", f)
	}
	template := jsonpath.New("output").AllowMissingKeys(true)
	if err := template.Parse(text); err != nil {
		return nil, fmt.Errorf("-o %s: %w", f, err)
	}
	return template, nil
}

func encode[T any](format Format, result T) ([]byte, error) {
	switch format {
	case JSON:
		text, err := json.MarshalIndent(result, "", "  ")
		return append(text, '\n'), err
	case YAML:
		return AsYAML(result)
	}
	template, err := format.template()
	if err != nil {
		return nil, err
	}
	fields, err := fieldsOf(result)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := template.Execute(&text, fields.Object); err != nil {
		return nil, fmt.Errorf("-o %s: %w", format, err)
	}
	return text.Bytes(), nil
}

// AsYAML encodes an object with the fields that its JSON has. It avoids sigs.k8s.io/yaml, which reads its own JSON as YAML and so
// refuses control characters.
func AsYAML[T any](object T) ([]byte, error) {
	fields, err := fieldsOf(object)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err = encoder.Encode(fields.Object)
	return text.Bytes(), err
}

// fieldsOf returns an object's JSON as maps and slices.
func fieldsOf[T any](object T) (fields unstructured.Unstructured, err error) {
	encoded, err := json.Marshal(object)
	if err == nil {
		err = kubejson.Unmarshal(encoded, &fields.Object)
	}
	return fields, err
}
