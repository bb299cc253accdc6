package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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

	aliased size     // in the whole file
	object  size     // of the one being read, with its aliases expanded
	anchors *anchors // nil except in a long list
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

// readYAML visits each document. Those between two that are too large go to the parser together, so they can share anchors.
func readYAML(name string, content []byte, each visitor) error {
	directive := longTagPrefix.FindIndex(content)
	if directive != nil {
		return errorAt(name, lineAt(content, directive[0]), errTagPrefix)
	}
	file := &yamlFile{name: name}
	unread := piece{text: content}
	ordinary := 0 // bytes at the start of unread
	for document := range unread.documents() {
		if !tooLarge(document.text) {
			ordinary += len(document.text)
			continue
		}
		before, _ := unread.cut(ordinary)
		_, unread = unread.cut(ordinary + len(document.text))
		ordinary = 0
		if err := file.readDocuments(before, each); err != nil {
			return err
		}
		if err := file.readLongList(document, each); err != nil {
			return err
		}
	}
	return file.readDocuments(unread, each)
}

func (f *yamlFile) readDocuments(from piece, each visitor) error {
	return f.parse(from, func(root *yaml.Node) error { return f.readObject(root, from, each) })
}

// parse calls each for the root of each of the piece's documents.
func (f *yamlFile) parse(from piece, each func(root *yaml.Node) error) error {
	decoder := yaml.NewDecoder(bytes.NewReader(from.text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return f.explainAnchor(syntaxError(f.name, from, err))
		}
		if err := each(document.Content[0]); err != nil {
			return err
		}
	}
}

func (f *yamlFile) readObject(root *yaml.Node, from piece, each visitor) error {
	object := Object{file: f.name, lineOf: func(path []string) int { return from.linesBefore + yamlLine(root, path) }}
	f.object, f.line = size{}, 0
	expanded, err := f.expand(root, position{depth: 1})
	if err != nil {
		return errorAt(f.name, from.linesBefore+f.line, err)
	}
	text, err := yaml.Marshal(expanded)
	if err == nil {
		object.json, err = kubeyaml.YAMLToJSON(text)
	}
	if err != nil {
		return object.Errorf("%.200s", err)
	}
	return each(object)
}

// position is where a node stands once aliases are expanded.
type position struct {
	depth          int
	aliased, isKey bool
}

// expand returns the node without aliases or comments, or an error if that would be too large or too deep.
func (f *yamlFile) expand(node *yaml.Node, at position) (*yaml.Node, error) {
	if !at.aliased {
		f.line = max(f.line, node.Line)
	}
	if node.Kind == yaml.AliasNode {
		at.aliased = true
		return f.expand(node.Alias, at)
	}
	if node.Anchor != "" && f.anchors != nil && !at.aliased {
		return f.expandAnchored(node, at)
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

// syntaxError puts the parser's message in the form file:line. The parser leaves the line out if it is line 1 or has an unreadable byte.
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
