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
	copiesSelector  = discoveryv1.LabelManagedBy + " notin (" + marks.Manager + ")"
	selectorComment = " # added by kubectl clusterset enable"
)

// The forms in which the selector is added, each with exactly the text that was put in.
var (
	eitherSelector = "(?:" + regexp.QuoteMeta(Selector) + "|" + regexp.QuoteMeta(copiesSelector) + ")"
	selectorLine   = `\r?\n[ \t]*` + labelsOption + " " + eitherSelector

	withOwnBraces = regexp.MustCompile(` \{` + selectorComment + selectorLine + `\r?\n[ \t]*\}`)
	besideUsers   = regexp.MustCompile(eitherSelector + ", ?|, ?" + eitherSelector)
	onOwnLine     = regexp.MustCompile(selectorLine + "(?:" + selectorComment + ")?")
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
		at, added := clean.placeSelector(directive)
		text = text[:at] + added + text[at:]
	}
	return text, nil
}

// placeSelector returns the text to insert for a directive, and where. The text is "" if the directive has no line to put it on.
func (f *File) placeSelector(directive Directive) (at int, text string) {
	selector := f.selectorFor(directive)
	_, before, _ := f.lineStart(directive.start)
	indent := before[:len(before)-len(strings.TrimLeft(before, " \t"))]
	line := f.newline() + indent + "    " + labelsOption + " " + selector
	if strings.HasPrefix(indent, "\t") {
		line = f.newline() + indent + "\t" + labelsOption + " " + selector
	}

	if users := f.selectorOf(directive); len(users) > 0 {
		return users[0].start, selector + ", "
	}
	brace := slices.Index(directive.Words, "{")
	if brace < 0 {
		return directive.end, " {" + selectorComment + line + f.newline() + indent + "}"
	}
	// As the first option, it gives way to a selector that an import or a variable may bring in later.
	endOfLine := indexFrom(f.Text, f.tokensOf(directive)[brace].end, "\r\n")
	if endOfLine >= directive.end {
		return directive.end, ""
	}
	return endOfLine, line + selectorComment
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
	for _, form := range []*regexp.Regexp{withOwnBraces, besideUsers, onOwnLine} {
		text = form.ReplaceAllString(text, "")
	}
	return text
}
