package export

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// nodes has the addresses of the cluster's nodes. Most clusters export no node port, so it watches them only once it has been asked.
type nodes struct {
	cache *kube.Cache[[]netip.Addr]
	asked run.Signal
	// changed is called after a change to any node's addresses, and when the watch begins to work or to fail.
	changed func()
	// isListed is true once the cache has had a whole list, which then serves through any outage.
	isListed atomic.Bool
}

func newNodes(changed func()) *nodes {
	n := &nodes{asked: run.NewSignal(), changed: changed}
	n.cache = kube.NewCache(func(old, next *[]netip.Addr) {
		if n.isListed.Load() && (old == nil || next == nil || !slices.Equal(*old, *next)) {
			changed()
		}
	})
	return n
}

func (n *nodes) run(ctx context.Context, cluster *kube.Client) {
	if !n.asked.Await(ctx) {
		return
	}
	kube.Inform(cluster.Core("nodes", ""), internalAddrs)(ctx, n.cache, func(err error) {
		n.cache.Report(err)
		if !n.isListed.Load() {
			n.isListed.Store(err == nil)
			n.changed()
		}
	})
}

func internalAddrs(node *corev1.Node) *[]netip.Addr {
	var addrs []netip.Addr
	for _, address := range node.Status.Addresses {
		if addr, err := model.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			addrs = append(addrs, addr)
		}
	}
	return &addrs
}

// addrsOf returns each node's first address in each of the families. The error says why the nodes are not known yet.
func (n *nodes) addrsOf(names []string, families []model.Family) (addrs []netip.Addr, err error) {
	n.asked.Raise()
	if !n.isListed.Load() {
		return nil, cmp.Or(n.cache.Err(), kube.ErrNotSynced)
	}
	for _, name := range names {
		all := ptr.Deref(n.cache.Get(model.Key{Name: name}), nil)
		for _, family := range families {
			own := family.Among(all)
			addrs = append(addrs, own[:min(len(own), 1)]...)
		}
	}
	return addrs, nil
}
