// Package manifest reads Kubernetes objects from YAML and JSON files. Errors name the file and line, and cost is linear in file size.
// It works on yaml.v3's node tree, because apimachinery's reader keeps no lines and does not limit the bytes that aliases add.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterset/clusterset/internal/kube/lenient"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file that a caller may give to Parse. The other limits are also far above real use.
const (
	MaxBytes        = 64 << 20
	maxDepth        = 128
	maxObjectValues = 100_000
	maxAliasedNodes = 2_000_000
	maxAliasedBytes = 4 << 20
)

var (
	// The YAML parser copies a tag's prefix at each use, so a long prefix would make the cost quadratic.
	longTagPrefix = regexp.MustCompile(`%TAG[ \t]+\S+[ \t]+\S{101}`)
	yamlError     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	trueWords     = strings.Fields("y Y yes Yes YES on On ON")
	falseWords    = strings.Fields("n N no No NO off Off OFF")
)

// Object is one document of a file, or one item of a list.
type Object struct {
	APIVersion, Kind string
	file             *file
	node             *yaml.Node
}

// file is the state of one call to Parse. readJSON has counted jsonLines line breaks in the text before jsonOffset.
type file struct {
	name, text                 string
	jsonOffset, jsonLines      int
	aliasedNodes, aliasedBytes int
}

// Parse calls each for every object in a file's content, and stops at the first error.
func Parse(name string, content []byte, each func(Object) error) error {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	f := &file{name: name, text: string(content)}
	visit := func(root *yaml.Node) error {
		if err := f.expand(root, 0, 0); err != nil {
			return err
		}
		return Object{file: f, node: root}.visit(each)
	}
	// The YAML parser refuses streams of JSON values and some of JSON's escapes, so it gets only what is not JSON.
	jsonErr := f.checkJSON()
	if jsonErr == nil {
		for decoder := json.NewDecoder(strings.NewReader(f.text)); err == nil && decoder.More(); {
			err = visit(f.readJSON(decoder))
		}
		return err
	}
	if at := longTagPrefix.FindStringIndex(f.text); at != nil {
		return f.errorf(f.lineAt(at[0]), "a %%TAG prefix is past the limit of 100 bytes")
	}
	for decoder := yaml.NewDecoder(strings.NewReader(f.text)); err == nil; {
		var document yaml.Node
		switch err = decoder.Decode(&document); {
		case err == nil:
			err = visit(document.Content[0])
		case errors.Is(err, io.EOF):
			return nil
		case strings.HasSuffix(name, ".json"):
			return jsonErr
		default:
			// The parser names no line for an error on the first line, or for a character that it cannot read.
			match := yamlError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(match[1])
			unreadable := func(r rune) bool { return r == '\ufffd' || (r < ' ' && !strings.ContainsRune("\n\r\t", r)) }
			return f.errorf(cmp.Or(line, f.lineAt(strings.IndexFunc(f.text, unreadable))), "%.200s", match[2])
		}
	}
	return err
}

// checkJSON returns an error unless the file is a stream of JSON values.
func (f *file) checkJSON() (err error) {
	for decoder := json.NewDecoder(strings.NewReader(f.text)); err == nil; {
		err = decoder.Decode(&json.RawMessage{})
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return f.errorf(f.lineAt(int(syntax.Offset)-1), "%w", err)
	} else if !errors.Is(err, io.EOF) {
		return f.errorf(f.lineAt(len(f.text)), "%w", err)
	}
	return nil
}

// readJSON returns the tree of the next value of valid JSON. A mapping keeps its original text as its Value.
func (f *file) readJSON(decoder *json.Decoder) *yaml.Node {
	token, _ := decoder.Token()
	end := int(decoder.InputOffset())
	f.jsonLines += strings.Count(f.text[f.jsonOffset:end], "\n")
	f.jsonOffset = end
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: 1 + f.jsonLines}
	switch token := token.(type) {
	case nil:
		node.Tag = "!!null"
	case string:
		node.Style, node.Value = yaml.DoubleQuotedStyle, token
	case json.Delim:
		for decoder.More() {
			node.Content = append(node.Content, f.readJSON(decoder))
		}
		_, _ = decoder.Token()
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind, node.Value = yaml.MappingNode, f.text[end-1:decoder.InputOffset()]
		}
	}
	return node
}

