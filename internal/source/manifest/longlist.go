package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// possibleAlias also matches inside strings, which does no harm.
	possibleAlias = regexp.MustCompile(`\*([0-9A-Za-z_-]+)`)

	errLongList = fmt.Errorf("%w; a larger list must be JSON, or YAML with its items in block style", errTooLarge)
)

// anchors carries a long list's anchors from one item to the next, since the parser sees each item alone.
type anchors struct {
	nodes map[string]anchored
	total size
}

type anchored struct {
	node *yaml.Node // expanded
	size size
}

// keep forgets the anchor instead if there is no room, so that a list whose anchors are never used may have any number.
func (a *anchors) keep(name string, next anchored) {
	a.total = a.total.minus(a.nodes[name].size)
	delete(a.nodes, name)
	total := size{a.total.values + next.size.values, a.total.bytes + next.size.bytes}
	if total.values <= maxObjectValues && total.bytes <= maxObjectBytes {
		a.nodes[name] = next
		a.total = total
	}
}

func (s size) minus(other size) size { return size{s.values - other.values, s.bytes - other.bytes} }

// usedIn returns the names of those that an item may refer to.
func (a *anchors) usedIn(item piece) (names []string) {
	if len(a.nodes) == 0 {
		return nil
	}
	for _, match := range possibleAlias.FindAllSubmatch(item.text, -1) {
		if a.nodes[string(match[1])].node != nil {
			names = append(names, string(match[1]))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *yamlFile) expandAnchored(node *yaml.Node, at position) (*yaml.Node, error) {
	name := node.Anchor
	node.Anchor = ""
	before := f.object
	expanded, err := f.expand(node, at)
	if err == nil {
		f.anchors.keep(name, anchored{expanded, f.object.minus(before)})
	}
	return expanded, err
}

// readLongList takes a document that is too large to parse whole. That is allowed only for a list, whose items are parsed one by one.
func (f *yamlFile) readLongList(document piece, each visitor) error {
	rest, items := document.cutItems()
	if tooLarge(rest.text) {
		return f.errorAtStart(document, errLongList)
	}
	f.anchors = &anchors{nodes: map[string]anchored{}}
	defer func() { f.anchors = nil }()
	directives, _ := document.cutDirectives()
	documents := 0
	return f.readDocuments(rest, func(list Object) error {
		documents++
		if documents > 1 { // the parser knows more kinds of line break than split does
			return f.errorAtStart(document, errLongList)
		}
		list.readCutItems = func(each visitor) error {
			for item := range items {
				if err := f.readItem(directives, item, each); err != nil {
					return err
				}
			}
			return nil
		}
		return each(list)
	})
}

// readItem takes a sequence of one item. The parser is given an item before it, with a stand-in for each earlier anchor.
func (f *yamlFile) readItem(directives, item piece, each visitor) error {
	if tooLarge(item.text) {
		return f.errorAtStart(item, errTooLarge)
	}
	var preface []byte
	if bytes.Contains(directives.text, []byte("%TAG")) {
		preface = append(slices.Clone(directives.text), "---\n"...)
	}
	names := f.anchors.usedIn(item)
	if len(names) > 0 {
		indent := item.text[:bytes.IndexByte(item.text, '-')]
		preface = fmt.Appendf(preface, "%s- [&%s ~]\n", indent, strings.Join(names, " ~, &"))
	}
	if len(preface) > 0 {
		item = piece{append(preface, item.text...), item.linesBefore - bytes.Count(preface, []byte("\n"))}
	}
	return f.parse(item, func(sequence *yaml.Node) error {
		roots := sequence.Content
		if len(names) > 0 && len(roots) > 0 {
			for _, standIn := range roots[0].Content {
				*standIn = *f.anchors.nodes[standIn.Anchor].node
			}
			roots = roots[1:]
			names = nil
		}
		for _, root := range roots {
			if err := f.readObject(root, item, each); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *yamlFile) errorAtStart(object piece, err error) error {
	_, content := object.cutBefore(func(line []byte) bool { return hasContent(line) && !startsDocument(line) && !isDirective(line) })
	return errorAt(f.name, content.linesBefore+1, err)
}

// explainAnchor adds to the parser's error the way out of what may be a limit of ours.
func (f *yamlFile) explainAnchor(err error) error {
	if f.anchors == nil || !strings.Contains(err.Error(), "unknown anchor") {
		return err
	}
	return fmt.Errorf("%w; in a list of over %d values or %d MiB, only the items can have aliases, and only to anchors of that list, "+
		"up to that size in all: write the value out, or split the list", err, maxObjectValues, maxObjectBytes>>20)
}
