package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strconv"
)

// checkJSON says why the content is not a run of JSON values, if it is not.
func checkJSON(name string, content []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(content))
	var value json.RawMessage
	for {
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return checkDepth(name, content)
		}
		syntax, located := errors.AsType[*json.SyntaxError](err)
		if located {
			return errorAt(name, lineAt(content, int(syntax.Offset)-1), err)
		}
		if err != nil {
			return errorAt(name, lineAt(content, len(content)), err)
		}
	}
}

// span is a JSON value, and where it starts in the text around it.
type span struct {
	value  json.RawMessage
	offset int
}

// nextSpan expects valid JSON.
func nextSpan(decoder *json.Decoder) span {
	var value json.RawMessage
	_ = decoder.Decode(&value)
	return span{value, int(decoder.InputOffset()) - len(value)}
}

// readJSON visits each document of content that has passed checkJSON.
func readJSON(name string, content []byte, each visitor) error {
	decoder := json.NewDecoder(bytes.NewReader(content))
	for decoder.More() {
		document := nextSpan(decoder)
		lineOf := func(path []string) int { return lineAt(content, document.offset+offsetOf(document.value, path)) }
		if err := each(Object{json: document.value, file: name, lineOf: lineOf}); err != nil {
			return err
		}
	}
	return nil
}

// members yields an object's values by name, or a list's by index, one at a time. It expects valid JSON.
func members(value []byte) iter.Seq2[string, span] {
	return func(yield func(string, span) bool) {
		decoder := json.NewDecoder(bytes.NewReader(value))
		opening, _ := decoder.Token()
		_, nested := opening.(json.Delim)
		for i := 0; nested && decoder.More(); i++ {
			name := strconv.Itoa(i)
			if opening == json.Delim('{') {
				key, _ := decoder.Token()
				name, _ = key.(string)
			}
			if !yield(name, nextSpan(decoder)) {
				return
			}
		}
	}
}

// offsetOf returns where the value at the path starts, or else the nearest one above it.
func offsetOf(value []byte, path []string) (offset int) {
	if len(path) == 0 {
		return 0
	}
	var found span
	for name, member := range members(value) {
		if name == path[0] { // of a repeated key the last counts
			found = member
		}
	}
	return found.offset + offsetOf(found.value, path[1:])
}

// checkDepth expects valid JSON.
func checkDepth(name string, content []byte) error {
	depth := 0
	quoted := false
	for i := 0; i < len(content); i++ {
		c := content[i]
		switch {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '}' || c == ']'):
			depth--
		case !quoted && (c == '{' || c == '['):
			depth++
		}
		if depth > maxDepth {
			return errorAt(name, lineAt(content, i), errTooDeep)
		}
	}
	return nil
}

func lineAt(content []byte, offset int) int {
	before := content[:max(0, min(offset, len(content)))]
	return 1 + bytes.Count(before, []byte("\n"))
}
