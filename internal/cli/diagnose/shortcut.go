package diagnose

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/kube"
)

const noShortcutFix = "run `kubectl clusterset enable --shortcut=false`"

func (d *diagnosis) checkShortcut(ctx context.Context) error {
	serving := d.Installs.Serving()
	if serving == nil || len(d.Installs.Of(install.ClusterDNS)) == 0 {
		return nil
	}
	forwarded := serving.Role == install.Chart
	domain, domains := d.Installs.Shortcut(), d.Installs.Domains()
	obstacle := d.Installs.CheckShortcut(d.Settings.Zones, forwarded)
	switch {
	case domain == "" && obstacle == nil:
		return d.suggestShortcut(ctx, domains[0])
	case domain == "":
		return nil
	case !slices.Contains(domains, domain):
		d.problem("run `kubectl clusterset enable --shortcut`", "the shortcut is for %s, but the cluster's domain is %s", domain, domains[0])
	case forwarded && d.Settings.Locality:
		d.problem(noShortcutFix, "the shortcut cannot go with locality: %v", obstacle)
	}
	if err := d.Installs.CheckCaches(forwarded); err != nil {
		d.problem(noShortcutFix+", or take that setting out", "the shortcut is on, and %v", err)
	}
	policy, err := d.PolicyAgainstShortcut(ctx, d.Settings.Zones, domain)
	if policy != "" {
		d.problem(noShortcutFix, "the shortcut is on, and %s", policy)
	}
	return err
}

// suggestShortcut advises turning the shortcut on, but only if all else is well and `enable` is known to accept it.
func (d *diagnosis) suggestShortcut(ctx context.Context, domain string) error {
	if d.hasSeverity(judge.SeverityProblem) || d.hasSeverity(judge.SeverityUnknown) {
		return nil
	}
	policy, err := d.PolicyAgainstShortcut(ctx, d.Settings.Zones, domain)
	if kube.Denied(err) {
		return nil
	}
	if err == nil && policy == "" {
		d.note("run `kubectl clusterset enable --shortcut`",
			"a pod's lookup of a clusterset name takes four round trips through its search list, and could take one")
	}
	return err
}
