// Package explain gives a name's records and where its traffic goes, or the reason that it has none.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Explanation is the result of `explain`.
type Explanation struct {
	Name     string            `json:"name"`
	Exists   bool              `json:"exists"`
	Records  []Record          `json:"records"`
	Reason   string            `json:"reason,omitempty"` // a code for why it has no records
	Why      string            `json:"why,omitempty"`
	Stale    bool              `json:"stale,omitempty"`   // the controller that looks after it is down
	Warning  string            `json:"warning,omitempty"` // its address may lead nowhere, or to the wrong endpoints
	Fix      string            `json:"fix,omitempty"`
	Dropped  []string          `json:"dropped,omitempty"`
	Path     []Hop             `json:"path,omitempty"` // from the exports to the import
	Clusters []traffic.Verdict `json:"clusters,omitempty"`
	Vendor   string            `json:"vendor,omitempty"` // the cluster has imports of another API group

	Unseen []string `json:"unseen,omitempty"` // what the user may not read

	Replica *replica.Confirmation `json:"replica,omitempty"`

	pluginsOwn bool   // the plugin alone answers for it
	namespace  string // of the service that it names
}

// Record is one DNS record of the name.
type Record struct {
	Type string `json:"type"`
	Data string `json:"data"`
}

// Name explains a whole DNS name from the survey alone.
func Name(v *survey.Survey, qname string) Explanation {
	responder := v.Responder()
	e := Explanation{Name: qname, Records: []Record{}, Unseen: v.Unseen()}
	name, inZones := responder.Find(v.Snapshot, qname)
	if !inZones {
		e.Reason = reasonOutside
		e.Why, e.Fix = whyOutside(v, qname)
		return e
	}
	e.Exists = !name.Missing()
	e.pluginsOwn = !name.Shared()
	e.namespace = name.Key.Namespace
	for _, found := range responder.Records(&name) {
		e.Records = append(e.Records, Record{dns.TypeToString[found.Header().Rrtype], replica.DataOf(found)})
	}
	if len(e.Records) == 0 {
		e.Reason, e.Why, e.Fix = whyEmpty(v, &name)
	}
	if name.Service != nil {
		for _, drop := range name.Service.Dropped {
			e.Dropped = append(e.Dropped, drop.String())
		}
	}
	domain := v.Installs.DomainTakenBy(name.Zone.Name)
	if domain != "" {
		why := "the plugin's zone " + name.Zone.Name + " takes names from the cluster's own domain, " + domain
		e.Warning, e.Fix = why, "follow `kubectl clusterset diagnose`"
	}
	if v.Exports.Exports[name.Key] != nil {
		e.warn(survey.Trouble{Why: v.Exports.StatusOf(name.Key).Ignored})
	}
	e.Path = exportHops(v, name.Key)
	stale := v.WhyStale(name.Key)
	e.Stale = stale.Why != ""
	service := v.Services[name.Key]
	e.addClusters(v, name.Key)
	if service.Import == nil {
		return e
	}
	e.warn(stale)
	e.warn(v.WhyOwnPodsUnused(name.Key))
	e.warn(v.WhyWithheld(name.Key))
	e.warn(v.WhyNotOurs(service))
	if len(e.Records) > 0 {
		_, trouble := v.RoutingOf(service)
		e.warn(trouble)
		e.warn(v.WhyUnweighted(service))
	}
	for _, risk := range v.Risks(service) {
		e.warn(risk)
	}
	return e
}

// addClusters gives the verdict on each source cluster, and then on those whose exports are ignored.
func (e *Explanation) addClusters(v *survey.Survey, key model.Key) {
	var sources []traffic.Verdict
	if v.Services[key].Import != nil {
		sources = v.Verdicts(v.Services[key])
	}
	stillImported := func(ignored traffic.Verdict) bool {
		return slices.ContainsFunc(sources, func(source traffic.Verdict) bool { return source.Cluster == ignored.Cluster })
	}
	e.Clusters = slices.Concat(sources, slices.DeleteFunc(v.Exports.Ignored(key), stillImported))
	if len(e.Clusters) > 0 {
		e.Path = append(e.Path, membersHop(e.Clusters))
		e.Path = append(e.Path, probesHop(v, sources)...)
	}
}

func (e *Explanation) warn(trouble survey.Trouble) {
	e.Warning = joinSentences(e.Warning, trouble.Why)
	e.Fix = joinSentences(e.Fix, trouble.Fix)
}

func joinSentences(text, more string) string {
	if text == "" || strings.Contains(text, more) {
		return cmp.Or(text, more)
	}
	return text + "; also, " + more
}

// AskCluster adds what takes further requests: a replica's answer, and what else the cluster says of a missing import.
func (e *Explanation) AskCluster(ctx context.Context, s install.Target, v *survey.Survey, server string) {
	if e.pluginsOwn {
		e.Replica = new(replica.Confirm(ctx, s, v, server, []string{e.Name}))
	}
	if e.Reason == string(answer.NoImport) {
		e.Vendor = source.VendorNotice(ctx, s.Cluster)
	}
	if e.Fix != fixExport {
		return
	}
	namespace, err := s.Cluster.CoreV1().Namespaces().Get(ctx, e.namespace, metav1.GetOptions{})
	if accepted, _ := marks.AcceptFromOf(namespace); accepted != model.AcceptUnset && accepted != model.AcceptAll && v.Exports.OnHub == nil {
		e.Why += fmt.Sprintf(
			", and the namespace's %s lets in only the exports of %s",
			marks.AcceptFrom,
			model.Quote(strings.Join(accepted.IDs(), ",")),
		)
	}
	if kube.Gone(err) { // whatever the other clusters export, nothing can be imported there
		e.Why += ", and this cluster lacks that namespace"
		e.Fix = "check the name; else create the namespace " + e.namespace + " here, and export the Service from its own cluster"
	}
}
