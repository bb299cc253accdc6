package cli

import (
	"context"
	"fmt"

	"github.com/clusterset/clusterset/internal/cli/output"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
)

// listFlags are the flags that the listing commands share with `kubectl get`.
type listFlags struct {
	selectorText     string
	selector         labels.Selector
	noHeaders, watch bool
}

func (f *listFlags) AddFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&f.selectorText, "selector", "l", "",
		"Show only what has these labels, such as app=web; a member has its properties, and cluster=ID")
	flags.BoolVar(&f.noHeaders, "no-headers", false, "Print only the rows of the first table")
	flags.BoolVarP(&f.watch, "watch", "w", false, "Go on to print each row that changes, until interrupted")
}

func (f *listFlags) Validate([]string) (err error) {
	f.selector, err = labels.Parse(f.selectorText)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	return nil
}

// lists reports whether a command has the listFlags, and so can print with -o name.
func lists(cmd *cobra.Command) bool { return cmd.Flags().Lookup("no-headers") != nil }

// showList reads and prints a list once or, with --watch, until ctx ends.
func showList[T any](ctx context.Context, s *session, f listFlags, read func(context.Context, *session) (output.List[T], error)) error {
	s.out.NoHeaders = f.noHeaders
	if !f.watch {
		list, err := read(ctx, s)
		if err != nil {
			return err
		}
		return output.ShowList(s.out, list)
	}
	return output.Watch(ctx, s.out, func(ctx context.Context) (output.List[T], error) {
		// The hub may have gone down or come back since the last round.
		if err := s.findHub(ctx); err != nil {
			return output.List[T]{}, err
		}
		return read(ctx, s)
	})
}
