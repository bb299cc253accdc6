package wire

import (
	"errors"
	"fmt"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
)

// wireInPlace runs the plugin in the cluster's own CoreDNS, provided that its image has it.
func (p Planner) wireInPlace(in *install.Install, wiring corefile.Wiring, asked bool) ([]plan.Change, error) {
	const danger = "CoreDNS without the plugin cannot start with the new Corefile"
	switch {
	case len(in.Settings) > 0 && !asked && in.Loaded.Shortcut() != wiring.Shortcut:
		return p.changeShortcut(in, wiring)
	case len(in.Settings) > 0 && !asked: // a bare `enable` must not drop the options of an earlier one
		return p.dropLighthouse(in)
	case in.IsKubeDNS() || in.IsOpenShift():
		return nil, errors.New("this cluster's DNS cannot run the plugin: install the chart's Deployment first")
	case len(in.Workloads) == 0 && !wiring.Force:
		return nil, fmt.Errorf("found nothing that runs %s, and %s: if its image has the plugin, pass --force", in, danger)
	}
	for _, w := range in.Workloads {
		switch {
		case wiring.Force || w.HasOurImage():
		case w.HasStockImage():
			const fix = "change the image first, or install the chart's Deployment"
			return nil, fmt.Errorf("%s runs %s, which lacks the plugin, and %s: %s", w, w.Image(), danger, fix)
		default:
			return nil, fmt.Errorf("%s runs %s, and %s: if that image has the plugin, pass --force", w, w.Image(), danger)
		}
	}
	return p.wire(in, wiring)
}

// wire puts the wiring where the platform keeps it.
func (p Planner) wire(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	if in.IsKubeDNS() {
		return p.wireStubs(in.Stubs, wiring)
	}
	others, err := withoutOurs(in.Loaded)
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
		return p.dropLighthouse(in)
	}
	if in.IsOpenShift() {
		return nil, errors.New("the DNS operator owns " + in.String() + ", so give it the rule:\n" + in.OpenShiftPatch(wiring))
	}
	wiring.Force = wiring.Force || len(in.Unresolved) == 0
	changes, err := p.wireCorefile(in, wiring)
	if len(changes) > 0 && !in.Reloads() {
		p.Warn("%s has no reload directive, so restart its pods afterwards", in)
	}
	return changes, err
}

// dropLighthouse is for a Corefile that has the plugin's rule already, which Lighthouse's block would hide.
func (p Planner) dropLighthouse(in *install.Install) ([]plan.Change, error) {
	file, err := in.File.WithoutLighthouse()
	if err != nil {
		return nil, err
	}
	return plan.EditConfigMap(p.Cluster, in.ConfigMap, map[string]string{install.CorefileKey: file.Text}), nil
}

// withoutOurs drops the lines that `enable` replaces: its own, and Lighthouse's.
func withoutOurs(file *corefile.File) (*corefile.File, error) {
	file, err := file.WithoutLighthouse()
	if err != nil {
		return nil, err
	}
	return file.Unmarked()
}

// wireCorefile clears the Corefile before it writes to an imported ConfigMap, so that CoreDNS never sees two blocks.
// The plugin's own directive stays in the Corefile: a platform that puts back its stock image must take that away too.
func (p Planner) wireCorefile(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	main, err := withoutOurs(in.File)
	if err != nil {
		return nil, err
	}
	custom := in.Custom()
	hasCustom := custom != nil && custom.ConfigMap.Name != in.ConfigMap.Name
	if hasCustom && wiring.Force && len(wiring.Forward) > 0 {
		block, err := main.ServerBlock(wiring)
		cleared := plan.EditConfigMap(p.Cluster, in.ConfigMap, map[string]string{install.CorefileKey: main.Text})
		return append(cleared, plan.EditConfigMap(p.Cluster, custom.ConfigMap, map[string]string{custom.NewKey: block})...), err
	}
	text, err := main.Enabled(wiring)
	if err != nil {
		return nil, err
	}
	changes := plan.EditConfigMap(p.Cluster, in.ConfigMap, map[string]string{install.CorefileKey: text})
	revert := in.Revert(text, wiring)
	if len(changes) > 0 && revert != "" {
		p.Warn("%s", revert)
	}
	if hasCustom {
		rest, err := corefile.DisabledImport(custom.NewKey, custom.ConfigMap.Data[custom.NewKey], false)
		return append(plan.EditConfigMap(p.Cluster, custom.ConfigMap, map[string]string{custom.NewKey: rest}), changes...), err
	}
	return changes, nil
}
