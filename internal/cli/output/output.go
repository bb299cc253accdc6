// Package output prints the commands' results, as text or in the format that -o names.
package output

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/clusterset/clusterset/internal/kube/logs"
)

// Printer has a command's streams. It escapes control characters in text, since much of it is other people's.
type Printer struct {
	In          io.Reader
	Out, ErrOut io.Writer
	Format      Format
	NoHeaders   bool

	shown bool // standard output has had a document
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

// Error prints the error that ends a command. It is also the JSON or YAML document, if there has been none.
func (p *Printer) Error(err error) {
	if !p.shown && (p.Format == JSON || p.Format == YAML) {
		_ = Show(p, map[string]string{"error": err.Error()}, nil) // the same goes to standard error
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
	if !p.Format.IsText() || p.NoHeaders {
		to = p.ErrOut
	}
	fmt.Fprintln(to, logs.Printable(fmt.Sprintf(format, args...)))
}

// Warn prints one line on standard error.
func (p *Printer) Warn(format string, args ...any) {
	fmt.Fprintln(p.ErrOut, "Warning:", logs.Printable(fmt.Sprintf(format, args...)))
}

// Table prints rows in columns. The first row is the header.
func (p *Printer) Table(rows [][]string) {
	if p.NoHeaders {
		rows = rows[1:]
	}
	table := tabwriter.NewWriter(p.Out, 0, 8, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = logs.Printable(cell)
			if cell == "" {
				row[i] = "<none>"
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // nobody is left to tell if standard output is closed
}

// Confirm asks a question, and reports whether the answer is yes.
func (p *Printer) Confirm(ctx context.Context, question string) bool {
	fmt.Fprint(p.ErrOut, question, " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(p.In).ReadString('\n') // no answer is no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}
