package install

import (
	"github.com/clusterset/clusterset/internal/dns/config"

	"github.com/miekg/dns"
)

// Domains returns the domains of the cluster's own Services. Where none can be found, that is the default.
func (all All) Domains() (domains []string) {
	for _, in := range all.Of(ClusterDNS) {
		if in.Loaded != nil {
			domains = append(domains, in.Loaded.Domains()...)
		}
		for _, w := range in.Workloads {
			domain := w.Flag("--domain") // kube-dns's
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

// DomainTakenBy returns the cluster's own domain that a zone would take names from, as it lies in it or around it. It is "" for none.
func (all All) DomainTakenBy(zone string) string {
	for _, domain := range all.Domains() {
		if dns.IsSubDomain(zone, domain) || dns.IsSubDomain(domain, zone) {
			return domain
		}
	}
	return ""
}
