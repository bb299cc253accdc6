// Package plan holds the changes that a command means to make, and makes them once the operator has seen them.
//
// Building a plan only reads. Changes are made in order, only with consent, and none is made after one has failed.
package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/kube"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Change is one write that a command means to make.
type Change = kube.Change

// Consent holds the flags of the commands that change things.
type Consent struct {
	dryRun string
	yes    bool
}

// AddFlags adds --dry-run and --yes.
func (c *Consent) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.dryRun, "dry-run", "none", "Show the changes and make none")
	flags.Lookup("dry-run").NoOptDefVal = "client"
	flags.BoolVarP(&c.yes, "yes", "y", false, "Do not ask before changing anything")
}

// IsDryRun is true for any value of --dry-run but "none" and "false", so that a typing mistake changes nothing.
func (c *Consent) IsDryRun() bool { return c.dryRun != "none" && c.dryRun != "false" }

// CarryOut calls Make and then prints "Done.", for a command that has nothing to check once its changes are made.
func (c *Consent) CarryOut(ctx context.Context, out *output.Printer, changes []Change) error {
	err := c.Make(ctx, out, changes)
	if err == nil && len(changes) > 0 && !c.IsDryRun() {
		out.Say("Done.")
	}
	return err
}

// Make shows the changes, asks, and makes them in order.
func (c *Consent) Make(ctx context.Context, out *output.Printer, changes []Change) error {
	if changes == nil {
		changes = []Change{}
	}
	if err := output.Show(out, map[string][]Change{"changes": changes}, func() { describe(out, changes) }); err != nil {
		return err
	}
	if err := c.tryAll(ctx, changes); err != nil {
		return err
	}
	if len(changes) == 0 {
		out.Say("Nothing to change.")
		return nil
	}
	if agreed, err := c.Ask(ctx, out, "Make these changes?"); !agreed {
		return err
	}
	for i, change := range changes {
		if err := change.Apply(ctx); err != nil {
			const stopped = "stopped after %d of %d changes, and it is safe to run this again: %s %s: %w"
			return fmt.Errorf(stopped, i, len(changes), change.Action, change.Object, err)
		}
	}
	return nil
}

// Ask reports whether the command may go on. It may not in a dry run, or if the operator declines, which is an error.
func (c *Consent) Ask(ctx context.Context, out *output.Printer, question string) (bool, error) {
	switch {
	case c.IsDryRun():
		out.Say("Dry run: nothing was changed.")
		return false, nil
	case !c.yes && !out.Confirm(ctx, question):
		return false, errors.New("nothing was changed: answer y, or pass --yes")
	}
	return true, nil
}

// tryAll has the API server try each change that can be tried. A change that can never be made is then found before the others leave the
// cluster half changed.
func (c *Consent) tryAll(ctx context.Context, changes []Change) error {
	for _, change := range changes {
		if change.Try == nil {
			continue
		}
		err := change.Try(ctx)
		// A user who may only read can still look at the plan.
		if apierrors.IsForbidden(err) && c.IsDryRun() {
			continue
		}
		if kube.Refused(err) {
			return fmt.Errorf("%s cannot be edited, so nothing was changed: make the change shown above wherever that object comes from, "+
				"and run this again: %w", change.Object, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func describe(out *output.Printer, changes []Change) {
	for _, change := range changes {
		out.Say("%s %s", change.Action, change.Object)
		for line := range strings.Lines(change.Diff) {
			out.Say("  %s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
		}
	}
}
