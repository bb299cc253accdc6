package install

import (
	"github.com/clusterset/clusterset/internal/dns/config"

	"github.com/miekg/dns"
)

// Domains returns the domains of the cluster's own Services. If it finds none, it returns the default, cluster.local.
func (all All) Domains() (domains []string) {
	for _, in := range all.Of(ClusterDNS) {
		if in.Loaded != nil {
			domains = append(domains, in.Loaded.Domains()...)
		}
		for _, w := range in.Workloads {
			// kube-dns has no Corefile, and takes its domain from this flag.
			domain := w.Flag("--domain")
			if domain != "" {
				domains = append(domains, dns.CanonicalName(domain))
			}
		}
	}
	if len(domains) == 0 {
		return []string{config.DefaultDomain}
	}
	return domains
}

// DomainTakenBy returns the cluster's own domain if the zone is above it or below it, and so would take names from it. Otherwise it
// returns "".
func (all All) DomainTakenBy(zone string) string {
	for _, domain := range all.Domains() {
		if dns.IsSubDomain(zone, domain) || dns.IsSubDomain(domain, zone) {
			return domain
		}
	}
	return ""
}
