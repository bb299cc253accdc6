package install

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"
)

// fqdnSelector is one entry of toFQDNs in a Cilium network policy.
type fqdnSelector struct{ MatchName, MatchPattern string }

// ciliumRule is the part of a Cilium policy that allows connections by the name that a pod has looked up.
type ciliumRule struct {
	Egress []struct{ ToFQDNs []fqdnSelector }
}

// ciliumPolicy is a CiliumNetworkPolicy or a CiliumClusterwideNetworkPolicy.
type ciliumPolicy struct {
	Kind     string
	Metadata model.Key
	Spec     ciliumRule
	Specs    []ciliumRule
}

// PolicyAgainstShortcut describes a Cilium policy that the shortcut would break. It returns "" if there is none. Cilium allows an
// address for the name that was asked for, and with the shortcut that name ends in the pod's search domain.
func (s Target) PolicyAgainstShortcut(ctx context.Context, zones []string, domain string) (string, error) {
	for _, resource := range []string{"ciliumnetworkpolicies", "ciliumclusterwidenetworkpolicies"} {
		policies, err := listCustom[ciliumPolicy](ctx, s.Cluster, "cilium.io/v2", resource)
		if err != nil {
			return "", err
		}
		for _, policy := range policies {
			if broken := policy.brokenSelector(zones, domain); broken != "" {
				return fmt.Sprintf("the %s %s allows %s by toFQDNs, which does not match the longer name that a pod tries first",
					policy.Kind, strings.TrimPrefix(policy.Metadata.String(), "/"), model.Quote(broken)), nil
			}
		}
	}
	return "", nil
}

// brokenSelector returns a name or a pattern that matches names in one of the zones, and not those in the cluster's domain.
func (p ciliumPolicy) brokenSelector(zones []string, domain string) string {
	for _, rule := range append(p.Specs, p.Spec) {
		for _, egress := range rule.Egress {
			for _, selector := range egress.ToFQDNs {
				pattern := strings.ToLower(strings.TrimSpace(selector.MatchName + selector.MatchPattern))
				matchesZone := slices.ContainsFunc(zones, func(zone string) bool { return mayMatchBelow(pattern, "svc."+zone) })
				if matchesZone && !matchesAllBelow(pattern, "svc."+domain) {
					return pattern
				}
			}
		}
	}
	return ""
}

// splitPattern returns a pattern's labels in reverse order. isOpen is true if any number of labels may precede them. In Cilium a star
// matches within one label, except that a pattern of "*", or a first label of "**", matches any number.
func splitPattern(pattern string) (labels []string, isOpen bool) {
	labels = strings.Split(strings.TrimSuffix(pattern, "."), ".")
	isOpen = strings.Trim(labels[0], "*") == "" && (len(labels[0]) > 1 || (len(labels) == 1 && labels[0] != ""))
	if isOpen {
		labels = labels[1:]
	}
	slices.Reverse(labels)
	return labels, isOpen
}

// mayMatchBelow reports whether a pattern matches some name below a domain.
func mayMatchBelow(pattern, domain string) bool {
	wanted, isOpen := splitPattern(pattern)
	labels, _ := splitPattern(domain)
	for i := range min(len(wanted), len(labels)) {
		if matched, _ := path.Match(wanted[i], labels[i]); !matched {
			return false
		}
	}
	return isOpen || len(wanted) > len(labels)
}

// matchesAllBelow reports whether a pattern matches every name below a domain.
func matchesAllBelow(pattern, domain string) bool {
	wanted, isOpen := splitPattern(pattern)
	return isOpen && len(wanted) <= strings.Count(domain, ".") && mayMatchBelow(pattern, domain)
}
