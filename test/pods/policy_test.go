//go:build linux

package pods

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"

	networkingv1 "k8s.io/api/networking/v1"
)

// withPolicies has the chart make NetworkPolicies for west that name each peer: east's pods, its node and its API server, and west's own.
const withPolicies = `--set networkPolicy.enabled=true ` +
	`--set-json 'networkPolicy.members=[{"ipBlock": {"cidr": "10.244.1.0/24"}}, {"ipBlock": {"cidr": "172.30.1.2/32"}}]' ` +
	`--set-json 'networkPolicy.apiServers=[{"ipBlock": {"cidr": "172.30.0.0/22"}}]'`

// enforce does the part of a network plugin, which these clusters lack. It turns the NetworkPolicy of some pods into nftables rules on
// their machine. It does not follow later changes of the policy or of the addresses.
func (c *cluster) enforce(t *testing.T, policyName string, on *machine, addrs []string) (undo func()) {
	t.Helper()
	var policy networkingv1.NetworkPolicy
	bed.Must(t, json.Unmarshal([]byte(c.kubectl(t, "-n", bed.ChartNamespace, "get", "networkpolicy", policyName, "-o", "json")), &policy))
	ingress, egress := []string{"ct state established,related accept"}, []string{"ct state established,related accept"}
	for _, rule := range policy.Spec.Ingress {
		ingress = append(ingress, c.accepting("saddr", rule.From, rule.Ports)...)
	}
	for _, rule := range policy.Spec.Egress {
		egress = append(egress, c.accepting("daddr", rule.To, rule.Ports)...)
	}
	// The first hook comes after kube-proxy has translated a Service's address. The second passes over the kubelet's probes, as a plugin does.
	const table = `table ip %s {
		chain from-pods { type filter hook prerouting priority 0; ip saddr { %[2]s } jump allowed-out; }
		chain to-pods { type filter hook forward priority 0; ip daddr { %[2]s } jump allowed-in; }
		chain allowed-in { %s; drop; }
		chain allowed-out { %s; drop; }
	}`
	rules := fmt.Sprintf(table, policyName, strings.Join(addrs, ", "), strings.Join(ingress, "; "), strings.Join(egress, "; "))
	bed.Run(t, on.command("nft", rules))
	return func() { bed.Run(t, on.command("nft", "delete table ip "+policyName)) }
}

// accepting returns a rule for each peer and port. A peer that is no ipBlock stands for the pods of the cluster's first machine.
func (c *cluster) accepting(side string, peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) (rules []string) {
	var ranges []string
	for _, peer := range peers {
		if peer.IPBlock != nil {
			ranges = append(ranges, peer.IPBlock.CIDR)
		} else {
			ranges = append(ranges, c.PodRange)
		}
	}
	if len(peers) == 0 {
		ranges = []string{"0.0.0.0/0"}
	}
	for _, port := range ports {
		numbers := "1-65535"
		if port.Port != nil {
			numbers = port.Port.String()
		}
		if port.EndPort != nil {
			numbers += fmt.Sprint("-", *port.EndPort)
		}
		protocol := strings.ToLower(string(*port.Protocol))
		rules = append(rules, fmt.Sprintf("ip %s { %s } %s dport %s accept", side, strings.Join(ranges, ", "), protocol, numbers))
	}
	return rules
}

// confineWest enforces the chart's policies on west's pods. The controllers have a machine to themselves, so theirs covers any new pod too.
func (w *world) confineWest(t *testing.T) (undo func()) {
	t.Helper()
	w.west.awaitPods(t)
	dnsPods := w.west.podAddrs(t, bed.ChartNamespace, "app.kubernetes.io/name=clusterset")
	controller := w.west.podAddrs(t, bed.ChartNamespace, controllerPods)[0]
	reaches := func(url string) bool {
		_, err := w.west.try(t, "-n", "shop", "exec", "deployment/client", "--", "timeout", "2", "wget", "-q", "-O", "/dev/null", url)
		return err == nil
	}
	closed := []string{"http://" + dnsPods[0] + ":8080/health", "http://" + controller + ":8080/healthz"}
	for _, url := range closed {
		bed.Must(t, bed.Equal("without the policies, a pod reaches "+url, reaches(url), true))
	}
	undoDNS := w.west.enforce(t, "clusterset", w.west.machine, dnsPods)
	undoController := w.west.enforce(t, "clusterset-controller", w.west.second, []string{w.west.second.PodRange})
	for _, url := range closed {
		bed.Must(t, bed.Equal("a pod reaches "+url, reaches(url), false))
	}
	for _, addr := range []string{dnsPods[0], controller} {
		eventually(t, func() error {
			return bed.Equal("a pod can scrape "+addr, reaches("http://"+addr+":9153/metrics"), true)
		})
	}
	return func() {
		undoDNS()
		undoController()
	}
}
