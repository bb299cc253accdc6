package imports

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	networkingv1 "k8s.io/api/networking/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// defaultServiceCIDR names the ServiceCIDR that the API server makes from its flags. Any other may be of a family that it cannot allocate.
const defaultServiceCIDR = "kubernetes"

// clusterFamilies is the IP families that the importing cluster has.
type clusterFamilies struct {
	// given is what the operator has set. If it is empty, the families are found from the cluster's Service ranges.
	given []model.Family
	found *kube.Cache[[]model.Family]
}

func newClusterFamilies(given []model.Family, changed func()) *clusterFamilies {
	return &clusterFamilies{given, kube.NewCache(func(_, _ *[]model.Family) { changed() })}
}

// run watches the Service ranges until ctx ends. If they cannot be read, every family is imported.
func (f *clusterFamilies) run(ctx context.Context, cluster *kube.Client, log logs.Logger) {
	if len(f.given) > 0 {
		f.found.Report(nil)
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	inform := kube.Inform(cluster.ServiceCIDRs().Named(defaultServiceCIDR), readFamilies)
	inform(ctx, f.found, func(err error) {
		if kube.NotServed(err) {
			log.Infof("The API server does not say which IP families the cluster has, so all are imported; --ip-families names them")
			stop()
		}
		if kube.Denied(err) && f.found.Err() != nil {
			log.Warningf("Importing every IP family until this account may list and watch servicecidrs: %v", err)
		}
		if err == nil || kube.NotServed(err) || kube.Denied(err) {
			f.found.Report(nil)
		}
	})
}

func readFamilies(object *networkingv1.ServiceCIDR) *[]model.Family {
	var families []model.Family
	for _, prefix := range kube.Ranges(object) {
		families = append(families, model.FamilyOf(prefix.Addr()))
	}
	return &families
}

// known returns the cluster's families, or nil if they are not known.
func (f *clusterFamilies) known() []model.Family {
	return *cmp.Or(f.found.Get(model.Key{Name: defaultServiceCIDR}), &f.given)
}

// familyChoice is the families of one import.
type familyChoice struct {
	// listed goes into the import's spec.ipFamilies.
	listed []model.Family
	// importable has the families whose slices are imported. If it is empty, all are.
	importable []model.Family
	// unsupported is true if the cluster has none of the exported families.
	unsupported bool
}

// chooseFamilies keeps the exported families that the cluster has. A family in which the import already has an address comes first, so
// that spec.ips is in step with spec.ipFamilies, and it stays for as long as it is exported.
func chooseFamilies(exported, cluster []model.Family, addrs []netip.Addr) familyChoice {
	choice := familyChoice{importable: slices.Clone(cluster)}
	list := func(family model.Family) {
		if slices.Contains(exported, family) && !slices.Contains(choice.listed, family) {
			choice.listed = append(choice.listed, family)
		}
	}
	for _, addr := range addrs {
		list(model.FamilyOf(addr))
	}
	if len(cluster) > 0 {
		choice.importable = append(choice.importable, choice.listed...)
	}
	for _, family := range exported {
		if family.AcceptedBy(cluster) {
			list(family)
		}
	}
	if len(choice.listed) == 0 && len(exported) > 0 {
		// An import that lists no family would get an address of the cluster's own family, which would lead nowhere.
		choice.listed = exported
		choice.unsupported = true
	}
	return choice
}

// addrsOf returns the addresses of an import, which may be nil. It includes those in the allocator's annotations, as spec.ips may be wiped.
func addrsOf(object *kube.ServiceImport) []netip.Addr {
	if object == nil || object.Spec.Type == mcs.Headless {
		return nil
	}
	imp := cmp.Or(source.ConvertImport(object), &model.Import{})
	return slices.Concat(imp.Addrs, imp.Derived.Addrs, imp.Pooled.Addrs)
}

// keepFamilies drops the slices of any other family, so that they are deleted from the cluster.
func (g *gathered) keepFamilies(families []model.Family) {
	g.fresh = slices.DeleteFunc(g.fresh, func(object *hub.Object) bool { return !object.Slice.Family.AcceptedBy(families) })
	g.kept = slices.DeleteFunc(g.kept, func(slice *imported.Slice) bool { return !slice.Family.AcceptedBy(families) })
}
