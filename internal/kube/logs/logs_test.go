package logs

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

type lines []string

func (l *lines) Infof(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

func (l *lines) Warningf(format string, args ...any) { l.Infof(format, args...) }

func TestUsersTextStaysOnOneLineAndTroubleIsToldOncePerRun(t *testing.T) {
	t.Parallel()
	var logged lines
	report := To(&logged).Trouble("Cannot")
	for _, err := range []error{errors.New("é\n\x1b%s"), errors.New("again"), nil, errors.New("anew")} {
		report(err)
	}
	if !slices.Equal(logged, lines{`Cannot: é\n\x1b%s`, "Cannot: anew"}) {
		t.Errorf("got %q", logged)
	}
}
