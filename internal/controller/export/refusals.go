package export

import (
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// refusals remembers why this replica last wrote Valid=False on each export, so that it writes that only once.
//
// During a migration another controller looks after the same exports. Lighthouse's agent answers every change to Valid=False
// with a condition of its own, and writing ours back would go on for ever. The condition Ready has our reason in any case.
type refusals struct {
	mu       sync.Mutex
	messages map[model.Key]string
}

// yield returns the conditions with the stored Valid in place of ours, if another controller has replaced ours with it.
func (r *refusals) yield(export *kube.ServiceExport, conditions []metav1.Condition) []metav1.Condition {
	stored, ours := validOf(export.Status.Conditions), validOf(conditions)
	r.mu.Lock()
	defer r.mu.Unlock()
	if stored == nil || stored.Message == ours.Message || r.messages[kube.KeyOf(export)] != ours.Message {
		return conditions
	}
	conditions = slices.Clone(conditions)
	*validOf(conditions) = *stored
	return conditions
}

// note records why an export is invalid once its status says so. It takes nil for an export that is valid or has been deleted.
func (r *refusals) note(key model.Key, invalid *reconcile.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.messages, key)
	if invalid != nil {
		r.messages[key] = invalid.Message
	}
}

func validOf(conditions []metav1.Condition) *metav1.Condition {
	return meta.FindStatusCondition(conditions, string(mcs.ServiceExportConditionValid))
}
