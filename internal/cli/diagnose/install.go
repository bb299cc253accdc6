package diagnose

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/replica"
)

func (d *diagnosis) checkCorefiles(ctx context.Context) error {
	for _, in := range d.Installs {
		d.checkCorefile(ctx, in)
	}
	serving := d.Installs.Serving()
	if serving == nil && !slices.ContainsFunc(d.Installs, func(in *install.Install) bool { return in.Err != nil }) {
		d.problem("install the chart, then run `kubectl clusterset enable`; or name the right ConfigMap with --corefile",
			"neither the cluster's Corefile nor one from the chart has a clusterset directive")
	}
	if serving == nil || serving.Role != install.ClusterDNS {
		return nil
	}
	managed, err := d.KubeadmManagesDNS(ctx)
	if managed {
		d.problem("set `dns: {disabled: true}` in the ClusterConfiguration of ConfigMap kube-system/kubeadm-config, and give "+
			"`kubeadm upgrade` the flag --ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration",
			"kubeadm manages the CoreDNS that runs the plugin: its next upgrade will refuse this image, or put back one without the plugin")
	}
	return err
}

func (d *diagnosis) checkCorefile(ctx context.Context, in *install.Install) {
	switch {
	case errors.Is(in.Err, corefile.ErrVariables):
		d.unknown("read its pods' logs", "not checked: %v", in.Err)
	case errors.Is(in.Err, install.ErrUnreadable):
		d.unknown(asAdministrator, "not checked: %v", in.Err)
	case in.Err != nil:
		d.problem("correct it: CoreDNS refuses to load it", "%v", in.Err)
	default:
		d.checkDirectives(in)
		d.checkWorkloads(ctx, in)
	}
}

func (d *diagnosis) checkDirectives(in *install.Install) {
	for _, block := range in.Loaded.Blocks {
		kubernetes := block.Find("kubernetes")
		if kubernetes != nil && slices.Contains(kubernetes.Words, "multicluster") {
			d.problem("once the plugin has synced, remove that option and its zone from the kubernetes line, and then "+enableFix,
				"%s still has the kubernetes plugin's multicluster option", in)
		}
	}
	for _, settings := range in.Settings {
		for _, warning := range settings.Warnings(settings.ClusterID) {
			message, fix, _ := strings.Cut(warning, ": ")
			d.problem(fix, "%s: %s", in, message)
		}
	}
	if zone := in.Loaded.RepeatedZone(); zone != "" {
		d.problem("remove one of them: CoreDNS refuses to load it", "%s, with what it imports, has two blocks for %s", in, zone)
	}
}

func (d *diagnosis) checkWorkloads(ctx context.Context, in *install.Install) {
	if len(in.Workloads) == 0 {
		d.unknown("name the ConfigMap that is in use with --corefile, or run `kubectl clusterset verify --from-pod`",
			"no Deployment or DaemonSet was found that mounts %s, so it may not be in use", in)
		return
	}
	ready := slices.ContainsFunc(in.Workloads, func(w install.Workload) bool { return w.Ready > 0 })
	for _, w := range in.Workloads {
		if !ready {
			d.symptom(causeOfUnready(in), "read its pods' logs and Events", "%s has no ready replica", w)
		}
		if len(in.Settings) > 0 {
			d.checkImage(ctx, in, w)
		}
	}
	if in.Role != install.Chart && !in.Reloads() {
		d.note("add reload and restart its pods one at a time, or run `kubectl clusterset verify --from-pod`",
			"%s has no reload directive, so its pods may run an earlier Corefile", in)
	}
}

// checkImage finds a workload that lacks the plugin although its Corefile has our directive.
// Readiness does not show that, because CoreDNS's pods stay ready when they refuse a new Corefile.
func (d *diagnosis) checkImage(ctx context.Context, in *install.Install, w install.Workload) {
	isUnknown := func() bool { return in.Role != install.Chart && !w.HasPlugin() && w.ImageWithoutPlugin() == "" }
	if isUnknown() {
		replica.AskForPlugin(ctx, d.Target, &w)
	}
	switch {
	case w.ImageWithoutPlugin() != "":
		d.problem("use an image with the plugin before any pod restarts",
			"%s has a clusterset directive, but %s runs %s, which lacks the plugin", in, w, w.ImageWithoutPlugin())
	case isUnknown():
		d.unknown("run `kubectl clusterset verify`, or run this as a user who may exec in its pods",
			"%s has a clusterset directive, and whether %s has the plugin is not known", in, w.Image())
	}
}

func causeOfUnready(in *install.Install) judge.Cause {
	if in.Allocating() != nil {
		return judge.AllocatorDown
	}
	return ""
}
