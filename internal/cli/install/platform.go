package install

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// This file holds what the commands know of the operators that own a cluster's Corefile.

// IsOpenShift reports whether OpenShift's DNS operator owns the Corefile. It undoes an edit at once.
func (in *Install) IsOpenShift() bool { return in.ConfigMap.Namespace == openShiftNamespace }

// OpenShiftPatch returns the command that makes OpenShift's DNS operator forward the wiring's zones.
func (in *Install) OpenShiftPatch(wiring corefile.Wiring) string {
	zones := make([]string, len(wiring.Zones))
	for i, zone := range wiring.Zones {
		zones[i] = strings.TrimSuffix(zone, ".")
	}
	server := fmt.Sprintf(`{"name":"clusterset","zones":%s,"forwardPlugin":{"upstreams":%s}}`, asJSON(zones), asJSON(wiring.Forward))
	isUsersServer := func(block corefile.Block) bool { return !block.Serves(".") && block.Find("forward") != nil }
	// A merge patch would replace the servers that are there already.
	if slices.ContainsFunc(in.File.Blocks, isUsersServer) {
		return fmt.Sprintf(`kubectl patch dns.operator/default --type=json -p '[{"op":"add","path":"/spec/servers/-","value":%s}]'`, server)
	}
	return fmt.Sprintf(`kubectl patch dns.operator/default --type=merge -p '{"spec":{"servers":[%s]}}'`, server)
}

func asJSON[T any](value T) string {
	// The callers pass only strings, slices and maps, so encoding cannot fail.
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// Revert returns a warning that the platform will undo an edit to the Corefile, with the setting that makes the edit last. It returns ""
// if nothing is known to undo it.
func (in *Install) Revert(edited string, wiring corefile.Wiring) string {
	isByEKS := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "eks" }
	switch {
	case slices.ContainsFunc(in.ConfigMap.ManagedFields, isByEKS):
		values := strings.ReplaceAll(asJSON(map[string]string{"corefile": edited}), "'", `\u0027`)
		return "EKS will undo this when it updates the add-on. To make it last, add this to the add-on's other values: " +
			"aws eks update-addon --cluster-name CLUSTER --addon-name coredns --configuration-values '" + values + "'"
	case strings.HasPrefix(in.ConfigMap.Name, "rke2-coredns"):
		key, body := wiring.Block(":53")
		values := asJSON(map[string]map[string]map[string]string{"extraConfig": {key: {"parameters": body}}})
		return "RKE2 will undo this when it upgrades its chart. To make it last, merge this into the valuesContent " +
			"of the HelmChartConfig kube-system/rke2-coredns: " + values
	case in.ConfigMap.Labels["addonmanager.kubernetes.io/mode"] == "Reconcile":
		return "If an add-on manager runs, it will undo this: put the same lines in the add-on's manifest"
	}
	return ""
}

// submariner is the part of a Submariner, or of a ServiceDiscovery, that says where the operator writes its server block.
type submariner struct {
	Metadata model.Key
	Spec     struct {
		ServiceDiscoveryEnabled bool
		CoreDNSCustomConfig     struct{ ConfigMapName, Namespace string }
	}
}

// SubmarinerPatch returns the command that keeps Submariner's operator from writing its block into the cluster's Corefile. It returns ""
// if there is no such operator, or if that writes to a ConfigMap that no Corefile imports.
func (s Target) SubmarinerPatch(ctx context.Context, all All) (string, error) {
	// The operator makes a ServiceDiscovery from a Submariner, so a Submariner is the one to patch where there is one.
	for _, resource := range []string{"submariners", "servicediscoveries"} {
		items, err := listCustom[submariner](ctx, s.Cluster, "submariner.io/v1alpha1", resource)
		if err != nil {
			return "", err
		}
		for _, item := range items {
			custom := item.Spec.CoreDNSCustomConfig
			inUse := custom.ConfigMapName == "" ||
				all.imports(model.Key{Namespace: cmp.Or(custom.Namespace, metav1.NamespaceSystem), Name: custom.ConfigMapName})
			if inUse && (resource != "submariners" || item.Spec.ServiceDiscoveryEnabled) {
				const command = `kubectl -n %[1]s patch %[2]s.submariner.io %[3]s --type=merge ` +
					`-p '{"spec":{"coreDNSCustomConfig":{"configMapName":"lighthouse-unused","namespace":"%[1]s"}}}'`
				return fmt.Sprintf(command, item.Metadata.Namespace, resource, item.Metadata.Name), nil
			}
		}
	}
	return "", nil
}

var kubeadmConfig = model.Key{Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}

// KubeadmManagesDNS reports whether kubeadm made the cluster, and has not been told to leave its CoreDNS alone.
func (s Target) KubeadmManagesDNS(ctx context.Context) (bool, error) {
	configMap, err := s.Cluster.CoreV1().ConfigMaps(kubeadmConfig.Namespace).Get(ctx, kubeadmConfig.Name, metav1.GetOptions{})
	if kube.Gone(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var configuration struct{ DNS struct{ Disabled bool } }
	err = yaml.Unmarshal([]byte(configMap.Data["ClusterConfiguration"]), &configuration)
	return !configuration.DNS.Disabled, err
}
