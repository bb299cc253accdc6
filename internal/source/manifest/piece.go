package manifest

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
)

// The YAML parser holds a whole document at a time. kubectl prints a List of any length as one, so that is cut up by its lines.

var itemsKey = regexp.MustCompile(`(?m)^items:[ \t]*(#.*)?\r?\n`)

// piece is some whole lines of a file.
type piece struct {
	text        []byte
	linesBefore int
}

func (p piece) cut(at int) (before, after piece) {
	return piece{p.text[:at], p.linesBefore}, piece{p.text[at:], p.linesBefore + bytes.Count(p.text[:at], []byte("\n"))}
}

// cutBefore cuts before the first line that passes the test, or else at the end.
func (p piece) cutBefore(test func(line []byte) bool) (before, after piece) {
	at := 0
	for line := range bytes.Lines(p.text) {
		if test(line) {
			break
		}
		at += len(line)
	}
	return p.cut(at)
}

// split starts a new piece at each line that passes the test.
func (p piece) split(starts func(line []byte) bool) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for rest := p; len(rest.text) > 0; {
			lines := 0
			var next piece
			next, rest = rest.cutBefore(func(line []byte) bool {
				lines++
				return lines > 1 && starts(line)
			})
			if !yield(next) {
				return
			}
		}
	}
}

// startsWith reports whether a line opens with an indicator that stands alone.
func startsWith(line []byte, indicator string) bool {
	rest, found := bytes.CutPrefix(line, []byte(indicator))
	return found && (len(rest) == 0 || rest[0] <= ' ')
}

func startsDocument(line []byte) bool { return startsWith(line, "---") }

func isDirective(line []byte) bool { return bytes.HasPrefix(line, []byte("%")) }

// documents keeps each document's directives, such as %YAML, with it.
func (p piece) documents() iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for rest := p; len(rest.text) > 0; {
			directives, body := rest.cutDirectives()
			lines := 0
			body, _ = body.cutBefore(func(line []byte) bool {
				lines++
				return lines > 1 && (startsDocument(line) || isDirective(line))
			})
			var next piece
			next, rest = rest.cut(len(directives.text) + len(body.text))
			if !yield(next) {
				return
			}
		}
	}
}

// cutDirectives cuts after the directives that a document starts with, if it has any, and the comments among them.
func (p piece) cutDirectives() (directives, body piece) {
	if !isDirective(p.text) {
		return piece{linesBefore: p.linesBefore}, p
	}
	return p.cutBefore(func(line []byte) bool { return hasContent(line) && !isDirective(line) })
}

func hasContent(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) > 0 && line[0] != '#'
}

// cutItems takes the items out of a list that has them in block style. rest has empty lines in their place, to keep its line numbers.
// For any other document, rest is all of it.
func (p piece) cutItems() (rest piece, items iter.Seq[piece]) {
	key := itemsKey.FindIndex(p.text)
	if key == nil {
		return p, nil
	}
	_, after := p.cut(key[1])
	_, sequence := after.cutBefore(hasContent)
	head := p.text[:len(p.text)-len(sequence.text)]
	indent := len(sequence.text) - len(bytes.TrimLeft(sequence.text, " "))
	if !startsWith(sequence.text[indent:], "-") {
		return p, nil
	}
	dash := string(sequence.text[:indent+1])
	sequence, tail := sequence.cutBefore(func(line []byte) bool { return hasContent(line) && line[0] != ' ' && !startsWith(line, "-") })
	rest = piece{slices.Concat(head, bytes.Repeat([]byte("\n"), tail.linesBefore-sequence.linesBefore), tail.text), p.linesBefore}
	return rest, sequence.split(func(line []byte) bool { return startsWith(line, dash) })
}
