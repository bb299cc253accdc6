package explain

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
)

// extendedNamed returns the extended Service that has a name in the cluster's own domain, and reports false if there is none.
func extendedNamed(v *survey.Survey, qname string) (model.Key, bool) {
	for _, domain := range v.Installs.Domains() {
		rest, isService := strings.CutSuffix(strings.ToLower(qname), ".svc."+domain)
		name, namespace, _ := strings.Cut(rest, ".")
		if key := (model.Key{Namespace: namespace, Name: name}); isService && v.Extended[key] != nil {
			return key, true
		}
	}
	return model.Key{}, false
}

// addExtended explains an extended Service's own name. The cluster's DNS answers that, so the records are read from the Service.
func (e *Explanation) addExtended(v *survey.Survey, key model.Key) {
	service, judged := v.Extended[key], judge.Extended(v, key)
	addrs := service.ClusterIPs
	if service.Headless {
		addrs = slices.Concat(slices.Collect(maps.Values(service.ReadyAddrs("")))...)
		slices.SortFunc(addrs, netip.Addr.Compare)
	}
	for _, addr := range slices.Compact(addrs) {
		kind := dns.TypeAAAA
		if addr.Is4() {
			kind = dns.TypeA
		}
		e.Records = append(e.Records, Record{dns.TypeToString[kind], addr.String()})
	}
	e.Exists, e.Stale, e.Clusters = len(e.Records) > 0, judge.Stale(v, key).Found(), judged.Verdicts
	if !e.Exists {
		e.Reason, e.Why = string(answer.NoReadyEndpoints), "the Service has neither a cluster IP nor a ready endpoint"
	}
	e.warn(judged.Findings...)
	e.Path = append(exportHops(v, key), serviceHop(service, judged))
	if len(e.Clusters) > 0 {
		e.Path = append(e.Path, membersHop(e.Clusters))
		e.Path = append(e.Path, drainHops(v, key, e.Clusters)...)
	}
}

func serviceHop(service *survey.Extended, judged judge.Extension) Hop {
	const format = "%s asks for the other clusters' endpoints (%.20s), is %s, and has these ready: %s"
	return Hop{"Service", fmt.Sprintf(format, service.Key, service.Mode, judged.State, judge.ReadyText(judged.Ready))}
}
