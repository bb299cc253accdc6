package main

import (
	"context"
	"fmt"
	"os"
	"slices"
)

// session is a bed.T for a program: a failure cleans up and exits.
type session struct {
	ctx      context.Context
	cleanups []func()
	failed   bool
}

func (s *session) Context() context.Context { return s.ctx }

func (s *session) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (*session) Helper() {}

func (s *session) Failed() bool { return s.failed }

func (s *session) TempDir() string {
	dir, err := os.MkdirTemp("", "clusterset-demo-")
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (*session) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *session) Errorf(format string, args ...any) {
	// After Ctrl-C everything fails, and that is not worth reporting.
	if s.ctx.Err() == nil {
		s.failed = true
		s.Logf("error: "+format, args...)
	}
}

func (s *session) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

func (s *session) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	s.end()
	os.Exit(1)
}

func (s *session) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
