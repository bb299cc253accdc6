// Package corefile reads and edits a cluster's Corefile, and keeps every byte that it was not asked to change.
//
// All that it adds is marked with comments, so that it can be replaced or removed later. Caddy's parser will not do for this: it keeps
// no offsets, and would follow imports and environment variables on the operator's machine.
package corefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"

	"github.com/coredns/caddy/caddyfile"
)

const byteOrderMark = "\ufeff"

// ErrVariables says that a block makes sense only in its pod's environment.
var ErrVariables = errors.New("its clusterset block takes values from environment variables, which only its pods have")

// File is a parsed Corefile.
type File struct {
	Name, Text string
	Blocks     []Block
	// Imports is true if the file imports others at its top level, which may add server blocks.
	Imports bool

	// expanded is true if the file's snippets have been copied to where they are imported.
	expanded bool
}

// Block is a server block or a snippet.
type Block struct {
	Keys       []string
	Directives []Directive
	start, end int
}

// Directive is a plugin's line, with its own block if it has one.
type Directive struct {
	// Words has all of the directive's tokens, starting with its name.
	Words      []string
	start, end int
}

type token struct {
	text       string
	start, end int
	startsLine bool
}

// Parse finds the blocks and their directives.
func Parse(name, text string) (*File, error) {
	file := &File{Name: name, Text: text}
	var block Block
	depth := 0
	for _, t := range tokenise(text) {
		switch {
		case depth == 0 && t.text == "{":
			depth++
		case depth == 0 && t.text == "}":
			return nil, fmt.Errorf("%s:%d: this brace closes nothing", name, file.line(t.start))
		case depth == 0:
			file.Imports = file.Imports || (t.startsLine && t.text == "import")
			if t.startsLine && len(block.Keys) > 0 && block.Keys[0] == "import" {
				block.Keys = nil
			}
			if len(block.Keys) == 0 {
				block.start = t.start
			}
			block.Keys = append(block.Keys, strings.TrimSuffix(t.text, ","))
		case depth == 1 && t.text == "}":
			block.end = t.end
			file.Blocks, block, depth = append(file.Blocks, block), Block{}, 0
		default:
			if depth == 1 && (t.startsLine || len(block.Directives) == 0) {
				block.Directives = append(block.Directives, Directive{start: t.start})
			}
			last := &block.Directives[len(block.Directives)-1]
			last.Words, last.end = append(last.Words, t.text), t.end
			depth += map[string]int{"{": 1, "}": -1}[t.text]
		}
	}
	if depth != 0 {
		return nil, errors.New(name + ": a block is not closed")
	}
	return file, nil
}

func tokenise(text string) (tokens []token) {
	startsLine := true
	for i := len(text) - len(strings.TrimPrefix(text, byteOrderMark)); i < len(text); {
		end := i + 1
		switch text[i] {
		case '\n':
			startsLine = true
		case ' ', '\t', '\r':
		case '#':
			end = indexFrom(text, i, "\n")
		case '"':
			for end < len(text) && text[end] != '"' {
				if end++; text[end-1] == '\\' {
					end++
				}
			}
			end = min(end+1, len(text))
			tokens, startsLine = append(tokens, token{text[i:end], i, end, startsLine}), false
		default:
			end = indexFrom(text, i, " \t\r\n#")
			tokens, startsLine = append(tokens, token{text[i:end], i, end, startsLine}), false
		}
		i = end
	}
	return tokens
}

// indexFrom returns the offset of the first of the characters at or after from. It returns the text's length if there is none.
func indexFrom(text string, from int, characters string) int {
	i := strings.IndexAny(text[from:], characters)
	if i >= 0 {
		return from + i
	}
	return len(text)
}

func (f *File) line(offset int) int { return 1 + strings.Count(f.Text[:offset], "\n") }

// Find returns the block's directive of that name, or nil.
func (b Block) Find(name string) *Directive {
	i := slices.IndexFunc(b.Directives, func(d Directive) bool { return d.Words[0] == name })
	if i >= 0 {
		return &b.Directives[i]
	}
	return nil
}

// Settings parses each clusterset directive with the plugin's own parser.
func (f *File) Settings() (all []*config.Config, err error) {
	for _, block := range f.Blocks {
		if block.Find(config.Directive) == nil || (f.expanded && block.isSnippet()) {
			continue
		}
		settings, err := f.settingsOf(block)
		if err != nil {
			return nil, err
		}
		all = append(all, settings)
	}
	return all, nil
}

func (f *File) settingsOf(block Block) (*config.Config, error) {
	directive := block.Find(config.Directive)
	keys := block.zones()
	// Any block may import a snippet, so a snippet has no zones of its own.
	if block.isSnippet() {
		keys = nil
	}
	text := strings.Repeat("\n", f.line(directive.start)-1) + f.Text[directive.start:directive.end]
	settings, err := config.Parse(new(caddyfile.NewDispenser(f.Name, strings.NewReader(text))), keys)
	if err != nil && strings.Contains(strings.Join(slices.Concat(block.Keys, directive.Words), " "), "{$") {
		return nil, fmt.Errorf("%s: %w", f.Name, ErrVariables)
	}
	return settings, err
}

// harmless lists the directives whose arguments hold no secret.
var harmless = []string{
	config.Directive,
	"autopath",
	"bind",
	"bufsize",
	"cache",
	"errors",
	"forward",
	"health",
	"import",
	"kubernetes",
	"lighthouse",
	"loadbalance",
	"log",
	"loop",
	"metadata",
	"multicluster",
	"multisocket",
	"prometheus",
	"ready",
	"reload",
	"rewrite",
	"transfer",
	"view",
}

// Redacted returns the text without its comments, and without the arguments of any directive that might take a key or a password.
func (f *File) Redacted() string {
	var out strings.Builder
	for _, block := range f.Blocks {
		out.WriteString(strings.Join(block.Keys, " ") + " {\n")
		for _, directive := range block.Directives {
			if !slices.Contains(harmless, directive.Words[0]) {
				out.WriteString("    " + directive.Words[0] + " REDACTED\n")
				continue
			}
			for i, t := range tokenise(f.Text[directive.start:directive.end]) {
				switch {
				case i == 0:
					out.WriteString("    ")
				case t.startsLine && t.text == "}":
					out.WriteString("\n    ")
				case t.startsLine:
					out.WriteString("\n        ")
				default:
					out.WriteString(" ")
				}
				out.WriteString(t.text)
			}
			out.WriteString("\n")
		}
		out.WriteString("}\n")
	}
	return out.String()
}
