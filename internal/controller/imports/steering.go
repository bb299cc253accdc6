package imports

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const (
	// ReasonIgnored is the reason of the Problem that a setting on an import has no effect.
	ReasonIgnored = "SettingIgnored"
	// ReasonNotWeighted is the reason of the Problem that DNS cannot go by an import's weights.
	ReasonNotWeighted = "WeightsNotHonored"

	// derivedTime is how long a weighted import may have an address without a derived Service, before its users are told.
	derivedTime = 10 * time.Second
)

// steeringOn returns the steering annotations that an import will have. Exported values override a user's own.
// The existing import may be nil.
func steeringOn(existing, wanted *kube.ServiceImport, before imported.Memory) map[string]string {
	order := map[string]string{}
	for _, key := range marks.Steering {
		value, isSet := wanted.Annotations[key]
		if !isSet && existing != nil && !slices.Contains(before.Annotations, key) {
			value, isSet = existing.Annotations[key]
		}
		if isSet {
			order[key] = value
		}
	}
	return order
}

// asWritten returns the wanted import with the steering annotations that it will have.
func asWritten(existing, wanted *kube.ServiceImport, before imported.Memory) *kube.ServiceImport {
	written := *wanted
	written.Annotations = steeringOn(existing, wanted, before)
	maps.Copy(written.Annotations, wanted.Annotations)
	return &written
}

// addProperties annotates the wanted import with the members' properties that its tiers name, since the plugin cannot read the hub.
// It returns a Problem for each mistake in the import's order.
func (s Sources) addProperties(existing, wanted *kube.ServiceImport, found gathered) (problems error) {
	order := steeringOn(existing, wanted, found.memory)
	if len(order) == 0 {
		return nil
	}
	tiers, _ := model.ParseTiers(order[marks.Prefer])
	earlier := model.ParseProperties(cmp.Or(existing, wanted).Annotations[marks.Properties])
	clusters := slices.Concat(found.contributors(), imported.NamedByManualOrder(existing), []string{s.Hub.ClusterID})
	properties := s.Members.PropertiesFor(tiers, clusters, earlier)
	if len(properties) > 0 {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, marks.Properties, properties.String())
	}
	for _, fault := range s.Members.SteeringFaults(order) {
		problems = errors.Join(problems, reconcile.Lastingf(ReasonIgnored, "ignoring %s", fault))
	}
	return problems
}

// checkWeights returns a problem if DNS cannot go by an import's weights. The import may be nil.
func (i *Importer) checkWeights(key model.Key, imp *kube.ServiceImport) error {
	const plain = "its answers ignore its weights, apart from those of 0, as "
	weighted := imp != nil && imp.Annotations[marks.Weights] != ""
	underived := weighted && imp.Spec.Type == mcs.ClusterSetIP && len(imp.Spec.IPs) > 0 &&
		routing.Parse(imp.Annotations[marks.Routing]).Service == ""
	i.underived.Note(key, underived)
	switch {
	case weighted && ptr.Deref(imp.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal:
		return reconcile.Lastingf(ReasonNotWeighted, plain+"internalTrafficPolicy is Local")
	case underived && !i.underived.StillWaiting(key):
		return reconcile.Lastingf(ReasonNotWeighted, plain+"it has no derived Service: weights need the plugin's `allocate service` or `route`")
	case weighted && imp.Spec.SessionAffinity == corev1.ServiceAffinityClientIP:
		return reconcile.Lastingf(ReasonIgnored, "%s", traffic.AffinityAgainstWeights)
	}
	return nil
}
