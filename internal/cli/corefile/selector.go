package corefile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// The kubernetes plugin reads every EndpointSlice in the cluster. Ours would cost it memory, and give pods a second PTR name.
// This file adds a label selector that hides them from it, and removes that selector again.

const (
	labelsOption = "labels"
	// Selector hides the imported slices and their copies.
	Selector = discoveryv1.LabelManagedBy + " notin (" + marks.Manager + "," + marks.Controller + ")"
	// copiesSelector leaves the imported slices to the kubernetes plugin's multicluster option, which answers from them.
	copiesSelector = discoveryv1.LabelManagedBy + " notin (" + marks.Manager + ")"

	// Only a selector with one of these comments is ever removed, so one that the user wrote stays.
	selectorComment = " # the managed-by term was added by kubectl clusterset enable"
	bracesComment   = " # these braces were added by kubectl clusterset enable"
)

// These patterns match each form in which addSelector adds the selector, with all the text that it puts in.
var (
	eitherSelector = "(?:" + regexp.QuoteMeta(Selector) + "|" + regexp.QuoteMeta(copiesSelector) + ")"
	selectorLine   = `\r?\n[ \t]*` + labelsOption + " " + eitherSelector + selectorComment + `[^\r\n]*`

	withOwnBraces = regexp.MustCompile(` \{` + bracesComment + selectorLine + `\r?\n[ \t]*\}`)
	onOwnLine     = regexp.MustCompile(selectorLine)
	besideUsers   = regexp.MustCompile(`(?:` + eitherSelector + ` *, *|, *` + eitherSelector + `)([^\r\n]*?)` + selectorComment + `[^\r\n]*`)
)

// HidesOurSlices reports whether every kubernetes directive has the selector.
func (f *File) HidesOurSlices() bool {
	return !slices.ContainsFunc(f.kubernetesDirectives(), func(directive Directive) bool {
		selector := f.selectorOf(directive)
		return len(selector) == 0 || !strings.Contains(f.Text[selector[0].start:selector[len(selector)-1].end], f.selectorFor(directive))
	})
}

// WithSelector returns the text with the selector in each kubernetes directive, beside any that the user has there.
func (f *File) WithSelector() (string, error) {
	if f.HidesOurSlices() {
		return f.Text, nil
	}
	clean, err := Parse(f.Name, withoutSelector(f.Text))
	if err != nil {
		return "", err
	}
	text := clean.Text
	for _, directive := range slices.Backward(clean.kubernetesDirectives()) {
		text = clean.addSelector(text, directive)
	}
	return text, nil
}

// addSelector adds the selector to one directive. The text must equal the file's up to the end of that directive's last line. It changes
// nothing if the directive has no line to put the selector on, or has a selector that may be empty.
func (f *File) addSelector(text string, directive Directive) string {
	selector := f.selectorFor(directive)
	if users := f.selectorOf(directive); len(users) > 0 {
		if word := strings.Trim(users[0].text, `"`); word == "" || strings.HasPrefix(word, "{") {
			return text
		}
		start, end := users[0].start, indexFrom(f.Text, users[0].start, "\r\n")
		return text[:start] + selector + ", " + text[start:end] + selectorComment + text[end:]
	}
	_, before, _ := f.lineStart(directive.start)
	indent := before[:len(before)-len(strings.TrimLeft(before, " \t"))]
	step := "    "
	if strings.HasPrefix(indent, "\t") {
		step = "\t"
	}
	line := f.newline() + indent + step + labelsOption + " " + selector + selectorComment
	brace := slices.Index(directive.Words, "{")
	if brace < 0 {
		return text[:directive.end] + " {" + bracesComment + line + f.newline() + indent + "}" + text[directive.end:]
	}
	// The selector goes first in the block, so that one from a later import or variable overrides it.
	endOfLine := indexFrom(f.Text, f.tokensOf(directive)[brace].end, "\r\n")
	if endOfLine >= directive.end {
		return text
	}
	return text[:endOfLine] + line + text[endOfLine:]
}

// selectorOf returns the words of the selector that a directive goes by, which is the last if it has several.
func (f *File) selectorOf(directive Directive) []token {
	lines := f.optionLines(directive, labelsOption)
	if len(lines) == 0 {
		return nil
	}
	return lines[len(lines)-1]
}

func (f *File) selectorFor(directive Directive) string {
	if len(f.option(directive, "multicluster")) > 0 {
		return copiesSelector
	}
	return Selector
}

func (f *File) kubernetesDirectives() (directives []Directive) {
	for _, block := range f.Blocks {
		if directive := block.Find("kubernetes"); directive != nil {
			directives = append(directives, *directive)
		}
	}
	return directives
}

func withoutSelector(text string) string {
	text = withOwnBraces.ReplaceAllString(text, "")
	text = onOwnLine.ReplaceAllString(text, "")
	return besideUsers.ReplaceAllString(text, "$1")
}
