package diagnose

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const repairs = "a running allocator repairs this within seconds: check the leader and its log"

func (d *diagnosis) checkAllocator(ctx context.Context) error {
	if !d.Settings.Allocate || d.Snapshot == nil {
		return nil
	}
	if d.Leader == "" {
		d.problem("check that the pods run, and read their logs", "the Corefile has allocate, but no replica holds the Lease %s", marks.Lease)
	}
	if len(d.Settings.Pool) == 0 {
		return nil
	}
	for _, pool := range d.Pools() {
		if pool.Full() {
			d.problem("add a range to `allocate`", "the pool %s is full: %d used, %d in quarantine", pool.Ranges, pool.Used, pool.Quarantined)
		}
	}
	serviceCIDRs, err := kube.List[*networkingv1.ServiceCIDR](ctx, d.Cluster.ServiceCIDRs())
	if kube.NotServed(err) && d.Settings.Hub.Kubeconfig == "" {
		d.problem("use Kubernetes 1.33 or later, or `allocate service`", "the API server has no IPAddress resource to keep the ledger in")
	} else if err != nil && !kube.NotServed(err) {
		return err
	}
	for _, serviceCIDR := range serviceCIDRs {
		for _, taken := range kube.Ranges(serviceCIDR) {
			if slices.ContainsFunc(d.Settings.Pool, taken.Overlaps) {
				d.problem(
					"choose another range, or use `allocate service`",
					"the pool %s overlaps the cluster's Service range %s",
					d.Settings.Pool,
					taken,
				)
			}
		}
	}
	return d.checkHubPool(ctx)
}

func (d *diagnosis) checkHubPool(ctx context.Context) error {
	if d.LedgerHub == nil {
		return nil
	}
	object, err := d.Hub.CoreV1().ConfigMaps(d.Hub.Namespace).Get(ctx, marks.HubPool, metav1.GetOptions{})
	if kube.Gone(err) {
		d.problem(
			"check --hub-namespace, and that some member has a leader that reaches the hub",
			"the hub has no ConfigMap %s in the %s namespace",
			marks.HubPool,
			d.Hub.Namespace,
		)
		return nil
	} else if err != nil {
		return err
	}
	recorded, err := hub.ReadPool(object)
	if err != nil || !recorded.SameRanges(d.Settings.Pool) {
		d.problem(
			"make `allocate` and the hub's ConfigMap "+marks.HubPool+" the same",
			"this cluster's pool is %s, and the hub's is %s",
			d.Settings.Pool,
			recorded,
		)
	}
	return nil
}

func (d *diagnosis) checkLedger(ctx context.Context) error {
	users := map[netip.Addr]model.Key{}
	for _, service := range d.Imports() {
		for _, addr := range service.Addrs() {
			other, taken := users[addr]
			if taken {
				d.problem(
					"remove it from spec.ips in the one that should not have it",
					"%s is the address of both %s and %s",
					addr,
					other,
					service.Import.Key,
				)
			}
			users[addr] = service.Import.Key
		}
	}
	switch {
	case !d.Settings.Allocate:
	case len(d.Settings.Pool) == 0:
		return d.checkDerivedServices(ctx)
	case d.LedgerUnseen:
		d.unknown(d.howToSeeHub(), "the ledger is on a hub, and was not checked")
	default:
		d.checkClaims()
	}
	return nil
}

func (d *diagnosis) checkClaims() {
	for _, service := range d.Imports() {
		for _, addr := range service.Import.Addrs {
			claim := d.ClaimOn(addr)
			if d.Settings.Pool.Contains(addr) && (claim == nil || claim.State == ledger.Quarantined) {
				d.problem(repairs, "%s has the address %s, but no claim holds it", service.Import.Key, addr)
			}
		}
	}
	if d.LedgerHub != nil { // its other claims are other members'
		return
	}
	for _, claim := range d.Claims {
		imp := d.Services[claim.Owner].Import
		if claim.State != ledger.Quarantined && (imp == nil || !slices.Contains(imp.Addrs, claim.Addr)) {
			d.problem(repairs, "%s is claimed for %s, which is gone or does not have it", claim.Addr, claim.Owner)
		}
	}
}

func (d *diagnosis) checkDerivedServices(ctx context.Context) error {
	derived, err := kube.List[*corev1.Service](ctx, d.Cluster.Core("services", marks.Derived))
	if err != nil {
		return err
	}
	addrsOf := map[model.Key][]string{}
	for _, service := range derived {
		key := marks.ImportOf(service)
		addrsOf[key] = service.Spec.ClusterIPs
		if d.Services[key].Import == nil {
			d.problem(repairs, "Service %s is derived from %s, which is gone", kube.KeyOf(service), key)
		}
	}
	for _, service := range d.Imports() {
		imp := service.Import
		for _, addr := range imp.Derived.Addrs {
			if slices.Contains(imp.Addrs, addr) && !slices.Contains(addrsOf[imp.Key], addr.String()) {
				d.problem(repairs, "%s has the address %s, but its Service %s is gone or has another", imp.Key, addr, imp.Derived.Service)
			}
		}
	}
	return nil
}

// checkLeftovers leaves the addresses that have a note to checkImports.
func (d *diagnosis) checkLeftovers(ctx context.Context) error {
	if d.Snapshot == nil {
		return nil
	}
	left, err := d.FindLeftovers(ctx, d.Target, cmp.Or(d.Settings.ClusterID, d.JoinedID()))
	if err == nil && left.Objects() > 0 {
		d.problem(survey.PruneFix, "an earlier mode has left %d Services, %d slices, %d claims and %d holds on the hub",
			len(left.Services), len(left.Copies), len(left.Claims), left.Holds)
	}
	return err
}
