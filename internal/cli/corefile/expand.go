package corefile

import (
	"fmt"
	"slices"
	"strings"
)

// maxImportDepth limits how deeply imports may nest, and so ends a cycle.
const maxImportDepth = 5

// Resolver returns the text of the files that an import's pattern matches. It reports false if they cannot be known.
type Resolver func(pattern string, inBlock bool) (text string, known bool)

// Expanded returns the file as CoreDNS would load it, and the patterns of the imports that could not be followed.
func (f *File) Expanded(resolve Resolver) (expanded *File, unresolved []string, err error) {
	expanded = f
	for depth := 0; ; depth++ {
		if depth > maxImportDepth {
			return nil, nil, fmt.Errorf("%s: its imports are nested past %d levels, or form a cycle", f.Name, maxImportDepth)
		}
		text, unknown := expanded.expandOnce(resolve)
		unresolved = append(unresolved, unknown...)
		if text == expanded.Text {
			return expanded, unresolved, nil
		}
		expanded, err = Parse(f.Name, text)
		if err != nil {
			return nil, nil, err
		}
		expanded.expanded = true
	}
}

func (f *File) expandOnce(resolve Resolver) (text string, unresolved []string) {
	var out strings.Builder
	copied, depth := 0, 0
	tokens := tokenise(f.Text)
	for i, t := range tokens {
		depth += map[string]int{"{": 1, "}": -1}[t.text]
		if t.text != "import" || !t.startsLine || i+1 == len(tokens) || tokens[i+1].startsLine {
			continue
		}
		pattern := strings.Trim(tokens[i+1].text, `"`)
		imported, known := f.snippet(pattern)
		if !known {
			imported, known = resolve(pattern, depth > 0)
		}
		if !known {
			unresolved = append(unresolved, pattern)
		}
		out.WriteString(f.Text[copied:t.start] + imported)
		copied = tokens[i+1].end
	}
	return out.String() + f.Text[copied:], unresolved
}

func (f *File) snippet(name string) (text string, found bool) {
	for _, block := range f.Blocks {
		if !block.isSnippet() || block.Keys[0] != "("+name+")" {
			continue
		}
		for _, directive := range block.Directives {
			text += f.Text[directive.start:directive.end] + "\n"
		}
		return text, true
	}
	return "", false
}

func (b Block) isSnippet() bool { return len(b.Keys) == 1 && strings.HasPrefix(b.Keys[0], "(") }

// DefinesSnippet reports whether a file's text has a snippet, which makes it a part of the Corefile that imports it.
func DefinesSnippet(text string) bool {
	file, err := Parse("", text)
	return err == nil && slices.ContainsFunc(file.Blocks, Block.isSnippet)
}
