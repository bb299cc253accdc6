package wire

import (
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"

	corev1 "k8s.io/api/core/v1"
)

// Disable removes our lines from some hops, and from what each imports.
func (p Planner) Disable(hops install.All) (changes []plan.Change, err error) {
	for _, in := range slices.Backward(hops) {
		var more []plan.Change
		switch {
		case in.File == nil:
			err = in.Err
		case in.IsKubeDNS():
			more, err = p.wireStubs(in.Stubs, corefile.Wiring{})
		case in.IsOpenShift():
			p.Warn("remove any server named clusterset with `kubectl edit dns.operator/default`")
		default:
			more, err = p.unwireCorefile(in)
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

func (p Planner) unwireCorefile(in *install.Install) (changes []plan.Change, err error) {
	text, err := in.File.Disabled()
	if err != nil {
		return nil, err
	}
	configMaps := map[string]*corev1.ConfigMap{in.ConfigMap.Name: in.ConfigMap}
	texts := map[string]map[string]string{in.ConfigMap.Name: {install.CorefileKey: text}}
	for _, imported := range in.Imports {
		name := imported.ConfigMap.Name
		if configMaps[name] == nil {
			configMaps[name] = imported.ConfigMap
			texts[name] = map[string]string{}
		}
		for _, key := range imported.Keys {
			texts[name][key], err = corefile.DisabledImport(key, imported.ConfigMap.Data[key], imported.InBlock)
			if err != nil {
				return nil, err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		changes = append(changes, plan.EditConfigMap(p.Cluster, configMaps[name], texts[name])...)
	}
	return changes, nil
}
