package diagnose

import (
	"context"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
)

// This file holds the checks that we do no harm to the cluster's own programs, nor they to us.

// checkSelector tells of a kubernetes plugin that holds our slices. That is only a note, as its answers are valid.
func (d *diagnosis) checkSelector(context.Context) error {
	if !d.Exports.HasRun && !d.Settings.Derives() {
		return nil
	}
	for _, in := range d.Installs.Of(install.ClusterDNS) {
		if in.Loaded == nil || in.Loaded.HidesOurSlices() {
			continue
		}
		fix := enableFix
		if in.IsOpenShift() || in.File.HidesOurSlices() || (in.HasUsersFile() && len(in.Settings) == 0) {
			fix = "allow its pods about 1 MiB for each 1,000 imported endpoints or, if you can change that Corefile, " +
				"give the kubernetes plugin the option `labels " + corefile.Selector + "`"
		}
		d.note(fix, "the kubernetes plugin in %s holds our EndpointSlices too, so its memory grows with them, "+
			"and an exported pod has further PTR names beside its own", in)
	}
	return nil
}
