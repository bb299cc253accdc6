package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

var (
	errTemplate = errors.New("a key must be a plain value; is this a template that was not rendered?")

	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
)

// yamlFile reads one file. One library parses it, keeping lines and leaving aliases unexpanded
// until they have been checked. Then kubectl's own library turns each object into JSON.
type yamlFile struct {
	name string
	line int // the furthest reached

	aliased size // in the whole file
	object  size // of the one being read, with its aliases expanded
}

type size struct{ values, bytes int }

func (s *size) add(node *yaml.Node, isKey bool) {
	s.bytes += len(node.Value)
	if node.Style&yaml.TaggedStyle != 0 {
		s.bytes += len(node.Tag)
	}
	if !isKey {
		s.values++
	}
}

// yamlDocuments splits a YAML stream. A run of ordinary documents goes to the parser as it is.
func yamlDocuments(name string, content []byte) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		directive := longTagPrefix.FindIndex(content)
		if directive != nil {
			yield(Object{}, errorAt(name, lineAt(content, directive[0]), errTagPrefix))
			return
		}
		file := &yamlFile{name: name}
		unread := piece{text: content}
		ordinary := 0
		for document := range unread.split(startsDocument) {
			if !tooLarge(document.text) {
				ordinary += len(document.text)
				continue
			}
			before, _ := unread.cut(ordinary)
			_, unread = unread.cut(ordinary + len(document.text))
			ordinary = 0
			if !file.yieldDocuments(before, yield) || !file.yieldLongList(document, yield) {
				return
			}
		}
		file.yieldDocuments(unread, yield)
	}
}

func (f *yamlFile) yieldDocuments(from piece, yield func(Object, error) bool) bool {
	for root, err := range f.parse(from) {
		if err != nil {
			return yield(Object{}, err)
		}
		if !yield(f.toObject(root, from)) {
			return false
		}
	}
	return true
}

// yieldLongList takes a document that is too large to parse, which is in order if it is a list of objects that are not.
func (f *yamlFile) yieldLongList(document piece, yield func(Object, error) bool) bool {
	rest, items := document.cutItems()
	if tooLarge(rest.text) {
		return yield(Object{}, f.errorTooLarge(document))
	}
	documents := 0
	return f.yieldDocuments(rest, func(list Object, err error) bool {
		documents++
		if documents > 1 { // by a kind of line break that we do not cut at
			return yield(Object{}, f.errorTooLarge(document))
		}
		list.cutItems = f.items(items)
		return yield(list, err)
	})
}

// items takes pieces that are each a sequence of one item.
func (f *yamlFile) items(pieces iter.Seq[piece]) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for item := range pieces {
			if tooLarge(item.text) {
				yield(Object{}, f.errorTooLarge(item))
				return
			}
			for sequence, err := range f.parse(item) {
				if err != nil {
					yield(Object{}, err)
					return
				}
				for _, root := range sequence.Content {
					if !yield(f.toObject(root, item)) {
						return
					}
				}
			}
		}
	}
}

func (f *yamlFile) errorTooLarge(object piece) error {
	_, content := object.cutBefore(func(line []byte) bool { return hasContent(line) && !startsDocument(line) })
	return errorAt(f.name, content.linesBefore+1, errTooLarge)
}

// parse yields the root of each of the piece's documents, and stops at an error.
func (f *yamlFile) parse(from piece) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		decoder := yaml.NewDecoder(bytes.NewReader(from.text))
		for {
			var document yaml.Node
			err := decoder.Decode(&document)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(nil, syntaxError(f.name, from, err))
				return
			}
			if !yield(document.Content[0], nil) {
				return
			}
		}
	}
}

func (f *yamlFile) toObject(root *yaml.Node, from piece) (Object, error) {
	object := Object{file: f.name, lineOf: func(path []string) int { return from.linesBefore + yamlLine(root, path) }}
	f.object, f.line = size{}, 0
	expanded, err := f.expand(root, position{depth: 1})
	if err != nil {
		return object, errorAt(f.name, from.linesBefore+f.line, err)
	}
	text, err := yaml.Marshal(expanded)
	if err == nil {
		object.json, err = kubeyaml.YAMLToJSON(text)
	}
	if err != nil {
		return object, object.Errorf("%.200s", err)
	}
	return object, nil
}

// position is where a node stands once aliases are expanded.
type position struct {
	depth          int
	aliased, isKey bool
}

// expand returns the node without aliases or comments, or an error if that would be too large or too deep.
func (f *yamlFile) expand(node *yaml.Node, at position) (*yaml.Node, error) {
	f.line = max(f.line, node.Line)
	if node.Kind == yaml.AliasNode {
		at.aliased = true
		return f.expand(node.Alias, at)
	}
	f.object.add(node, at.isKey)
	if at.aliased {
		f.aliased.add(node, at.isKey)
	}
	switch {
	case f.aliased.values > maxAliasedValues || f.aliased.bytes > maxAliasedBytes:
		return nil, errAliases
	case f.object.values > maxObjectValues || f.object.bytes > maxObjectBytes:
		return nil, errTooLarge
	case at.depth > maxDepth+1:
		return nil, errTooDeep
	case at.isKey && node.Kind != yaml.ScalarNode:
		return nil, errTemplate
	}
	node.Anchor, node.HeadComment, node.LineComment, node.FootComment = "", "", "", ""
	if node.Tag == "!!null" {
		node.Value = "null" // an empty one would come back as a string
	}
	if node.Kind == yaml.ScalarNode {
		return node, nil
	}
	expanded := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag}
	for i, child := range node.Content {
		child, err := f.expand(child, position{at.depth + 1, at.aliased, node.Kind == yaml.MappingNode && i%2 == 0})
		if err != nil {
			return nil, err
		}
		expanded.Content = append(expanded.Content, child)
	}
	if node.Kind == yaml.MappingNode {
		mergeFirst(expanded)
	}
	return expanded, nil
}

// mergeFirst moves "<<" to the front, so that a mapping's own members win over those that it merges.
func mergeFirst(mapping *yaml.Node) {
	for i := 2; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Tag == "!!merge" {
			mapping.Content = slices.Concat(mapping.Content[i:i+2], mapping.Content[:i], mapping.Content[i+2:])
			return
		}
	}
}

// yamlLine returns the line of the value at the path, or of the nearest one above it that is written out.
func yamlLine(node *yaml.Node, path []string) int {
	if len(path) == 0 {
		return node.Line
	}
	for i, child := range slices.Backward(node.Content) { // of a repeated key the last counts
		isItem := node.Kind == yaml.SequenceNode && strconv.Itoa(i) == path[0]
		isValue := node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == path[0]
		if isItem || isValue {
			return yamlLine(child, path[1:])
		}
	}
	return node.Line
}

// syntaxError gives the parser's message our form. The parser names no line for the first, nor for a byte that it cannot read.
func syntaxError(name string, in piece, err error) error {
	message := err.Error()
	line := lineAt(in.text, bytes.IndexFunc(in.text, unreadable))
	match := yamlError.FindStringSubmatch(message)
	if match != nil {
		message = message[len(match[0]):]
	}
	if match != nil && match[1] != "" {
		line, _ = strconv.Atoi(match[1])
	}
	return errorAt(name, in.linesBefore+line, fmt.Errorf("%.200s", message))
}

func unreadable(r rune) bool {
	return r == utf8.RuneError || (r < ' ' && r != '\n' && r != '\r' && r != '\t')
}
