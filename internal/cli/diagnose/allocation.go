package diagnose

import (
	"context"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (d *diagnosis) checkAllocator(ctx context.Context) error {
	if !d.Settings.Allocate {
		return nil
	}
	d.judgeAllocator()
	if len(d.Settings.Pool) == 0 {
		return nil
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
				d.problem("give `allocate` another range; addresses that are in use stay",
					"the pool %s overlaps the cluster's Service range %s", d.Settings.Pool, taken)
			}
		}
	}
	return d.checkHubPool(ctx)
}

func (d *diagnosis) judgeAllocator() {
	if d.LeasesHidden {
		d.unknown(asAdministrator, "whether a replica holds the Lease %s is not known", marks.Lease)
	}
	if d.AllocatorIsDown() {
		d.symptom(judge.AllocatorDown, judge.AllocatorFix, "no replica holds the Lease %s, so nothing assigns addresses", marks.Lease)
	}
	for _, pool := range d.Ledger.Usage(d.Settings.Pool) {
		if pool.Full() {
			d.symptom(judge.PoolFull, judge.PoolFullFix(d.Settings.Mode()),
				"the pool %s is full: %d used, %d in quarantine", pool.Ranges, pool.Used, pool.Quarantined)
		}
	}
}

func (d *diagnosis) checkHubPool(ctx context.Context) error {
	if d.Ledger.Hub == nil {
		return nil
	}
	object, err := d.Hub.CoreV1().ConfigMaps(d.Hub.Namespace).Get(ctx, marks.HubPool, metav1.GetOptions{})
	if kube.Gone(err) {
		d.problem("check --hub-namespace, and that some member has a leader that reaches the hub",
			"the hub has no ConfigMap %s in the %s namespace", marks.HubPool, d.Hub.Namespace)
		return nil
	} else if err != nil {
		return err
	}
	recorded, err := hub.ReadPool(object)
	if err != nil || !recorded.SameRanges(d.Settings.Pool) {
		d.problem("make `allocate` and the hub's ConfigMap "+marks.HubPool+" the same",
			"this cluster's pool is %s, and the hub's is %s", d.Settings.Pool, recorded)
	}
	return nil
}
