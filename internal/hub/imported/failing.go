package imported

import (
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// Checkable returns the addresses of the endpoints that a check applies to, which are those that are ready and serving.
// An endpoint is ready without serving only if its Service asks for it to be published whatever its health.
func Checkable(slice *exported.Slice) (addrs []netip.Addr) {
	uses := make(map[netip.Addr]int, len(slice.Endpoints))
	for _, endpoint := range slice.Endpoints {
		addr, err := model.ParseAddr(endpoint.Addresses[0])
		uses[addr]++
		if err == nil && endpoint.Ready && endpoint.Serving {
			addrs = append(addrs, addr)
		}
	}
	// A slice lists its failing endpoints by address, which cannot tell two apart while one pod takes another's address over.
	return slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return uses[addr] > 1 })
}

// Failing is those of a slice's endpoints that fail this cluster's check.
type Failing struct {
	Addrs []netip.Addr
	// Unready is true if the slice shows them as not ready. It does not if the service would have no endpoint left.
	Unready bool
}

// CountUnready returns how many endpoints the check has taken out.
func (f Failing) CountUnready() int {
	if f.Unready {
		return len(f.Addrs)
	}
	return 0
}

// Equal reports whether two slices would show the same.
func (f Failing) Equal(other Failing) bool {
	return slices.Equal(f.Addrs, other.Addrs) && f.CountUnready() == other.CountUnready()
}

// Apply lists the endpoints on a slice that has its exported conditions, and shows them as not ready if they are to be.
func (f Failing) Apply(slice *discoveryv1.EndpointSlice) {
	if len(f.Addrs) > 0 {
		metav1.SetMetaDataAnnotation(&slice.ObjectMeta, marks.Failing, model.JoinAddrs(f.Addrs))
	}
	if f.Unready {
		f.setReady(slice, false)
	}
}

// setReady reports whether it has changed any endpoint.
func (f Failing) setReady(slice *discoveryv1.EndpointSlice, ready bool) (changed bool) {
	listed := sets.New(f.Addrs...)
	for i, endpoint := range slice.Endpoints {
		if addr, _ := model.ParseAddr(endpoint.Addresses[0]); listed.Has(addr) {
			changed = changed || ptr.Deref(endpoint.Conditions.Ready, true) != ready
			slice.Endpoints[i].Conditions.Ready, slice.Endpoints[i].Conditions.Serving = &ready, &ready
		}
	}
	return changed
}

// AsExported returns an imported slice with the conditions that its member exported, and the endpoints that it lists as failing.
// It does not change the given slice.
func AsExported(slice *discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, Failing) {
	slice = kube.AsExported(slice)
	list, hasFailing := slice.Annotations[marks.Failing]
	if !hasFailing {
		return slice, Failing{}
	}
	slice = slice.DeepCopy()
	delete(slice.Annotations, marks.Failing)
	failing := Failing{Addrs: model.SplitAllAddrs(list)}
	failing.Unready = failing.setReady(slice, true)
	return slice, failing
}
