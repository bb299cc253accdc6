package derived

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// The API server frees a Service's addresses some time after it has deleted it: at once as a rule, in seconds under load,
// and by its repair loop if the request was cut off.
const (
	// longestFreeing is how long an import waits for its former addresses to be freed before it takes others.
	longestFreeing = 2 * time.Minute
	// dualStackPause is how long after a deletion two addresses are asked for again.
	// If the API server had freed only one of them, the request would leak that one until the repair loop runs.
	dualStackPause = time.Second
)

// freeingBackoff has one sync ask for the former addresses for about a second. Later tries are left to the queue's retries.
var freeingBackoff = wait.Backoff{Duration: 125 * time.Millisecond, Factor: 1.5, Steps: 5}

// createService asks for as many of the addresses that the import had as are still free.
func (r *reconciler) createService(ctx context.Context, imp *assignee.Assignee, ports []port) (created *corev1.Service, err error) {
	if err := r.checkNameIsFree(ctx, imp.Key); err != nil {
		return nil, err
	}
	had := slices.DeleteFunc(r.formerAddrs(imp), func(addr netip.Addr) bool { return !imp.Accepts(model.FamilyOf(addr)) })
	if len(had) > 1 {
		run.Sleep(ctx, time.Until(r.deletionOf(imp.Key).seen.Add(dualStackPause)))
	}
	err = retry.OnError(freeingBackoff, func(err error) bool { return invalid(err, "spec.clusterIP") }, func() (err error) {
		created, err = r.tryCreate(ctx, imp, ports, had, imp.Families)
		return err
	})
	if err := r.checkFormerAddrs(ctx, imp, had, err); err != nil {
		return nil, err
	}
	for i := 0; len(had) > 1 && i < len(had) && invalid(err, "spec.clusterIP", "spec.ipFamilies"); i++ {
		created, err = r.tryCreate(ctx, imp, ports, had[i:i+1], imp.Families)
	}
	if len(had) > 0 && invalid(err, "spec.clusterIP", "spec.ipFamilies") {
		created, err = r.tryCreate(ctx, imp, ports, nil, imp.Families)
	}
	// The cluster may have only the import's second family.
	if len(imp.Families) > 1 && invalid(err, "spec.ipFamilies") {
		created, err = r.tryCreate(ctx, imp, ports, nil, imp.Families[1:])
	}
	switch {
	case err == nil:
		return created, kube.AwaitWrite(ctx, r.services, created)
	case invalid(err, "spec.ipFamilies"):
		return nil, noServiceRange(imp.Families[0])
	}
	return nil, explainCreate(err)
}

// checkFormerAddrs returns an error to retry if the API server calls a former address allocated, although no other Service has it. After
// longestFreeing it returns nil, so that the caller takes new addresses. refusal may be nil.
func (r *reconciler) checkFormerAddrs(ctx context.Context, imp *assignee.Assignee, had []netip.Addr, refusal error) error {
	allocated := invalid(refusal, "spec.clusterIP") && strings.Contains(refusal.Error(), "already allocated")
	r.freeing.Note(imp.Key, allocated)
	if !allocated || !r.freeing.StillWaiting(imp.Key) {
		r.freeing.Note(imp.Key, false)
		return nil
	}
	services, err := kube.List[*corev1.Service](ctx, r.cluster.Core("services", ""))
	for _, service := range services {
		has := slices.ContainsFunc(kube.ClusterIPs(service), func(addr netip.Addr) bool { return slices.Contains(had, addr) })
		if has && (!marks.IsDerived(service) || marks.ImportOf(service) != imp.Key || marks.WeightedOf(service) != "") {
			r.freeing.Note(imp.Key, false)
			return nil
		}
	}
	waiting := reconcile.Problemf(outcome.ReasonFreeing,
		"its Service was deleted, and the API server has yet to free %s: waiting up to %s for that", model.JoinAddrs(had), longestFreeing)
	waiting.RetryAfter = 5 * time.Second
	return cmp.Or[error](err, waiting)
}

func explainCreate(err error) error {
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return reconcile.Lastingf(outcome.ReasonTerminating, "its namespace is being deleted, so it can have no Service")
	case apierrors.IsInternalError(err) && strings.Contains(err.Error(), "range is full"):
		return reconcile.Problemf(outcome.ReasonPoolFull, "the cluster's Service range is full: add a ServiceCIDR")
	}
	return err
}

func (r *reconciler) tryCreate(
	ctx context.Context,
	imp *assignee.Assignee,
	ports []port,
	addrs []netip.Addr,
	families []model.Family,
) (*corev1.Service, error) {
	key := marks.DerivedKey(imp.Key)
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	shape(service, imp.Import, ports)
	asClusterIP(&service.Spec)
	// Naming only the first family lets a single-stack cluster give what it has.
	if len(families) > 1 || len(addrs) > 1 {
		service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}
	if len(addrs) > 0 {
		service.Spec.ClusterIP, service.Spec.ClusterIPs = addrs[0].String(), model.AddrStrings(addrs)
	} else if len(families) > 0 {
		service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPFamily(families[0].String())}
	}
	return r.cluster.CoreV1().Services(key.Namespace).Create(ctx, service, metav1.CreateOptions{})
}

// noServiceRange returns a problem that is not retried. Only a restart of the API server can end it, and that syncs every import.
func noServiceRange(family model.Family) error {
	return reconcile.Lastingf(outcome.ReasonNoFamily, "the import wants an %s address, and the cluster has no such Service range", family)
}

// checkNameIsFree returns an error if a Service has the name that an import's needs.
// One that another leader has just made is no problem to report, since the watch will deliver it.
func (d *deriver) checkNameIsFree(ctx context.Context, imp model.Key) error {
	key := marks.DerivedKey(imp)
	existing, err := d.cluster.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case kube.Gone(err):
		return nil
	case err != nil:
		return err
	case existing.Labels[marks.ManagedBy] == marks.Manager && marks.ImportOf(existing) == imp:
		return kube.ErrOutdated
	}
	return reconcile.Problemf(
		outcome.ReasonNameTaken,
		"the Service %s is not ours, and has the name that this import's needs: rename or delete it",
		key,
	)
}

// invalid reports whether the API server refused an object for a field with one of the prefixes.
func invalid(err error, prefixes ...string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.Status().Details == nil {
		return false
	}
	return slices.ContainsFunc(status.Status().Details.Causes, func(cause metav1.StatusCause) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(cause.Field, prefix) })
	})
}
