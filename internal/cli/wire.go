package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// wireInPlace runs the plugin in the cluster's own CoreDNS, provided that its image has it.
func (s *session) wireInPlace(in *install.Install, wiring corefile.Wiring, asked bool) ([]plan.Change, error) {
	const danger = "CoreDNS without the plugin cannot start with the new Corefile"
	switch {
	case len(in.Settings) > 0 && !asked: // a bare `enable` must not drop the options of an earlier one
		return s.dropLighthouse(in)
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
	return s.wire(in, wiring)
}

// wire puts the wiring where the platform keeps it.
func (s *session) wire(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	if in.IsKubeDNS() {
		return s.wireStubs(in.Stubs, wiring)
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
		return s.dropLighthouse(in)
	}
	if in.IsOpenShift() {
		return nil, errors.New("the DNS operator owns " + in.String() + ", so give it the rule:\n" + in.OpenShiftPatch(wiring))
	}
	wiring.Force = wiring.Force || len(in.Unresolved) == 0
	changes, err := s.wireCorefile(in, wiring)
	if len(changes) > 0 && !in.Loaded.Has("reload") {
		s.out.Warn("%s has no reload directive, so restart its pods afterwards", in)
	}
	return changes, err
}

// dropLighthouse is for a Corefile that has the plugin's rule already, which Lighthouse's block would hide.
func (s *session) dropLighthouse(in *install.Install) ([]plan.Change, error) {
	file, err := in.File.WithoutLighthouse()
	if err != nil {
		return nil, err
	}
	return plan.EditConfigMap(s.Cluster, in.ConfigMap, map[string]string{install.CorefileKey: file.Text}), nil
}

// makeRoomForStubs is for a cache on the node that turns each stub domain into a block, and so may have no other for the zone.
func (s *session) makeRoomForStubs(cache *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	file, err := withoutOurs(cache.File)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(file.Blocks, func(block corefile.Block) bool { return slices.ContainsFunc(wiring.Zones, block.Serves) }) {
		return nil, fmt.Errorf("%s has a block for the zone, and would get a second from kube-dns's stub domains: remove it", cache)
	}
	return plan.EditConfigMap(s.Cluster, cache.ConfigMap, map[string]string{install.CorefileKey: file.Text}), nil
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
func (s *session) wireCorefile(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	main, err := withoutOurs(in.File)
	if err != nil {
		return nil, err
	}
	custom := in.Custom()
	hasCustom := custom != nil && custom.ConfigMap.Name != in.ConfigMap.Name
	if hasCustom && wiring.Force && len(wiring.Forward) > 0 {
		block, err := main.ServerBlock(wiring)
		cleared := plan.EditConfigMap(s.Cluster, in.ConfigMap, map[string]string{install.CorefileKey: main.Text})
		return append(cleared, plan.EditConfigMap(s.Cluster, custom.ConfigMap, map[string]string{custom.NewKey: block})...), err
	}
	text, err := main.Enabled(wiring)
	if err != nil {
		return nil, err
	}
	changes := plan.EditConfigMap(s.Cluster, in.ConfigMap, map[string]string{install.CorefileKey: text})
	revert := in.Revert(text, wiring)
	if len(changes) > 0 && revert != "" {
		s.out.Warn("%s", revert)
	}
	if hasCustom {
		rest, err := corefile.DisabledImport(custom.NewKey, custom.ConfigMap.Data[custom.NewKey], false)
		return append(plan.EditConfigMap(s.Cluster, custom.ConfigMap, map[string]string{custom.NewKey: rest}), changes...), err
	}
	return changes, nil
}

// wireStubs notes the zones on the ConfigMap, since JSON has no comments to mark them with.
func (s *session) wireStubs(configMap *corev1.ConfigMap, wiring corefile.Wiring) ([]plan.Change, error) {
	domains, err := install.StubDomains(configMap)
	if err != nil {
		return nil, err
	}
	before := maps.Clone(domains)
	for zone := range strings.FieldsSeq(configMap.Annotations[marks.StubDomains]) {
		delete(domains, zone)
	}
	var ours []string
	for _, zone := range wiring.Zones {
		zone = strings.TrimSuffix(zone, ".")
		switch {
		case domains[zone] == nil:
			domains[zone] = wiring.Forward
			ours = append(ours, zone)
		case !slices.Equal(domains[zone], wiring.Forward):
			return nil, fmt.Errorf("ConfigMap %s has a stub domain for %s that this command did not add: remove it", kube.KeyOf(configMap), zone)
		}
	}
	if maps.EqualFunc(before, domains, slices.Equal) {
		return nil, nil
	}
	noted := configMap.DeepCopy()
	metav1.SetMetaDataAnnotation(&noted.ObjectMeta, marks.StubDomains, strings.Join(ours, " "))
	if len(ours) == 0 {
		delete(noted.Annotations, marks.StubDomains)
	}
	text, err := json.Marshal(domains)
	if len(domains) == 0 {
		text = nil
	}
	return plan.EditConfigMap(s.Cluster, noted, map[string]string{install.StubDomainsKey: string(text)}), err
}

// unwire removes our lines from some hops, and from what each imports.
func (s *session) unwire(hops install.All) (changes []plan.Change, err error) {
	for _, in := range slices.Backward(hops) {
		var more []plan.Change
		switch {
		case in.File == nil:
			err = in.Err
		case in.IsKubeDNS():
			more, err = s.wireStubs(in.Stubs, corefile.Wiring{})
		case in.IsOpenShift():
			s.out.Warn("remove any server named clusterset with `kubectl edit dns.operator/default`")
		default:
			more, err = s.unwireCorefile(in)
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

func (s *session) unwireCorefile(in *install.Install) (changes []plan.Change, err error) {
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
		changes = append(changes, plan.EditConfigMap(s.Cluster, configMaps[name], texts[name])...)
	}
	return changes, nil
}
