package survey

import (
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// What a ResourceQuota may count of the objects that are made for an import.
var (
	sliceQuotas   = []corev1.ResourceName{"count/endpointslices.discovery.k8s.io"}
	serviceQuotas = []corev1.ResourceName{"count/services", corev1.ResourceServices}
	routeQuotas   = []corev1.ResourceName{"count/services", corev1.ResourceServices, corev1.ResourceServicesLoadBalancers}
)

// fullQuota returns the trouble that a namespace's quota has no room for one of some resources, or none.
func (v *Survey) fullQuota(namespace string, resources ...corev1.ResourceName) Trouble {
	for _, quota := range v.Quotas {
		for _, resource := range resources {
			hard, limited := quota.Status.Hard[resource]
			used := quota.Status.Used[resource]
			if quota.Namespace != namespace || !limited || used.Cmp(hard) < 0 {
				continue
			}
			why := fmt.Sprintf("the ResourceQuota %s allows no more than %s of %s", kube.KeyOf(quota), &hard, resource)
			const fix = "raise that limit with `kubectl -n %s edit resourcequota %s`; what it has refused is tried again by itself"
			return Trouble{why, fmt.Sprintf(fix, namespace, quota.Name), Cause(why)}
		}
	}
	return Trouble{}
}

// notReadyFor returns, by import, the message of each Ready condition that has a reason.
func notReadyFor(reason mcs.ServiceImportConditionReason, all []*kube.ServiceImport) map[model.Key]string {
	messages := map[model.Key]string{}
	for _, imp := range all {
		ready := meta.FindStatusCondition(imp.Status.Conditions, string(mcs.ServiceImportConditionReady))
		if ready != nil && ready.Reason == string(reason) {
			messages[kube.KeyOf(imp)] = strings.TrimSuffix(ready.Message, ".")
		}
	}
	return messages
}

// WhySlicesLack explains an import that has not got all of its slices.
func (v *Survey) WhySlicesLack(service model.Service) Trouble {
	key := service.Import.Key
	const lack = "some of its EndpointSlices are missing: "
	quota := v.fullQuota(key.Namespace, sliceQuotas...)
	switch {
	case quota.Why != "" && (v.Refused[key] != "" || len(service.Slices) == 0): // other controllers do not say that they were refused
		return Trouble{lack + quota.Why, quota.Fix, quota.Cause}
	case v.Refused[key] != "":
		return Trouble{Why: lack + v.Refused[key], Fix: eventsFix(key)}
	}
	return Trouble{}
}
