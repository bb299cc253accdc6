package wire

import (
	"encoding/json"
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

// wireStubs makes the wiring's zones stub domains of kube-dns. It lists them in an annotation, since JSON has no comments to mark them
// with.
func (p Planner) wireStubs(configMap *corev1.ConfigMap, wiring corefile.Wiring) ([]plan.Change, error) {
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
	encoded, err := json.Marshal(domains)
	text := new(string(encoded))
	if len(domains) == 0 {
		text = nil
	}
	return plan.EditConfigMap(p.Cluster, noted, map[string]*string{install.StubDomainsKey: text}), err
}

// makeRoomForStubs removes our block from a cache on the node that reads kube-dns's stub domains. That cache turns each of them into a
// server block, and could not start with a second block for the zone.
func (p Planner) makeRoomForStubs(cache *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	sources, err := clearedSources(cache)
	if err != nil {
		return nil, err
	}
	file, err := corefile.Parse(cache.File.Name, sources[0].Text)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(file.Blocks, func(block corefile.Block) bool { return slices.ContainsFunc(wiring.Zones, block.Serves) }) {
		return nil, fmt.Errorf("%s has a block for the zone, and would get a second from kube-dns's stub domains: remove it", cache)
	}
	return p.save(sources, 0), nil
}
