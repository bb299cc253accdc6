package explain

import (
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// Qualify returns the DNS name for an address, SERVICE, NAMESPACE/SERVICE, SERVICE.NAMESPACE or a whole name.
func Qualify(text, namespace, zone string) (string, error) {
	name := complete(text, namespace, zone)
	if _, valid := dns.IsDomainName(name); !valid {
		return "", fmt.Errorf("%s is not a DNS name, a service or an address", model.Quote(text))
	}
	return name, nil
}

// NamespaceOf takes the same text as Qualify, and returns its service's namespace. If it names no service, the given namespace is returned.
func NamespaceOf(text, namespace string) string {
	name := complete(text, namespace, config.Defaults().Zones[0])
	before, _, namesService := strings.Cut(strings.ToLower(name), ".svc.")
	named := before[strings.LastIndex(before, ".")+1:]
	if namesService && model.IsLabel(named) {
		return named
	}
	return namespace
}

func complete(text, namespace, zone string) string {
	reverse, err := dns.ReverseAddr(text)
	if err == nil {
		return reverse
	}
	ownNamespace, service, found := strings.Cut(text, "/")
	if found {
		return service + "." + ownNamespace + ".svc." + zone
	}
	whole := strings.ToLower(dns.Fqdn(text))
	switch {
	case whole == strings.ToLower(text),
		dns.IsSubDomain(zone, whole),
		model.IsReverseZone(whole),
		strings.Contains(whole, ".svc.") && !strings.HasSuffix(whole, ".svc."):
		return whole
	case !strings.Contains(text, "."):
		return text + "." + namespace + ".svc." + zone
	}
	return strings.TrimSuffix(text, ".svc") + ".svc." + zone
}