// expand replaces aliases and merge keys by what they stand for. aliasLine is the line of the alias that has led to the node, or 0.
func (f *file) expand(node *yaml.Node, depth, aliasLine int) error {
	if node.Alias != nil {
		aliasLine = cmp.Or(aliasLine, node.Line)
		*node, node.Line = *node.Alias, aliasLine
	}
	if aliasLine > 0 {
		f.aliasedNodes, f.aliasedBytes = f.aliasedNodes+1, f.aliasedBytes+len(node.Value)
	}
	if f.aliasedNodes > maxAliasedNodes || f.aliasedBytes > maxAliasedBytes {
		return f.errorf(aliasLine, "YAML aliases expand past the limit of %d nodes or %d MiB: write some out, or split the file",
			maxAliasedNodes, maxAliasedBytes>>20)
	} else if depth > maxDepth {
		return f.errorf(cmp.Or(aliasLine, node.Line), "nested past the limit of %d levels", maxDepth)
	}
	for _, child := range node.Content {
		if err := f.expand(child, depth+1, aliasLine); err != nil {
			return err
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	// The last of a repeated key wins, so merged entries go before the mapping's own, and an earlier source's after a later one's.
	var merged, own []*yaml.Node
	for entry := range slices.Chunk(node.Content, 2) {
		key, sources := entry[0], entry[1:]
		switch {
		case key.Kind != yaml.ScalarNode:
			return f.errorf(key.Line, "a key must be a plain value; is this a template that was not rendered?")
		case key.Tag != "!!merge":
			own = append(own, entry...)
			continue
		case entry[1].Kind == yaml.SequenceNode:
			sources = entry[1].Content
		}
		for _, source := range slices.Backward(sources) {
			if source.Kind != yaml.MappingNode {
				return f.errorf(key.Line, "<< can merge only mappings")
			}
			merged = append(merged, source.Content...)
		}
	}
	node.Content = slices.Concat(merged, own)
	return nil
}

// visit passes on the object or, if it is a list, its items. An empty document is skipped.
func (o Object) visit(each func(Object) error) error {
	apiVersion, _ := jsonValue(child(o.node, "apiVersion")).(string)
	kind, _ := jsonValue(child(o.node, "kind")).(string)
	o.APIVersion, o.Kind = cmp.Or(apiVersion, o.APIVersion), cmp.Or(kind, o.Kind)
	itemKind, isList := strings.CutSuffix(o.Kind, "List")
	items := child(o.node, "items")
	switch {
	case o.node.Tag == "!!null":
		return nil
	case o.node.Kind != yaml.MappingNode:
		return o.Errorf("this is not a Kubernetes object")
	case o.Kind == "" || (o.APIVersion == "" && !isList):
		return o.Errorf("the object needs a kind and an apiVersion")
	case !isList && countValues(o.node) > maxObjectValues:
		return o.Errorf("an object is past the limit of %d values", maxObjectValues)
	case !isList:
		return each(o)
	case items.Kind != yaml.SequenceNode && items.Tag != "!!null":
		return o.file.errorf(items.Line, "items must be a list")
	}
	for _, node := range items.Content {
		item := Object{file: o.file, node: node}
		// In a list that comes straight from an API server, only the list names the kind and the version.
		if itemKind != "" {
			item.APIVersion, item.Kind = o.APIVersion, itemKind
		}
		if err := item.visit(each); err != nil {
			return err
		}
	}
	return nil
}

// child returns a sequence's item by its index or a mapping's value by its key, or else null. Like encoding/json, it ignores case.
func child(node *yaml.Node, step string) *yaml.Node {
	for i, value := range slices.Backward(node.Content) {
		isValue := node.Kind == yaml.MappingNode && i%2 == 1 && strings.EqualFold(node.Content[i-1].Value, step)
		if isValue || (node.Kind == yaml.SequenceNode && strconv.Itoa(i) == step) {
			return value
		}
	}
	return &yaml.Node{Tag: "!!null", Line: node.Line}
}

func countValues(node *yaml.Node) (count int) {
	for i, value := range node.Content {
		if node.Kind == yaml.SequenceNode || i%2 == 1 {
			count += 1 + countValues(value)
		}
	}
	return count
}

// Decode fills a typed object, from its original text if it came as JSON. It ignores unknown fields, which a newer API may have.
func Decode[T any](o Object, into *T) (err error) {
	encoded := []byte(o.node.Value)
	if len(encoded) == 0 {
		if encoded, err = json.Marshal(jsonValue(o.node)); err != nil {
			return o.Errorf("%w", err)
		}
	}
	parts, err := lenient.Unmarshal(encoded, into)
	if err != nil {
		return o.Errorf("%w", err)
	} else if len(parts) > 0 {
		return o.PartError(parts[0])
	}
	return nil
}

// jsonValue returns what a YAML node means to kubectl, which reads YAML 1.1: yes and off are booleans, and a date is a string.
func jsonValue(node *yaml.Node) (value any) {
	mayBeBoolean := node.Style == 0 || node.Tag == "!!bool"
	switch {
	case node.Kind == yaml.MappingNode:
		fields := map[string]any{}
		for entry := range slices.Chunk(node.Content, 2) {
			fields[fmt.Sprint(jsonValue(entry[0]))] = jsonValue(entry[1])
		}
		return fields
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = jsonValue(item)
		}
		return items
	case node.Tag == "!!null":
		return nil
	case mayBeBoolean && (slices.Contains(trueWords, node.Value) || slices.Contains(falseWords, node.Value)):
		return slices.Contains(trueWords, node.Value)
	case node.Tag == "!!str" || node.Tag == "!!timestamp" || node.Decode(&value) != nil:
		return node.Value
	}
	return value
}

// PartError returns an error that gives the line of an unreadable value and says what is wrong with it.
func (o Object) PartError(part lenient.Part) error {
	for _, step := range part.Path {
		o.node = child(o.node, step)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](part.Err); ok {
		return o.Errorf("%s must be of type %s, not %.40s", mismatch.Field, mismatch.Type, mismatch.Value)
	}
	return o.Errorf("%w", part.Err)
}

// Errorf returns an error that gives the line where the object starts.
func (o Object) Errorf(format string, args ...any) error {
	return o.file.errorf(o.node.Line, format, args...)
}

func (f *file) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.name, line, fmt.Errorf(format, args...))
}

func (f *file) lineAt(offset int) int { return 1 + strings.Count(f.text[:max(0, offset)], "\n") }
