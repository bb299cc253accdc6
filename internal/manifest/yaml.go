package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxAliasedValues bounds the work that a small file can cause.
const maxAliasedValues = 1_000_000

var (
	errTooDeep = fmt.Errorf("nested past the limit of %d levels", maxDepth)
	errAliases = fmt.Errorf("YAML aliases expand past the limit of %d values or %d MiB", maxAliasedValues, MaxBytes>>20)

	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

	// kubectl reads YAML 1.1, where these are booleans.
	oldTrue  = []string{"y", "Y", "yes", "Yes", "YES", "on", "On", "ON"}
	oldFalse = []string{"n", "N", "no", "No", "NO", "off", "Off", "OFF"}
)

// transcriber writes YAML nodes as JSON, each on the line that it came from.
type transcriber struct {
	out         bytes.Buffer
	line        int
	aliasDepth  int
	aliasValues int
	aliasBytes  int
}

func yamlToJSON(name string, content []byte) ([]byte, error) {
	t := &transcriber{line: 1}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return t.out.Bytes(), nil
		} else if err != nil {
			return nil, syntaxError(name, content, err)
		}
		for _, root := range document.Content {
			if err := t.value(root, 1); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, t.line, err)
			}
			t.out.WriteByte(' ')
		}
	}
}

// syntaxError gives the parser's message our form. The parser names no line for the first, nor for a byte that it cannot read.
func syntaxError(name string, content []byte, err error) error {
	message, line := err.Error(), "1"
	unreadable := bytes.IndexFunc(content, func(r rune) bool { return r == utf8.RuneError || (r < ' ' && r != '\n' && r != '\r' && r != '\t') })
	if unreadable >= 0 {
		line = fmt.Sprint(1 + bytes.Count(content[:unreadable], []byte("\n")))
	}
	if match := yamlError.FindStringSubmatch(message); match != nil {
		if message = message[len(match[0]):]; match[1] != "" {
			line = match[1]
		}
	}
	return fmt.Errorf("%s:%s: %.200s", name, line, message)
}

func (t *transcriber) value(node *yaml.Node, depth int) error {
	if err := t.visit(node, depth); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		t.aliasDepth++
		defer func() { t.aliasDepth-- }()
		return t.value(node.Alias, depth)
	case yaml.MappingNode:
		t.out.WriteByte('{')
		err := t.members(node, depth, map[string]bool{})
		t.out.WriteByte('}')
		return err
	case yaml.SequenceNode:
		t.out.WriteByte('[')
		for i, item := range node.Content {
			if i > 0 {
				t.out.WriteByte(',')
			}
			if err := t.value(item, depth+1); err != nil {
				return err
			}
		}
		t.out.WriteByte(']')
		return nil
	}
	return t.scalar(node)
}

// visit moves to the node's line and charges it to the limits.
func (t *transcriber) visit(node *yaml.Node, depth int) error {
	for ; t.line < node.Line; t.line++ {
		t.out.WriteByte('\n')
	}
	if t.aliasDepth > 0 {
		t.aliasValues, t.aliasBytes = t.aliasValues+1, t.aliasBytes+len(node.Value)
	}
	if t.aliasValues > maxAliasedValues || t.aliasBytes > MaxBytes {
		return errAliases
	}
	if depth > maxDepth+1 {
		return errTooDeep
	}
	return nil
}

// members writes a mapping's own members, then those that it merges with "<<" and has not written.
func (t *transcriber) members(mapping *yaml.Node, depth int, written map[string]bool) error {
	var merged []*yaml.Node
	last := map[string]int{} // of a repeated key the last counts, as it does for kubectl
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		last[resolve(mapping.Content[i]).Value] = i
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := resolve(mapping.Content[i]), mapping.Content[i+1]
		if key != mapping.Content[i] {
			t.aliasBytes += len(key.Value)
		}
		if err := t.visit(key, depth); err != nil {
			return err
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return errors.New("a key must be a plain value; is this a template that was not rendered?")
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !written[key.Value] && last[key.Value] == i:
			if len(written) > 0 {
				t.out.WriteByte(',')
			}
			written[key.Value] = true
			t.text(key.Value)
			t.out.WriteByte(':')
			if err := t.value(value, depth+1); err != nil {
				return err
			}
		}
	}
	return t.merge(merged, depth+1, written)
}

func (t *transcriber) merge(sources []*yaml.Node, depth int, written map[string]bool) error {
	t.aliasDepth++
	defer func() { t.aliasDepth-- }()
	for _, source := range sources {
		source = resolve(source)
		err := t.visit(source, depth)
		switch {
		case err != nil:
		case source.Kind == yaml.MappingNode:
			err = t.members(source, depth, written)
		case source.Kind == yaml.SequenceNode:
			err = t.merge(source.Content, depth+1, written)
		default:
			err = errors.New(`"<<" merges only mappings`)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transcriber) scalar(node *yaml.Node) error {
	switch tag := node.ShortTag(); {
	case node.Style == 0 && slices.Contains(oldTrue, node.Value):
		t.out.WriteString("true")
	case node.Style == 0 && slices.Contains(oldFalse, node.Value):
		t.out.WriteString("false")
	case tag == "!!null" || tag == "!!bool" || tag == "!!int" || tag == "!!float":
		var value any
		if err := node.Decode(&value); err != nil {
			return err
		}
		encoded, err := json.Marshal(value)
		t.out.Write(encoded)
		return err
	default:
		t.text(node.Value)
	}
	return nil
}

func (t *transcriber) text(value string) {
	encoded, _ := json.Marshal(value) // a string always encodes
	t.out.Write(encoded)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
