package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"

	"k8s.io/utils/ptr"
)

// wireInPlace runs the plugin in the cluster's own CoreDNS, provided that its image has it.
func (p Planner) wireInPlace(in *install.Install, wiring corefile.Wiring, asked bool) ([]plan.Change, error) {
	const danger = "CoreDNS without the plugin cannot start with the new Corefile"
	switch {
	case len(in.Settings) > 0 && !asked && in.Loaded.Shortcut() != wiring.Shortcut:
		return p.changeShortcut(in, wiring)
	case len(in.Settings) > 0 && !asked:
		// `enable` without flags must not drop the options of an earlier run.
		return p.keepRule(in, wiring)
	case in.IsKubeDNS() || in.IsOpenShift():
		return nil, errors.New("this cluster's DNS cannot run the plugin: install the chart's Deployment first")
	case len(in.Workloads) == 0 && !wiring.Force:
		return nil, fmt.Errorf("found nothing that runs %s, and %s: if its image has the plugin, pass --force", in, danger)
	}
	for _, w := range in.Workloads {
		switch {
		case wiring.Force:
		case w.ImageWithoutPlugin() != "":
			const fix = "change the image and let its rollout finish first, or install the chart's Deployment"
			return nil, fmt.Errorf("%s runs %s, which lacks the plugin, and %s: %s", w, w.ImageWithoutPlugin(), danger, fix)
		case !w.HasPlugin():
			const fix = "if that image has the plugin, pass --force"
			return nil, fmt.Errorf("%s runs %s, no pod of it could be asked for its plugins, and %s: %s", w, w.Image(), danger, fix)
		}
	}
	return p.wire(in, wiring)
}

// wire adds the wiring to a hop, in the place where its platform will keep it.
func (p Planner) wire(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	if in.IsKubeDNS() {
		return p.wireStubs(in.Stubs, wiring)
	}
	others, err := withoutOurs(in)
	if err != nil {
		return nil, err
	}
	done, err := others.DoneByHand(wiring)
	if err != nil {
		return nil, err
	}
	if done {
		if err := checkShortcutByHand(in, others, wiring); err != nil {
			return nil, err
		}
		return p.keepRule(in, wiring)
	}
	if in.IsOpenShift() {
		return nil, errOpenShift(in, wiring)
	}
	// Whoever made an immutable ConfigMap may have put our lines anywhere in it, and they could not be moved.
	isThere, _ := in.Loaded.DoneByHand(wiring)
	if isThere && ptr.Deref(in.ConfigMap.Immutable, false) && in.Loaded.Shortcut() == wiring.Shortcut {
		return p.keepRule(in, wiring)
	}
	wiring.Force = wiring.Force || len(in.Unresolved) == 0
	changes, err := p.wireCorefile(in, wiring)
	if len(changes) > 0 && !in.Reloads() {
		p.Warn("%s has no reload directive, so restart its pods afterwards", in)
	}
	return changes, err
}

func errOpenShift(in *install.Install, wiring corefile.Wiring) error {
	first := ""
	if in.AsksLighthouse() {
		first = "remove its server for Lighthouse with `kubectl edit dns.operator/default`, and then "
	}
	return fmt.Errorf("the DNS operator owns %s, so %sgive it the rule:\n%s", in, first, in.OpenShiftPatch(wiring))
}

// keepRule is for a Corefile that has the plugin's rule already. It only removes Lighthouse's blocks and adds the selector.
func (p Planner) keepRule(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	if in.IsOpenShift() {
		return nil, nil
	}
	sources, err := sourcesWithoutLighthouse(in)
	if err != nil {
		return nil, err
	}
	return p.finish(in, wiring, sources, 0)
}

// withoutOurs returns all that a hop loads, less the lines that `enable` replaces: its own, and Lighthouse's.
func withoutOurs(in *install.Install) (*corefile.File, error) {
	file, err := in.Loaded.WithoutLighthouse(in.LighthouseAddrs)
	if err != nil {
		return nil, err
	}
	return file.Unmarked()
}

// wireCorefile puts a forwarding rule in the file that the platform imports for its users, if it has one. The plugin's own directive
// always goes in the Corefile, so that a platform that restores its stock image removes the directive too.
func (p Planner) wireCorefile(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	sources, err := clearedSources(in)
	if err != nil {
		return nil, err
	}
	main, err := corefile.Parse(in.File.Name, sources[0].Text)
	if err != nil {
		return nil, err
	}
	target := 0
	if in.HasUsersFile() && wiring.Force && len(wiring.Forward) > 0 {
		target = slices.IndexFunc(sources, func(source install.Source) bool { return source.ForUsers })
		var block string
		block, err = main.ServerBlock(wiring)
		sources[target].Text = corefile.Prepend(block, sources[target].Text)
	} else {
		sources[0].Text, err = main.Enabled(wiring)
	}
	if err != nil {
		return nil, err
	}
	return p.finish(in, wiring, sources, target)
}

// finish returns the changes that store a hop's edited files. target is the index of the file with the rule. It also hides our slices
// from the kubernetes plugin, unless that would be the only edit to a Corefile that the platform owns.
func (p Planner) finish(in *install.Install, wiring corefile.Wiring, sources []install.Source, target int) ([]plan.Change, error) {
	if in.Role == install.ClusterDNS && (!in.BelongsToPlatform() || len(wiring.Forward) == 0) {
		main, err := corefile.Parse(in.File.Name, sources[0].Text)
		if err == nil {
			sources[0].Text, err = main.WithSelector()
		}
		if err != nil {
			return nil, err
		}
	}
	revert := in.Revert(sources[0].Text, wiring)
	if target == 0 && sources[0].Text != in.File.Text && revert != "" {
		p.Warn("%s", revert)
	}
	return p.save(sources, target), nil
}
