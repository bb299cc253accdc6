package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/clusterset/clusterset/internal/cli/gather"
	"github.com/clusterset/clusterset/internal/cli/output"

	"github.com/spf13/pflag"
)

type gatherOptions struct{ path string }

func (o *gatherOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&o.path, "file", "f", "", "The archive to create (default clusterset-gather-TIME.tar.gz)")
}

func (*gatherOptions) Validate([]string) error { return nil }

func (o *gatherOptions) Run(ctx context.Context, s *session) error {
	if s.overrides.Context.Namespace != "" {
		s.out.Warn("the archive has every namespace, whatever -n says")
	}
	path := cmp.Or(o.path, time.Now().UTC().Format("clusterset-gather-20060102-150405.tar.gz"))
	archive, err := gather.Write(ctx, s.Target, path)
	if err != nil {
		return err
	}
	return output.Show(s.out, archive, func() {
		for _, missing := range archive.Missing {
			s.out.Say("Left out: %s", missing)
		}
		s.out.Say("Wrote %s. To replay it, unpack it and run `coredns -conf Corefile` in %s", path, gather.Folder)
	})
}
