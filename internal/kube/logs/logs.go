// Package logs lets the parts that know nothing of CoreDNS write to its log.
// It escapes every message, so that users' text cannot forge a line.
package logs

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Sink is where lines end up. CoreDNS's plugin logger is one.
type Sink interface {
	Infof(format string, args ...any)
	Warningf(format string, args ...any)
}

// Logger writes each message as one line, whatever users' text it carries. The zero Logger discards.
type Logger struct{ sink Sink }

// To returns a Logger that writes to sink.
func To(sink Sink) Logger { return Logger{sink} }

// Infof logs a change of state that needs no action.
func (l Logger) Infof(format string, args ...any) {
	if l.sink != nil {
		l.sink.Infof("%s", Printable(fmt.Sprintf(format, args...)))
	}
}

// Warningf logs something that an operator should look at.
func (l Logger) Warningf(format string, args ...any) {
	if l.sink != nil {
		l.sink.Warningf("%s", Printable(fmt.Sprintf(format, args...)))
	}
}

// Printable escapes the characters that could forge a log line or drive a terminal.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
