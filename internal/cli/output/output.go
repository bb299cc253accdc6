// Package output prints the commands' results, as text or in the format that -o names.
//
// With a format for programs, standard output gets only documents, and all else goes to standard error. Text is printed with its control
// characters escaped, since much of it comes from objects that other people have written.
package output

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube/logs"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Printer holds a command's streams and its output format.
type Printer struct {
	In          io.Reader
	Out, ErrOut io.Writer
	Format      Format
	NoHeaders   bool

	// shown is true once a document has been printed on standard output.
	shown  bool
	warned []string
	// warnedBefore holds the warnings of a watch's previous round.
	warnedBefore []string
}

// Show prints a result in the format that was asked for, or else by calling asText.
func Show[T any](p *Printer, result T, asText func()) error {
	if p.Format.IsText() {
		asText()
		return nil
	}
	text, err := encode(p.Format, result)
	if err != nil {
		return err
	}
	if p.shown && p.Format == YAML {
		fmt.Fprintln(p.Out, "---")
	}
	p.shown = true
	_, err = p.Out.Write(text)
	return err
}

// ShowDocument is Show for a result that has no text form. It prints YAML unless another format was asked for.
func ShowDocument[T any](p *Printer, result T) error {
	if p.Format.IsText() {
		p.Format = YAML
	}
	return Show(p, result, nil)
}

// ShowObjects prints objects so that kubectl can apply them: one document for each in YAML, and one List in any other format.
func ShowObjects(p *Printer, objects []*unstructured.Unstructured) error {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind("List")
	for _, object := range objects {
		if p.Format != YAML {
			list.Items = append(list.Items, *object)
		} else if err := Show(p, object, nil); err != nil {
			return err
		}
	}
	if p.Format == YAML {
		return nil
	}
	return ShowDocument(p, list)
}

// Error prints the error that ends a command. With -o json or yaml it also prints it as a document, unless one has been printed already.
func (p *Printer) Error(err error) {
	if !p.shown && (p.Format == JSON || p.Format == YAML) {
		// A failure here loses nothing, since the error goes to standard error too.
		_ = Show(p, map[string]string{"error": err.Error()}, nil)
	}
	prefix := "error:"
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(p.ErrOut, prefix, logs.Printable(line))
		prefix = " "
	}
}

// Say prints one line, on standard error if standard output is kept for a program to read.
func (p *Printer) Say(format string, args ...any) {
	to := p.Out
	if !p.Format.IsText() {
		to = p.ErrOut
	}
	fmt.Fprintln(to, logs.Printable(fmt.Sprintf(format, args...)))
}

// Remark prints one line on standard error, so that it cannot end up in a document on standard output.
func (p *Printer) Remark(format string, args ...any) {
	fmt.Fprintln(p.ErrOut, logs.Printable(fmt.Sprintf(format, args...)))
}

// Warn prints one line on standard error, unless this command has printed it already. A watch forgets a warning after a round without
// it.
func (p *Printer) Warn(format string, args ...any) {
	line := logs.Printable(fmt.Sprintf(format, args...))
	if !slices.Contains(p.warned, line) && !slices.Contains(p.warnedBefore, line) {
		fmt.Fprintln(p.ErrOut, "Warning:", line)
	}
	p.warned = append(p.warned, line)
}

// Table prints rows in columns. The first row is the header.
func (p *Printer) Table(rows [][]string) { p.writeColumns(rows, make([]int, len(rows[0]))) }

// writeColumns prints rows, and grows widths to fit them. A watch keeps the widths, so that its later rows line up with its header.
func (p *Printer) writeColumns(rows [][]string, widths []int) {
	shown := func(cell string) string { return cmp.Or(logs.Printable(cell), "<none>") }
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(shown(cell)))
		}
	}
	for _, row := range rows {
		line := ""
		for i, cell := range row {
			line += fmt.Sprintf("%-*s   ", widths[i], shown(cell))
		}
		fmt.Fprintln(p.Out, strings.TrimRight(line, " "))
	}
}

// Confirm asks a question, and reports whether the answer is yes.
func (p *Printer) Confirm(ctx context.Context, question string) bool {
	fmt.Fprint(p.ErrOut, question, " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		// Input that ends or fails gives an empty answer, which means no.
		line, _ := bufio.NewReader(p.In).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}

// JoinSome joins the first few items, and counts the rest.
func JoinSome(items []string, separator string) string {
	const most = 10
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, separator)
}
